"""A fleet that serves the cheapest traffic: its promise, its counts and its propensities."""

import pickle
from collections import Counter

import numpy as np
import pytest

import satcore as sc
from satcore import logs, serving
from satcore.serving import Recommender, Totals
from support import assert_drawn_from
from support_serving import (
    COSTS,
    QUALITY,
    TASKS,
    WINDOW,
    Fleet,
    both_routers,
    mean_cost,
    router,
    sync_twice,
    totals_of,
    worker,
)


@pytest.mark.parametrize(
    ("features", "graded", "most"), [(None, 1, 3.9), (None, 0.3, 5), (TASKS, 1, 3.1)]
)
def test_three_workers_keep_one_promise_cheaply(clock, features, graded, most):
    fleet = Fleet(None, clock, router(features), size=3)
    quality, arms = fleet.serve(300, 25, graded)
    assert quality > 0.795
    assert mean_cost(arms) < most  # The least is 3, or under 2.5 by task.
    first, *others = (each.status() for each in fleet.workers)
    assert (first.promise, first.requests) == ("kept", 7500)
    assert first.mean_cost == pytest.approx(mean_cost(arms))
    assert first.saving == pytest.approx(1 - first.mean_cost / COSTS[first.best_arm])
    assert all(each.mix.tolist() == first.mix.tolist() for each in others)


@both_routers
def test_the_counts_are_exact_in_every_store(store, clock, features):
    fleet = Fleet(store, clock, router(features, limits={"slow": sc.AtMost(0.9)}))
    arms = fleet.serve(60, 3, 0.5, lambda arm: {"cost": 2 * COSTS[arm], "slow": arm == "small"})[1]
    counts, sums = Counter(), Counter()
    for decision, grade in fleet.grades:
        counts[decision.arm] += 1
        sums[decision.arm] += grade
    late = worker(store, clock, router(features, limits={"slow": sc.AtMost(0.9)}), missing="ignore")
    for each in (*fleet.workers, late, *([serving.read(store)] if store else [])):
        status = each.status()
        assert totals_of(each) == {arm: (counts[arm], sums[arm]) for arm in counts}
        assert status.counts.tolist() == [counts[arm] for arm in COSTS]
        assert (status.requests, status.open_decisions) == (180, 0)
        assert status.served_mean == pytest.approx(sums.total() / counts.total())
        assert status.shares == pytest.approx([arms[arm] / 180 for arm in COSTS])
        assert status.mean_cost == pytest.approx(2 * mean_cost(arms))
        assert status.limits["slow"].count == 180
        assert status.limits["slow"].mean == pytest.approx(arms["small"] / 180)


@both_routers
@pytest.mark.parametrize("options", [{}, {"explore": 0.2, "trial": 0.1}], ids=["own", "mixed"])
def test_the_propensities_are_the_frequencies(clock, features, options):
    fleet = Fleet(None, clock, router(features), size=1, **options)
    fleet.serve(40, exclude=["large"])
    for _ in range(100):
        fleet.first.decide(**fleet.context())
    fleet.first.sync()
    recommender, context = fleet.first, fleet.context("hard")
    draws = [
        lambda i: recommender.decide(**context),
        lambda i: recommender.decide(user=i, **context),
        lambda i: recommender.decide(among=["large", "small", "unknown"], **context),
        lambda i: recommender.decide(exclude=["large"], **context),
    ]
    for draw in draws:
        decisions = [draw(i) for i in range(2500)]
        chances = {each.arm: each.propensity for each in decisions}
        assert len({(each.arm, each.propensity) for each in decisions}) == len(chances)
        assert sum(chances.values()) == pytest.approx(1, abs=0.003)
        assert_drawn_from([each.arm for each in decisions], chances)
    slates = [recommender.slate(2, **context) for _ in range(2500)]
    chances = {(a.arm, b.arm): a.propensity * b.propensity for a, b in slates}
    assert len(chances) > (2 if options else 1)
    assert_drawn_from([(a.arm, b.arm) for a, b in slates], chances)
    assert {(a.restricted, b.restricted) for a, b in slates} == {(False, True)}


def test_the_status_has_the_mix_that_is_served_while_decisions_are_open(clock):
    fleet = Fleet(None, clock, size=1)
    fleet.serve(50)
    for _ in range(500):
        fleet.first.decide()
    fleet.first.sync()
    status = fleet.first.status()
    for decision in (fleet.first.decide() for _ in range(50)):
        assert decision.propensity == pytest.approx(status.mix[status.arms.index(decision.arm)])


def test_segments_have_their_own_promises(clock):
    fleet = Fleet(None, clock, size=1, thresholds={"free": 0.5})
    fleet.first.set_threshold(0.88, segment="paid")
    free, paid = (fleet.serve(200, 12, segment=name) for name in ("free", "paid"))
    assert free[1]["small"] > 2100 > 500 > paid[1]["small"]
    assert paid[0] > 0.87
    assert [fleet.first.status(name).threshold for name in ("free", "paid", "")] == [0.5, 0.88, 0.8]
    fleet.first.delete_segment("free")
    fleet.serve(10, segment="free")
    assert fleet.first.status("free").counts.sum() == 10


