"""Writes one of each thing that users store, and checks that a folder so written opens whole.

`support_stored.py write FOLDER` and `support_stored.py check FOLDER` let two systems exchange such
folders, and `support_stored.py race` prints seeded races for them to compare. stored/v3-released is
the folder that 0.3.0 wrote.
"""

import json
import pickle
import random
import shutil
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

import satcore as sc
from satcore import contextual, mdp
from satcore.serving import Experiments, Recommender, _checking
from satcore.serving._stores import store_at
from support import VARIANTS
from support_serving import WINDOW, Clock

COSTS = {"small": 1.0, "größer": 3.0, "大": 10.0}
ARMS = list(COSTS)
LIMITS = {"slow": sc.AtMost(0.3)}
USERS = sc.Features.from_sample({"age": [18, 30, 45, 70], "country": ["de", "fr", "it", "de"]})
VISITOR = {"age": 20, "country": "de"}
ITEMS = {arm: {"price": cost} for arm, cost in COSTS.items()}
TEST = "checkout"

POLICIES = {
    "plain": lambda: sc.SatThompson(ARMS, 0.5, seed=0),
    "sales": lambda: sc.SatThompson(ARMS, 3, family="revenue", seed=0),
    "errors": lambda: sc.SatThompson(ARMS, 0.5, lower_is_better=True, limits=LIMITS, seed=0),
    "proven": lambda: sc.SatUCBPlus(ARMS, 0.5, family="bernoulli", seed=0),
    "baseline": lambda: sc.KLUCB(ARMS, seed=0),
    "router": lambda: sc.Cheapest(COSTS, 0.5, limits=LIMITS, seed=0),
    "tasks": lambda: sc.ContextualCheapest(COSTS, 0.5, features=USERS, limits=LIMITS, seed=0),
    "shop": lambda: sc.ContextualSatThompson(
        ARMS, 2, features=USERS, items=ITEMS, values=COSTS, seed=0
    ),
    "orders": lambda: sc.ContextualSatThompson(ARMS, 3, features=USERS, family="revenue", seed=0),
}
DEPLOYMENTS = ("plain", "sales", "router", "tasks", "shop", "orders", "tests")
WITH_CONTEXT = ("tasks", "shop", "orders")
WITH_LIMITS = ("errors", "router", "tasks", "tests")


def worker_of(name, url, clock, **options):
    """Makes a deployment's worker, as the program that wrote the store does."""
    options |= {"window": WINDOW, "store": url, "name": name, "clock": clock, "seed": 0}
    if name == "tests":
        return Experiments(sc.WithinBest(0.1), limits=LIMITS, **options)
    missing = "ignore" if name in ("router", "tasks") else None
    return Recommender(POLICIES[name](), missing=missing, **options)


def segment_of(name):
    return TEST if name == "tests" else ""


def decide(name, worker, user="ann", visitor=VISITOR):
    if name in WITH_CONTEXT:
        return worker.decide(context=visitor)
    return worker.decide(TEST, user=user) if name == "tests" else worker.decide()


def _visitor(rng):
    """Draws a context, at times with a country that the sample lacks."""
    return {"age": rng.randrange(18, 70), "country": rng.choice(["de", "fr", "es"])}


def _reward(name, arm, rng):
    is_success = rng.random() < 0.3 + 0.2 * ARMS.index(arm)
    return is_success * (rng.randrange(5, 30) if name in ("sales", "orders") else 1)


def _trained(name, rng):
    policy = POLICIES[name]()
    for _ in range(300):
        context = [_visitor(rng)] if name in WITH_CONTEXT else []
        arm = policy.select(*context)
        policy.update(*context, arm, _reward(name, arm, rng))
        if name in WITH_LIMITS:
            policy.record(*context, arm, {"slow": rng.random() < 0.1})
    return policy


