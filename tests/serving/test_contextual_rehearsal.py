"""The Evaluator's races of Recommenders in a ContextualBandit."""

import heapq
import random
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import satcore as sc
from satcore.serving import Recommender
from support import assert_answers_ctrl_c
from support_serving import Clock

ARMS = ["fish", "bone", "seed"]
CONTEXTS = [{"pet": pet, "age": age} for pet in ("cat", "dog") for age in range(5)]
MEANS = np.array([[0.8, 0.1, 0.3] if e["pet"] == "cat" else [0.1, 0.8, 0.3] for e in CONTEXTS])
ENV, FEATURES = sc.ContextualBandit(CONTEXTS, MEANS), sc.Features.from_sample(CONTEXTS)
ITEMS = {arm: {"kind": arm} for arm in ARMS}
TRAFFIC = sc.Traffic(per_second=10, click_delay=2, workers=2)


def policy(**options):
    return sc.ContextualSatThompson(ARMS, 0.6, **{"features": FEATURES, **options})


def router():
    return sc.ContextualCheapest(dict(zip(ARMS, [1, 1, 1], strict=True)), 0.7, features=FEATURES)


def template(policy, **options):
    return Recommender(policy, **{"window": 8, "sync_every": 8, "missing": "zero", **options})


def race(entrant, env=ENV, horizon=1500, runs=2, **options):
    evaluator = sc.Evaluator(env, horizon, runs, seed=0, traffic=TRAFFIC, **options)
    return evaluator.run({"it": entrant})["it"]


def regret(*arguments, **options):
    return race(*arguments, **options).regret[:, -1].mean()


def history():
    rng = np.random.default_rng(0)
    rows, arms = rng.integers(10, size=1500), rng.integers(3, size=1500)
    clicks = (rng.random(1500) < MEANS[rows, arms]).astype(float)
    return [CONTEXTS[row] for row in rows], [ARMS[arm] for arm in arms], clicks


