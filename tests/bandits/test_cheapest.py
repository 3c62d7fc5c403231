"""The two cheapest policies keep their promise, at about the least cost, and say how it stands."""

import math
import pickle
import random

import numpy as np
import pytest

import satcore as sc
from support import sale
from support_routing import (
    CONTEXTUAL,
    COSTS,
    LEAST_COST,
    LEVEL,
    MEANS,
    PLAIN,
    SLOW,
    TASKS,
    both_kinds,
    mean_over,
)

STEPS = 8000


def assert_good_and_cheap(choices, means=MEANS, costs=COSTS, least=LEAST_COST, level=LEVEL):
    """The true means may fall short by as much as lucky rewards make up for."""
    assert mean_over(choices, means) > level - 1.2 / math.sqrt(len(choices))
    assert mean_over(choices, costs) < 1.25 * least


@both_kinds
def test_it_keeps_the_threshold_near_the_cost_of_the_cheapest_mix(kind):
    choices = kind.serve(policy := kind.policy(), STEPS)
    assert_good_and_cheap(choices)
    status = policy.status()
    assert (status.promise, status.threshold, status.requests) == ("kept", LEVEL, STEPS)
    assert LEVEL <= status.served_mean < LEVEL + 0.01
    assert status.mean_cost == pytest.approx(mean_over(choices, COSTS))
    assert status.shares == pytest.approx([choices.count(arm) / STEPS for arm in COSTS])
    assert status.mix == pytest.approx([0.4, 0.6, 0], abs=0.2)
    assert status.price == pytest.approx(3 / 0.25, rel=0.3)
    assert status.saving == pytest.approx(1 - status.mean_cost / COSTS[status.best_arm])
    assert repr(pickle.loads(pickle.dumps(status))) == repr(status)


def test_easy_tasks_go_to_the_cheap_arm_under_one_promise():
    means = {"chat": MEANS | {"small": 0.85}, "proof": MEANS | {"small": 0.35}}
    rng, policy, choices = random.Random(0), CONTEXTUAL.policy(), []
    for context in rng.choices(TASKS, k=STEPS):
        choices.append(arm := policy.select(context))
        policy.update(context, arm, rng.random() < means[context["task"]][arm])
    assert policy.status().promise == "kept"
    assert mean_over(choices, COSTS) < 0.8 * LEAST_COST
    assert policy.probabilities(TASKS[0])["small"] > 0.9
    assert policy.predict(TASKS[-1])["small"].mean == pytest.approx(0.35, abs=0.1)


@both_kinds
def test_a_request_without_a_grade_is_no_failure(kind):
    choices = kind.serve(policy := kind.policy(), STEPS, graded=0.2)
    status = policy.status()
    assert mean_over(choices, MEANS) > LEVEL
    assert mean_over(choices, COSTS) < 1.6 * LEAST_COST
    assert (status.requests, status.served_count) == (STEPS, policy.counts.sum())
    assert status.served_count == pytest.approx(0.2 * STEPS, rel=0.1)


@both_kinds
def test_a_few_good_grades_do_not_vouch_for_many_requests(kind):
    policy = kind.policy()
    assert (policy.status().promise, policy.status().best_arm) == ("at risk", None)
    for _ in range(3):
        policy.update(*kind.context, "small", 1)
    assert policy.status().promise == "kept"
    kind.serve(policy, 500, graded=0)
    assert (policy.status().promise, policy.status().served_mean) == ("at risk", 1)


@both_kinds
def test_it_leaves_an_arm_that_falls_and_comes_back_when_it_recovers(kind):
    policy, good = kind.policy(), MEANS | {"small": 0.85}
    assert kind.serve(policy, 3000, good).count("small") > 2500
    fallen = kind.serve(policy, 4000, MEANS | {"small": 0.45}, seed=1)
    change = policy.status().last_change
    assert (change.arm, change.after < change.before) == ("small", True)
    assert fallen[1000:].count("small") < 0.4 * 3000
    assert policy.status().served_mean > LEVEL
    assert kind.serve(policy, 4000, good, seed=2)[2000:].count("small") > 1700


@pytest.mark.parametrize("seed", range(6, 12))
def test_it_comes_back_after_a_total_outage(seed):
    policy, means = PLAIN.policy(threshold=0.9), MEANS | {"medium": 0.94, "large": 0.97}
    PLAIN.serve(policy, 20_000, means, seed)
    PLAIN.serve(policy, 5000, means | {"medium": 0}, seed)
    assert policy.status().mix[1] > 0.005
    assert PLAIN.serve(policy, 20_000, means, seed)[15_000:].count("medium") > 2000


