import dataclasses
import math

import numpy as np
import pytest

import satcore as sc
from reference.bandits import bernoulli_kl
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