def _trained_learner():
    model = mdp.river_swim(4, seed=0)
    allowed = np.ones((4, 2), bool)
    allowed[0, 0] = False
    learner, state = mdp.SatPSRL(4, 2, 0.3, allowed=allowed, seed=0), 0
    for _ in range(200):
        action = learner.select(state)
        step = model.step(state, action)
        learner.update(state, action, *step)
        state = step[1]
    return learner


def _serve(name, worker, clock, rng):
    """Serves five windows, of which the last stays open, and gives a decision from that one."""
    if name == "tests":
        worker.open(TEST, ARMS)
        worker.open("fixed", ARMS[:2], split=dict.fromkeys(ARMS[:2], 0.5))
    for _ in range(5):
        clock.time += WINDOW
        for _ in range(60):
            decision = decide(name, worker, str(rng.randrange(40)), _visitor(rng))
            if name in WITH_LIMITS:
                worker.record(decision.ticket, {"slow": rng.random() < 0.1})
            if rng.random() < 0.8:
                worker.reward(decision.ticket, _reward(name, decision.arm, rng))
        worker.sync()
    if name == "router":
        worker.set_costs({"大": 8.0})
    decision = decide(name, worker)
    worker.sync()
    return decision


def _figures_of(it):
    """Gives what a policy, a learner or a verdict has learned, as lists of numbers."""
    if isinstance(it, sc.Verdict):
        return {"counts": list(it.counts.values()), "lift": it.lift}
    figures = {"counts": it.counts}
    if isinstance(it, sc.ContextualPolicy):
        figures["means"] = [each.mean for each in it.predict(VISITOR).values()]
    else:
        figures["means"] = it.means
    if isinstance(it, mdp.Learner):
        figures["allowed"] = it.allowed
    elif isinstance(it, sc.Cheapest | sc.ContextualCheapest):
        status = it.status()
        figures["promise"] = [status.requests, status.served_mean, status.mean_cost]
        figures["slow"] = status.limits["slow"].mean
    return {name: np.ravel(each).astype(float).tolist() for name, each in figures.items()}


def _served_figures(name, worker):
    totals, status = worker.totals(segment_of(name)), worker.status(segment_of(name))
    figures = {"counts": totals.counts.tolist(), "sums": totals.sums.tolist()}
    figures["served"] = [status.open_decisions, status.served_count, status.served_mean]
    if name in WITH_LIMITS:
        figures["slow"] = [status.limits["slow"].count, status.limits["slow"].mean]
    if name in ("router", "tasks"):
        figures["costs"] = [*status.costs.tolist(), status.mean_cost]
    if name in WITH_CONTEXT:
        figures["model"] = _figures_of(worker.learned_policy())["means"]
    if name == "tests":
        figures["lift"] = worker.verdict(TEST).lift
        figures["split"] = worker.status("fixed").shares.tolist()
    return figures


def write(folder):
    folder.mkdir(parents=True)
    rng, url = random.Random(0), f"sqlite:///{folder / 'store.sqlite'}"
    objects = {name: _trained(name, rng) for name in POLICIES} | {"learner": _trained_learner()}
    for name, it in objects.items():
        it.save(folder / f"{name}.json")
    facts = {"served": {}, "tickets": {}}
    for name in DEPLOYMENTS:
        with worker_of(name, url, clock := Clock()) as worker:
            facts["tickets"][name] = _serve(name, worker, clock, rng).ticket
            facts["served"][name], facts["time"] = _served_figures(name, worker), clock.time
            if name == "tests":
                objects["verdict"] = worker.verdict(TEST)
    facts["objects"] = {name: _figures_of(it) for name, it in objects.items()}
    (folder / "objects.pickle").write_bytes(pickle.dumps(objects))
    (folder / "facts.json").write_text(json.dumps(facts, indent=1), encoding="ascii")


def facts_in(folder):
    return json.loads((folder / "facts.json").read_bytes())