def test_a_new_threshold_starts_a_new_promise_but_keeps_what_was_learned(clock):
    fleet = Fleet(None, clock, router(threshold=0.5), size=1)
    fleet.serve(200, 10)
    fleet.first.set_threshold(0.85)
    assert 0.845 < fleet.serve(200, 15)[0] < 0.89  # It does not make up for the earlier traffic.
    assert (fleet.first.status().promise, fleet.first.status().counts.sum()) == ("kept", 5000)


@both_routers
@pytest.mark.parametrize("half_life", [None, 20 * WINDOW])
def test_an_arm_that_degrades_loses_its_traffic(clock, features, half_life):
    fleet = Fleet(None, clock, router(features), size=1, half_life=half_life)
    assert fleet.serve(200, 12)[1]["medium"] > 600
    fleet.quality["medium"] = 0.05  # below even the small arm on hard tasks
    fleet.serve(200, 4)
    change = fleet.first.status().last_change
    assert change.arm == "medium"
    assert change.after < 0.7 < change.before
    assert clock.time - 4 * WINDOW <= change.at <= clock.time
    quality, arms = fleet.serve(200, 8)
    assert quality > 0.785
    assert arms["medium"] < 150


@both_routers
def test_a_half_life_fades_the_counts_but_not_the_costs(clock, features):
    fleet = Fleet(None, clock, router(features), size=1, half_life=100 * WINDOW)
    fleet.serve(400, values=lambda arm: {"cost": 2 * COSTS[arm]})
    before = fleet.first.status()
    clock.time += 100 * WINDOW
    fleet.first.sync()
    after = fleet.first.status()
    assert after.counts == pytest.approx(before.counts / 2)
    assert after.requests == pytest.approx(before.requests / 2)
    assert after.mean_cost == pytest.approx(before.mean_cost)
    assert after.costs == pytest.approx(before.costs, rel=0.02)


def test_a_limit_and_a_budget_hold_for_the_fleet(clock):
    limited = Fleet(None, clock, router(threshold=0.5, limits={"slow": sc.AtMost(0.2)}))
    arms = limited.serve(200, 15, values=lambda arm: {"slow": arm == "small"})[1]
    assert 0.1 < arms["small"] / 3000 <= 0.2
    assert limited.first.status().limits["slow"].state == "kept"
    thrifty = Fleet(None, clock, router(threshold=0.9, budget=2), name="other")
    assert 1.7 < mean_cost(thrifty.serve(200, 20)[1]) < 2.05
    assert thrifty.first.status().promise == "unreachable"


