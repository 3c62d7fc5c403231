"""A bare router counts each request once, graded or not, and notices when the grades stop."""

import math
import pickle
import random

import numpy as np
import pytest

import satcore as sc
from support_routing import COSTS, MEANS, SLOW, TASKS, both_kinds, mean_over


@both_kinds
@pytest.mark.parametrize("delay", [0, 500])
def test_requests_count_without_an_update(kind, delay):
    policy, rng, choices, due = kind.policy(), random.Random(0), [], {}
    for step in range(4000):
        choices.append(arm := policy.select(*kind.context))
        if rng.random() < 0.1:
            due[step + delay] = arm, rng.random() < MEANS[arm]
        if step in due:
            policy.update(*kind.context, *due[step])
    status = policy.status()
    assert status.requests == 4000
    assert status.mean_cost == pytest.approx(mean_over(choices, COSTS))
    assert status.shares == pytest.approx([choices.count(arm) / 4000 for arm in COSTS])


@both_kinds
def test_the_plan_follows_unanswered_selections_as_it_does_ungraded_updates(kind):
    told, untold = kind.policy(), kind.policy()
    first = untold.probabilities(*kind.context)
    for _ in range(500):
        told.update(*kind.context, told.select(*kind.context), None)
        untold.select(*kind.context)
    chances = untold.probabilities(*kind.context)
    assert chances == pytest.approx(told.probabilities(*kind.context), abs=0.05)
    assert chances != pytest.approx(first, abs=0.05)


@both_kinds
def test_a_copy_knows_which_selections_await_an_update(kind, tmp_path):
    policy = kind.policy()
    arms = list(
        policy.select_many([TASKS[0]] * 30).arms if kind.context else policy.select_many(30)
    )
    arms.append(policy.select(*kind.context, exclude=["small"]))
    policy.save(path := tmp_path / "policy.json")
    for each in (pickle.loads(pickle.dumps(policy)), kind.load(path), policy):
        before = each.status()
        each.update(*kind.context, arms[0], None)
        each.update_many(*([context] * 30 for context in kind.context), arms[1:], [1] * 30)
        assert (each.status().requests, before.requests) == (31, 31)
        assert each.status().mean_cost == before.mean_cost
        each.update(*kind.context, "small", 1)
        assert each.status().requests == 32


@both_kinds
def test_a_request_that_another_arm_served_counts_once_at_that_cost(kind):
    policy = kind.policy()
    for _ in range(10):
        policy.select(*kind.context, among=["small"])
        policy.slate(*kind.context, 2)
        policy.update(*kind.context, "large", 1)
    status = policy.status()
    assert (status.requests, status.mean_cost, status.shares[-1]) == (10, COSTS["large"], 1)


@both_kinds
@pytest.mark.parametrize("family", ["bernoulli", "gaussian"])
def test_the_promise_is_at_risk_while_the_grades_have_stopped(kind, family):
    policy = kind.policy(threshold=0.45, family=family)
    kind.serve(policy, 5000, graded=0.1)
    kind.serve(policy, 100, graded=0)
    assert policy.status().promise == "kept"
    kind.serve(policy, 5000, graded=0)
    assert pickle.loads(pickle.dumps(policy)).status().promise == "at risk"
    kind.serve(policy, 100, graded=0.5)  # A few new grades cannot vouch for so long a gap.
    assert policy.status().promise == "at risk"
    kind.serve(policy, 1000, graded=0.5)
    assert policy.status().promise == "kept"


@both_kinds
def test_a_promise_that_the_worst_grades_could_not_break_stays_kept(kind):
    policy = kind.policy(threshold=0.45)
    kind.serve(policy, 5000)
    kind.serve(policy, 200, graded=0)
    assert policy.status().promise == "kept"


@both_kinds
def test_a_limit_is_at_risk_once_its_values_have_stopped(kind):
    policy = kind.policy(limits=SLOW)
    kind.serve(policy, 1000, measure=lambda *_: {"slow": 0})
    assert policy.status().limits["slow"].state == "kept"
    kind.serve(policy, 200)
    assert policy.status().limits["slow"].state == "at risk"


@both_kinds
def test_a_nan_is_refused_with_the_advice_to_give_none(kind):
    policy = kind.policy()
    with pytest.raises(ValueError, match="give None for a request that has no grade"):
        policy.update(*kind.context, "small", math.nan)
    with pytest.raises(ValueError, match="give None for a request that has no grade"):
        policy.update_many(*([each] for each in kind.context), ["small"], np.array([math.nan]))


def test_grades_that_come_in_batches_cost_little_more():
    costs, means, paid = {"a": 0.03, "b": 0.5, "c": 15}, {"a": 0.8, "b": 0.95, "c": 0.97}, []
    for seed in range(20):
        rng, policy = np.random.default_rng(seed), sc.Cheapest(costs, 0.9, seed=seed)
        for _ in range(30):
            arms = policy.select_many(500)
            policy.update_many(arms, rng.random(500) < [means[arm] for arm in arms])
        paid.append(policy.status().mean_cost)
    assert np.mean(paid) < 0.45  # The best mix costs 0.343.


def test_a_batch_of_grades_changes_the_next_batch_of_choices():
    policy = sc.ContextualCheapest({"a": 1, "b": 10}, 0.5, features=1, seed=0)
    contexts = np.random.default_rng(0).normal(size=(2000, 1))
    arms = policy.select_many(contexts).arms
    policy.update_many(contexts, arms, np.ones(2000))
    assert list(policy.select_many(contexts).arms).count("a") > 1900