def _assert_same(found, expected, name):
    assert found.keys() == expected.keys()
    for figure in expected:
        assert found[figure] == pytest.approx(expected[figure], nan_ok=True), (name, figure)


def check_objects(folder):
    pickled = pickle.loads((folder / "objects.pickle").read_bytes())
    for name, expected in facts_in(folder)["objects"].items():
        _assert_same(_figures_of(pickled[name]), expected, name)
        if name != "verdict":
            module = mdp if name == "learner" else contextual if name in WITH_CONTEXT else sc
            loaded = module.load(folder / f"{name}.json")
            _assert_same(_figures_of(loaded), expected, name)
            assert repr(loaded) == repr(pickled[name])


def check_deployment(folder, name, scratch):
    """The deployment is sound and whole, and its open ticket still counts."""
    facts, url = facts_in(folder), f"sqlite:///{shutil.copy(folder / 'store.sqlite', scratch)}"
    expected = facts["served"][name]
    with closing(store_at(url, name)) as store:
        assert not _checking.inspect(store, name).mended
    sums = []
    for is_rewarded in (False, True):
        shutil.copy(folder / "store.sqlite", scratch)
        with worker_of(name, url, clock := Clock(facts["time"])) as worker:
            _assert_same(_served_figures(name, worker), expected, name)
            if is_rewarded:
                assert worker.reward(facts["tickets"][name], 1) == "accepted"
            clock.time += WINDOW
            worker.sync()
            totals = worker.totals(segment_of(name))
            assert totals.arms == tuple(ARMS)
            sums.append(totals.sums.sum())
    assert sums[1] == sums[0] + 1 > sum(expected["sums"]) + 1


def race():
    """Prints each run's pulls or regret, in short races, in long ones that leap, and in an MDP."""
    means = np.arange(20) / 20
    policies = {str(each): each.policy(20, 0.8) for each in VARIANTS if each.saves}
    results = dict(sc.Evaluator(sc.BernoulliBandit(means), 5000, 4, 0.8, seed=1).run(policies))
    long = {"long UCB1": sc.UCB1(20), "long SatThompson": sc.SatThompson(20, 0.99)}
    results |= sc.Evaluator(sc.BernoulliBandit(means), 10**7, 2, 0.8, seed=1).run(long)
    gaussian = {"Gaussian Thompson": sc.Thompson(20, family="gaussian")}
    results |= sc.Evaluator(sc.GaussianBandit(means), 5000, 4, 0.8, seed=1).run(gaussian)
    priced = sc.BernoulliBandit([0.4, 0.6, 0.8], costs=[1, 3, 10])
    router = {"Cheapest": sc.Cheapest({0: 1, 1: 3, 2: 10}, 0.55)}
    results |= sc.Evaluator(priced, 5000, 4, 0.55, seed=1).run(router)
    table = np.random.default_rng(1).random((200, 7))
    model = {"ContextualSatThompson": sc.ContextualSatThompson(4, 0.6, features=3)}
    contexts = sc.ContextualBandit(table[:, :3], table[:, 3:])
    results |= sc.Evaluator(contexts, 3000, 4, 0.6, seed=1).run(model)
    for name, result in results.items():
        print(name, result.pulls.astype(int).tolist())
    learners = {"SatPSRL": mdp.SatPSRL(6, 2, 0.3), "UCRL2": mdp.UCRL2(6, 2)}
    evaluator = sc.MDPEvaluator(mdp.river_swim(), 5000, 4, 0.3, seed=1)
    for name, result in evaluator.run(learners).items():
        print(name, result.regret[:, -1].round(6).tolist())


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["race"]:
            race()
        case ["write", path]:
            write(Path(path))
        case ["check", path]:
            check_objects(Path(path))
            for deployment in DEPLOYMENTS:
                with TemporaryDirectory() as scratch:
                    check_deployment(Path(path), deployment, scratch)
            print(f"{path} opens whole on {sys.platform}")
        case _:
            sys.exit(__doc__)