@both_kinds
def test_the_saving_is_at_the_present_prices(kind):
    policy = kind.policy()
    choices = kind.serve(policy, STEPS)
    policy.set_costs(cut := {arm: cost / 10 for arm, cost in COSTS.items()})
    status = policy.status()
    assert status.mean_cost == pytest.approx(mean_over(choices, COSTS))
    assert status.saving == pytest.approx(1 - mean_over(choices, cut) / cut[status.best_arm])


@both_kinds
@pytest.mark.parametrize("told_by", ["set_costs", "record"])
def test_it_follows_a_price_that_changes(kind, told_by):
    policy, dear = kind.policy(), COSTS | {"medium": 40.0}
    kind.serve(policy, 3000, measure=lambda _, arm: {"cost": COSTS[arm]})
    if told_by == "set_costs":
        policy.set_costs({"medium": 40})
    measure = (lambda _, arm: {"cost": dear[arm]}) if told_by == "record" else None
    choices = kind.serve(policy, 5000, seed=1, measure=measure)
    assert_good_and_cheap(choices[1000:], costs=dear, least=1 + 19 * 0.15 / 0.35)
    assert policy.costs == (dear if told_by == "set_costs" else COSTS)
    assert policy.status().costs[1] > 15


@both_kinds
def test_bills_may_have_a_unit_of_their_own_and_be_only_a_sample(kind):
    def measure(rng, arm):
        return {"cost": 1e-6 * COSTS[arm] * rng.uniform(0.5, 1.5)} if rng.random() < 0.2 else {}

    choices = kind.serve(policy := kind.policy(), STEPS, measure=measure)
    assert_good_and_cheap(choices)
    assert policy.status().mean_cost == pytest.approx(1e-6 * mean_over(choices, COSTS), rel=0.05)


@both_kinds
def test_a_budget_wins_over_the_threshold(kind):
    choices = kind.serve(policy := kind.policy(threshold=0.9, budget=LEAST_COST), STEPS)
    status = policy.status()
    assert 0.95 * LEAST_COST < mean_over(choices, COSTS) <= LEAST_COST
    assert mean_over(choices, MEANS) > LEVEL - 0.02
    assert (status.promise, status.limits["cost"].state) == ("unreachable", "kept")


@both_kinds
def test_a_budget_below_every_cost_buys_the_cheapest_arm(kind):
    policy = kind.policy(budget=0.5)
    assert kind.serve(policy, 1000).count("small") > 990
    status = policy.status()
    assert (status.promise, status.limits["cost"].state) == ("unreachable", "unreachable")
    assert status.price == math.inf


@both_kinds
def test_a_relative_threshold_follows_the_best_arm(kind):
    policy = kind.policy(threshold=sc.WithinBest(0.2))
    assert np.isnan([policy.threshold, policy.status().threshold]).all()
    assert_good_and_cheap(kind.serve(policy, STEPS), least=1.2 * 2.92, level=0.8 * 0.95)
    assert policy.threshold == policy.status().threshold == pytest.approx(0.76, abs=0.03)


@both_kinds
@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-4, 0), (500, -2000), (1, 1e6)])
def test_gaussian_rewards_need_no_scale(kind, unit, origin):
    policy = kind.policy(threshold=origin + unit * LEVEL, family="gaussian")
    choices = kind.serve(policy, STEPS, draw=lambda rng, mean: origin + unit * rng.gauss(mean, 0.3))
    assert_good_and_cheap(choices)
    assert policy.status().promise == "kept"


@both_kinds
def test_revenue(kind):
    policy = kind.policy(threshold=30 * math.exp(0.5) * LEVEL, family="revenue")
    choices = kind.serve(policy, 2 * STEPS, draw=sale)
    assert mean_over(choices, MEANS) > LEVEL - 0.02
    assert mean_over(choices, COSTS) < 1.5 * LEAST_COST
    assert policy.status().promise == "kept"


def test_totals_teach_the_estimates_but_are_no_traffic():
    policy = PLAIN.policy()
    policy.update_totals(COSTS, [5000] * 3, [500, 3000, 4750])
    status = policy.status()
    assert (status.requests, status.promise, status.best_arm) == (0, "at risk", "large")
    assert policy.probabilities()["large"] > 0.4


def test_the_figures_fade_but_the_promise_lasts():
    policy = PLAIN.policy()
    for seed in range(22):
        arms = policy.select_many(10_000) if seed else PLAIN.serve(policy, 5000)
        policy.update_many(arms, [MEANS[arm] for arm in arms])
    status = policy.status()
    assert 150_000 < status.requests <= 200_000 < policy.counts.sum()
    assert (status.promise, policy.costs) == ("kept", COSTS)