def regret_through_the_public_api(seed):
    rng, clock, clicks, total = random.Random(seed), Clock(0.0), [], 0
    options = {"window": 8, "clock": clock, "name": str(seed)}
    fleet = [Recommender(policy(), seed=[seed, i], **options) for i in range(2)]
    for step, row in enumerate(row for _ in range(30) for row in rng.sample(range(10), 10)):
        while clicks and clicks[0][0] <= step / 10:
            clock.time, ticket = heapq.heappop(clicks)
            rng.choice(fleet).reward(ticket)
        clock.time = step / 10
        if step and step % 40 == 0:
            fleet[(step // 40 - 1) % 2].sync()
        decision = rng.choice(fleet).decide(context=CONTEXTS[row])
        total += 0.8 - (mean := MEANS[row, ARMS.index(decision.arm)])
        if rng.random() < mean:
            heapq.heappush(clicks, (clock.time + rng.expovariate(1 / 2), decision.ticket))
    return total


def test_a_rehearsal_is_the_public_loop_in_distribution(monkeypatch):
    public = [regret_through_the_public_api(seed) for seed in range(80)]
    monkeypatch.undo()
    same, other = (
        race(template(policy(), window=w), horizon=300, runs=80).regret[:, -1] for w in (8, 14)
    )
    assert stats.ks_2samp(public, same).pvalue > 0.01
    assert stats.ks_2samp(public, other).pvalue < 0.001


@pytest.mark.parametrize(
    "aware", [policy(), policy(items=ITEMS), sc.LinUCB(ARMS, features=FEATURES), router()]
)
def test_a_context_beats_a_plain_recommender(aware):
    assert 2 * regret(template(aware)) < regret(template(sc.SatThompson(ARMS, 0.6)))


def test_gaussian_rewards_are_learned():
    env = sc.ContextualBandit(CONTEXTS, 10 * MEANS - 5, noise=1)
    aware = sc.ContextualThompson(ARMS, features=FEATURES, family="gaussian")
    plain = sc.Thompson(ARMS, family="gaussian")
    assert 2 * regret(template(aware), env) < regret(template(plain), env)


def test_a_router_learns_each_rows_costs():
    costs = [[1, 9, 9] if each["pet"] == "cat" else [9, 1, 9] for each in CONTEXTS]
    env = sc.ContextualBandit(CONTEXTS, np.full((10, 3), 0.9), costs=costs)
    assert race(template(router()), env, 3000).cost[:, -1].mean() < 3.5


@pytest.mark.parametrize("make", [policy, lambda: policy(items=ITEMS), router])
def test_what_the_policy_had_learned_carries_over_and_later_changes_do_not(make):
    own = make()
    untrained = template(own)
    own.update_many(*history())
    trained = template(own)
    own.remove_arm("fish")
    assert race(untrained, horizon=200).pulls.tolist() == (
        race(template(make()), horizon=200).pulls.tolist()
    )
    assert 2 * regret(trained, horizon=200) < regret(untrained, horizon=200)


@pytest.mark.parametrize("make", [policy, router])
def test_a_warm_start_carries_over(make):
    contexts, arms, clicks = history()
    frame = pd.DataFrame(contexts).assign(arm=arms, reward=clicks)
    log = sc.logs.read(frame, arm="arm", reward="reward", features=["pet", "age"])
    warm = template(make())
    warm.warm_start(log, key="earlier")
    assert 2 * regret(warm, horizon=200) < regret(template(make()), horizon=200)


def test_columns_are_matched_as_for_a_bare_policy():
    numbers = np.array([[each["pet"] == "cat", each["age"]] for each in CONTEXTS], float)
    named = {"cat": numbers[:, 0], "age": numbers[:, 1]}
    described = sc.Features.from_sample(named)
    for contexts, features in ((numbers, 2), (named, 2), (numbers, described)):
        env = sc.ContextualBandit(contexts, MEANS)
        assert regret(template(policy(features=features)), env) < 200
    wider = sc.ContextualBandit([{"unused": "x", **each} for each in CONTEXTS], MEANS)
    assert regret(template(policy()), wider) == regret(template(policy()))


def test_a_run_depends_only_on_the_seed_and_its_number_even_in_another_process():
    trained = policy(items=ITEMS)
    trained.update_many(*(each[:30] for each in history()))
    policies = {"a": trained, "b": router(), "c": sc.SatThompson(ARMS, 0.6)}
    entrants = {name: template(each, half_life=30) for name, each in policies.items()}

    def outcomes(runs, **options):
        results = sc.Evaluator(ENV, 400, runs, seed=0, traffic=TRAFFIC, **options).run(entrants)
        return [(e.regret[:2, -1].tolist(), e.pulls[:2].tolist()) for e in results.values()]

    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert outcomes(3, workers=2) == outcomes(2, executor=pool, checkpoints=1, delay=50)


@pytest.mark.parametrize(
    ("own", "env", "message"),
    [
        (policy(pair_features=1), ENV, "'it' has pair features, which the environment lacks"),
        (policy(features=5), ENV, "does not fit the contexts: .* lacks the feature 'x0'"),
        (sc.LinUCB(2, features=FEATURES), ENV, "has 2 arms, but"),
        (policy(), sc.ContextualBandit(CONTEXTS, MEANS, noise=1), "needs rewards in"),
        (sc.Thompson(3), sc.ContextualBandit(CONTEXTS, MEANS, noise=1), "needs rewards in"),
    ],
)
def test_a_recommender_that_does_not_fit(own, env, message):
    with pytest.raises(ValueError, match=message):
        race(template(own), env)


def test_a_rehearsal_answers_ctrl_c():
    assert_answers_ctrl_c(
        "policy = sc.ContextualThompson(2, features=1)\n"
        "entrant = sc.serving.Recommender(policy, window=1e4, sync_every=1e4)",
        "sc.Evaluator(sc.ContextualBandit([[0.0]], [[0.1, 0.2]]), 10**10, traffic=sc.Traffic(100))"
        ".run({'it': entrant})",
    )
