import copy
import dataclasses
import math

import numpy as np
import pytest

import satcore as sc
from reference.bandits import bernoulli_kl
from satcore import logs
from support import every_rule


@every_rule
@pytest.mark.parametrize(
    ("counts", "sums", "state", "leader"),
    [
        ([0, 0], [0, 0], "exploring", None),
        ([1000, 0], [100, 0], "exploring", "a"),
        ([1000, 2], [500, 2], "satisfied", "a"),
        ([5, 1000], [3, 900], "confident", "b"),
        ([1000, 1000], [100, 300], "unreachable", "b"),
    ],
)
def test_states(variant, counts, sums, state, leader):
    policy = variant.policy(["a", "b"], threshold=0.6)
    policy.update_totals(["a", "b"], counts, sums)
    status = policy.status()
    assert (status.state, status.leader) == (state if variant.satisfices else None, leader)
    assert (status.arms, status.counts.tolist()) == (("a", "b"), counts)
    np.testing.assert_array_equal(status.means, policy.means)


def test_a_status_is_frozen():
    status = sc.UCB1(2).status()
    with pytest.raises(dataclasses.FrozenInstanceError):
        status.leader = 1
    with pytest.raises(ValueError, match="read-only"):
        status.lower[0] = 1


@pytest.mark.parametrize(("count", "total"), [(1, 0), (30, 7), (10**4, 3), (10**9, 4 * 10**8)])
def test_unit_intervals_invert_the_bernoulli_divergence(count, total):
    policy = sc.SatUCB(3, 0.5)
    policy.update_totals([0], [count], [total])
    status, mean = policy.status(0.9), total / count
    level = math.log(3 / 0.1 * 2 * math.sqrt(count))
    assert count * bernoulli_kl(mean, status.upper[0]) == pytest.approx(level, rel=1e-5)
    assert count * bernoulli_kl(mean, status.lower[0]) == pytest.approx(total and level, rel=1e-5)
    assert status.lower[0] <= mean < status.upper[0]
    assert (status.lower[1], status.upper[1]) == (0, 1)


def test_a_reward_outside_the_unit_range_gives_gaussian_intervals():
    policy = sc.UCB1(2, scale=3)
    policy.update_many([0, 0], [1.5, -0.5])
    status = policy.status()
    assert status.lower[0] < -3 < 4 < status.upper[0]
    assert (status.lower[1], status.upper[1]) == (-np.inf, np.inf)


@pytest.mark.parametrize("family", ["bernoulli", "gaussian"])
def test_intervals_hold_however_often_they_are_read(family):
    rng, means, runs = np.random.default_rng(0), np.array([0.05, 0.5, 0.9]), 200
    ever_missed = 0
    for _ in range(runs):
        policy, missed = sc.Thompson(3, family=family), False
        for _ in range(60):
            gaussian = rng.normal(5 * means, math.sqrt(5))
            sums = rng.binomial(5, means) if family == "bernoulli" else gaussian
            policy.update_totals(range(3), [5] * 3, sums)
            status = policy.status(0.7)
            missed |= bool(((means < status.lower) | (status.upper < means)).any())
        ever_missed += missed
    assert 0 < ever_missed <= 0.3 * runs


def half_width(policy):
    status = policy.status()
    return (status.upper[0] - status.lower[0]) / 2


def gaussian_half_width(count, scale, arms=1):
    return scale * math.sqrt((count + 1) * math.log((count + 1) * (arms / 0.05) ** 2)) / count


def test_a_scale_above_one_rules_even_if_the_rewards_lie_in_the_unit_range():
    def after_zeros(policy):
        policy.update_many(["a"] * 30, [0] * 30)
        return policy

    wide = after_zeros(sc.SatUCB(["a"], 0.5, scale=50))
    assert wide.status().state == "exploring"
    assert half_width(wide) == pytest.approx(gaussian_half_width(30, 50))
    for policy in (
        sc.SatUCB(["a"], 0.5),
        sc.SatUCB(["a"], 0.5, scale=0.5),
        sc.SatThompson(["a"], 0.5, scale=50),  # the Bernoulli family takes no other rewards
    ):
        status = after_zeros(policy).status()
        assert (status.state, status.lower[0]) == ("unreachable", 0)
        assert status.upper[0] == pytest.approx(1 - (40 * math.sqrt(30)) ** (-1 / 30))


@pytest.mark.parametrize("place", range(10))
@pytest.mark.parametrize("rule", [sc.PotentialSat, sc.SatUCB])
def test_one_large_reward_widens_the_interval(rule, place):
    rewards = [100 * (row == place) for row in range(10)]
    batch, single = rule(["a"], 3.0), rule(["a"], 3.0)
    batch.update_many(["a"] * 10, rewards)
    for reward in rewards:
        single.update("a", reward)
    assert batch.status().state == "satisfied"
    assert half_width(single) == half_width(batch) >= gaussian_half_width(10, 31.6)


def test_a_rule_without_a_scale_doubts_large_totals():
    policy = sc.PotentialSat(["a"], 3.0)
    policy.update_totals(["a"], [10], [100])
    assert policy.status().state == "satisfied"
    assert half_width(policy) == pytest.approx(gaussian_half_width(10, 10))


def test_totals_that_disagree_widen_the_interval():
    policy = sc.UCB1(1)
    policy.update_totals([0, 0], [50, 50], [0, 1000])
    assert half_width(policy) == pytest.approx(gaussian_half_width(100, 100))


def test_rewards_that_are_all_a_little_too_noisy_widen_the_interval():
    policy = sc.UCB1(1)
    policy.update_many([0] * 1000, [-2, 2] * 500)
    assert half_width(policy) == pytest.approx(gaussian_half_width(1000, 2), rel=0.01)


def test_rewards_of_the_stated_scale_leave_the_intervals_alone():
    rng = np.random.default_rng(0)
    for _ in range(100):
        policy = sc.UCB1(2, scale=3)
        for size in (1, 1, 3, 15, 80, 400):
            policy.update_many([0, 1] * size, rng.normal([-50, 1000] * size, 3))
            expected = gaussian_half_width(policy.counts[0], 3, arms=2)
            assert half_width(policy) == pytest.approx(expected)


def test_rare_sales_do_not_part_the_intervals_of_equal_arms():
    rng, parted = np.random.default_rng(0), 0
    for _ in range(100):
        policy, apart = sc.Thompson(2, family="gaussian"), False
        for _ in range(20):
            sales = (rng.random(200) < 0.003) * rng.lognormal(math.log(50), 0.3, 200)
            policy.update_many([0, 1] * 100, sales)
            status = policy.status()
            apart |= status.lower.max() > status.upper.min()
        parted += apart
    assert parted <= 2


def test_widened_intervals_survive_saving_and_replay(tmp_path):
    rewards = np.array([0.0] * 9 + [100.0])
    log = logs.Log(arms=("a",), arm_indices=np.zeros(10, np.int32), rewards=rewards)
    policy = sc.SatUCB(["a"], 3.0)
    replayed = logs.replay(log, policy).policy
    policy.update_many(["a"] * 10, rewards)
    policy.save(tmp_path / "it.json")
    for twin in (replayed, sc.load(tmp_path / "it.json"), copy.deepcopy(policy)):
        assert half_width(twin) == half_width(policy) > 30