@pytest.mark.parametrize(
    ("limit", "draw"),
    [
        (SLOW["slow"], lambda rng, slow: rng.random() < slow),
        (sc.AtLeast(0.9), lambda rng, slow: rng.random() >= slow),
        (sc.AtMost(100, family="revenue"), lambda rng, slow: rng.expovariate(1 / (1000 * slow))),
        (sc.AtLeast(-0.1, family="gaussian"), lambda rng, slow: rng.gauss(-slow, 0.2)),
    ],
    ids=["at most", "at least", "revenue", "gaussian"],
)
def test_a_limit_is_kept_on_average(limit, draw):
    slow, policy = {"small": 0.02, "medium": 0.3, "large": 0.02}, PLAIN.policy(limits={"x": limit})
    choices = PLAIN.serve(policy, STEPS, measure=lambda rng, arm: {"x": draw(rng, slow[arm])})
    assert_good_and_cheap(choices, least=6.12)
    assert mean_over(choices, slow) == pytest.approx(0.095, abs=0.015)
    status = policy.status().limits["x"]
    assert (status.limit, status.count, status.state) == (limit, STEPS, "kept")
    assert status.interval[0] < status.mean < status.interval[1]


def test_a_limit_with_a_context():
    slow, policy = {"small": 0.02, "medium": 0.3, "large": 0.02}, CONTEXTUAL.policy(limits=SLOW)
    choices = CONTEXTUAL.serve(
        policy, 3000, measure=lambda r, arm: {"slow": r.random() < slow[arm]}
    )
    assert_good_and_cheap(choices, least=1.1 * 6.12)
    assert mean_over(choices, slow) < 0.115


def test_a_limit_that_no_arm_keeps_gets_the_closest():
    slow, policy = {"small": 0.5, "medium": 0.2, "large": 0.6}, PLAIN.policy(limits=SLOW)
    choices = PLAIN.serve(policy, 4000, measure=lambda rng, arm: {"slow": rng.random() < slow[arm]})
    assert choices.count("medium") > 3500
    assert policy.status().limits["slow"].state == "unreachable"


def test_a_limit_wins_over_the_threshold():
    slow = {"small": 0, "medium": 0.5, "large": 0.5}
    policy = PLAIN.policy(threshold=0.8, limits=SLOW)
    choices = PLAIN.serve(policy, STEPS, measure=lambda r, arm: {"slow": r.random() < slow[arm]})
    assert mean_over(choices, slow) == pytest.approx(0.1, abs=0.01)
    status = policy.status()
    assert (status.promise, status.limits["slow"].state) == ("unreachable", "kept")


def test_limits_that_cannot_both_be_met():
    policy = PLAIN.policy(limits={"a": sc.AtMost(0.1), "b": sc.AtMost(0.1)})
    PLAIN.serve(policy, 2000, measure=lambda _, arm: {"a": arm == "small", "b": arm != "small"})
    assert "unreachable" in {each.state for each in policy.status().limits.values()}


def test_a_limit_that_one_arm_keeps_is_never_out_of_reach():
    def measure(rng, arm):
        return {"slow": arm == "medium" and rng.random() < 0.2}

    policy = PLAIN.policy(limits={"slow": sc.AtMost(0)})
    for seed in range(4):
        PLAIN.serve(policy, 2000, seed=seed, measure=measure)
        assert policy.status().limits["slow"].state == "at risk"
    assert policy.status().shares[1] < 0.02


@both_kinds
@pytest.mark.parametrize("cost", [0, 3])
def test_equal_costs_buy_a_good_arm(kind, cost):
    choices = kind.serve(policy := kind.policy(dict.fromkeys(COSTS, cost)), 2000)
    status = policy.status()
    assert mean_over(choices, MEANS) > 0.83
    assert (status.promise, status.mean_cost, status.price) == ("kept", cost, 0)


@both_kinds
def test_a_free_arm(kind):
    costs = COSTS | {"small": 0}
    assert_good_and_cheap(kind.serve(kind.policy(costs), STEPS), costs=costs, least=2.4)


@both_kinds
@pytest.mark.parametrize(
    ("level", "promise", "price"), [(0.5, "kept", 0), (0.7, "unreachable", math.inf)]
)
def test_one_arm(kind, level, promise, price):
    kind.serve(policy := kind.policy({"small": 2}, level), 1000)
    status = policy.status()
    assert (status.promise, status.price, status.saving) == (promise, price, pytest.approx(0))


@both_kinds
def test_a_threshold_out_of_reach_buys_the_best_arm(kind):
    assert kind.serve(policy := kind.policy(threshold=0.99), 3000).count("large") > 2500
    assert (policy.status().promise, policy.status().state) == ("unreachable", "unreachable")