def trained(features, requests=4000):
    policy, rng = router(features), np.random.default_rng(0)
    for task in ["easy", "hard"] * (requests // 2):
        context = () if features is None else ({"task": task},)
        arm = policy.select(*context)
        effect = bool(context) * (arm == "small") * Fleet.TASK_EFFECT * (-1, 1)[task == "easy"]
        policy.update(*context, arm, rng.random() < QUALITY[arm] + effect)
    return policy


@both_routers
def test_a_trained_policy_serves_well_at_once_and_is_no_traffic(sqlite, clock, features):
    policy = trained(features)
    fleet = Fleet(sqlite, clock, policy)
    sync_twice(*fleet.workers)
    status = fleet.first.status()
    assert (status.counts.tolist(), status.requests) == (policy.counts.tolist(), 0)
    quality, arms = fleet.serve(1000)
    assert quality > 0.795
    assert mean_cost(arms) < 7


@both_routers
def test_a_trained_policy_serves_while_the_store_is_away(outage, clock, features):
    with outage():
        fleet = Fleet(outage.url, clock, trained(features), size=1)
        arms = Counter(fleet.first.decide(**fleet.context("hard")).arm for _ in range(300))
    assert arms["medium"] > 150


@both_routers
def test_a_warm_start_teaches_once(clock, features):
    rng, fleet = np.random.default_rng(0), Fleet(None, clock, router(features))
    arms, tasks = np.arange(900, dtype=np.int32) % 3, rng.choice(["easy", "hard"], 900)
    means = np.array([*QUALITY.values()])[arms]
    contexts = {"task": tasks.astype(object)}
    log = logs.Log(arms=tuple(COSTS), arm_indices=arms, rewards=means, features=contexts)
    for each in fleet.workers:
        each.warm_start(log, key="earlier")
    sync_twice(*fleet.workers)
    status = fleet.first.status()
    assert (status.counts.tolist(), status.requests) == ([300] * 3, 0)
    assert status.means == pytest.approx([*QUALITY.values()])
    assert status.costs.tolist() == [*COSTS.values()]


def test_a_warm_start_takes_totals(clock):
    recommender = worker(None, clock, router(), missing="zero")
    recommender.warm_start(Totals(["medium", "small"], [1000, 1000], [950, 100]), key="earlier")
    recommender.sync()
    assert recommender.status().counts.tolist() == [1000, 1000, 0]
    assert recommender.status().mix[0] < 0.2


def test_the_learned_policy_chooses_as_the_fleet_does(clock):
    fleet = Fleet(None, clock, router(TASKS))
    fleet.serve(200, 8)
    policy = pickle.loads(pickle.dumps(fleet.first.learned_policy(seed=0)))
    assert (policy.costs, policy.status().promise) == (COSTS, fleet.first.status().promise)
    for task in ("easy", "hard"):
        decision = fleet.first.decide(context={"task": task})
        chances = policy.probabilities({"task": task})
        assert chances[decision.arm] == pytest.approx(decision.propensity)
        assert (chances["small"] > 0.8) == (task == "easy")


def test_the_widest_context_can_be_served(sqlite, clock):
    recommender = worker(sqlite, clock, router(256, {"a": 1}), missing="ignore")
    for context in np.random.default_rng(0).normal(size=(20, 256)):
        recommender.reward(recommender.decide(context=context).ticket)
    clock.time += WINDOW
    recommender.sync()
    assert serving.read(sqlite).status().counts.tolist() == [20]


@pytest.mark.parametrize("missing", ["ignore", "zero"])
def test_a_rehearsal_keeps_the_promise(missing):
    env = sc.BernoulliBandit([*QUALITY.values()], costs=[*COSTS.values()])
    policy = sc.Cheapest(dict(enumerate(COSTS.values())), 0.8)
    entrant = Recommender(policy, window=20, sync_every=20, missing=missing)
    traffic = sc.Traffic(per_second=10, click_delay=1, workers=2)
    result = sc.Evaluator(env, 5000, 2, seed=0, traffic=traffic).run({"it": entrant})["it"]
    assert 0.79 < np.mean(result.mean_reward[:, -1]) < 0.85


@both_routers
@pytest.mark.parametrize(
    ("costs", "threshold", "promise"),
    [
        (dict.fromkeys(COSTS, 2), 0.8, "kept"),
        (dict.fromkeys(COSTS, 0), 0.8, "kept"),
        ({**COSTS, "small": 0}, 0.7, "kept"),
        ({"medium": 3}, 0.8, "kept"),
        ({"small": 3}, 0.8, "unreachable"),
        (COSTS, sc.WithinBest(0.5), "kept"),
    ],
    ids=["equal", "all free", "one free", "one arm", "one bad arm", "relative"],
)
def test_unusual_costs_work(clock, features, costs, threshold, promise):
    fleet = Fleet(None, clock, router(features, costs, threshold), size=1)
    arms = fleet.serve(150, 10)[1]
    assert fleet.first.status().promise == promise
    assert fleet.first.status().mean_cost == pytest.approx(mean_cost(arms, costs))


def test_limits_that_cannot_all_be_met_are_reported(clock):
    limits = {"slow": sc.AtMost(0.2), "safe": sc.AtLeast(0.9)}
    fleet = Fleet(None, clock, router(limits=limits), size=1)
    fleet.serve(200, 5, values=lambda arm: dict.fromkeys(limits, arm == "large"))
    states = [each.state for each in fleet.first.status().limits.values()]
    assert "unreachable" in states


@both_routers
@pytest.mark.parametrize("scale", [0.001, 1000])
def test_the_interval_of_the_mean_served_follows_the_rewards_scale(clock, features, scale):
    policy = router(features, threshold=scale, family="gaussian")
    fleet, rng = Fleet(None, clock, policy, size=1), np.random.default_rng(0)
    for _ in range(1000):
        fleet.first.reward(fleet.first.decide(**fleet.context()).ticket, rng.normal(2, 1) * scale)
    fleet.close_windows()
    lower, upper = np.divide(fleet.first.status().served_interval, scale)
    assert 1.6 < lower < 2 < upper < 2.4


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, ValueError, "needs missing='ignore' if"),
        ({"missing": "skip"}, ValueError, "missing must be"),
        ({"missing": "zero", "position_weights": [1, 0.5]}, ValueError, "no position_weights"),
        ({"missing": "zero", "thresholds": {"a": 2}}, ValueError, "threshold"),
        ({"missing": "zero", "thresholds": {"a": sc.AboveControl(0)}}, TypeError, "a number or"),
        ({"missing": "zero", "explore": "much"}, ValueError, "explore"),
    ],
)
@both_routers
def test_bad_options(tmp_path, sqlite, clock, features, options, error, message):
    with pytest.raises(error, match=message):
        worker(sqlite, clock, router(features), **options)
    assert not list(tmp_path.iterdir())
