"""A policy is not judged on rows that it has learned from."""

from dataclasses import replace

import numpy as np
import pytest

import satcore as sc
from satcore import logs

pytestmark = pytest.mark.filterwarnings("ignore::satcore.logs.LogWarning")


def draw(rng, arms, rows, rate=0.05, sigma=0):
    return logs.Log(
        arms=tuple(range(arms)),
        arm_indices=rng.integers(arms, size=rows, dtype=np.int32),
        rewards=(rng.random(rows) < rate) * rng.lognormal(0, sigma, rows),
        propensities=np.full(rows, 1 / arms),
        features={"x": rng.normal(size=rows)},
    )


def trained(*totals, discount=1):
    policy = sc.Thompson(totals[0].arms, family="gaussian", seed=0)
    for each in totals:
        policy.update_totals(each.arms, discount * each.counts, discount * each.sums)
    return policy


@pytest.mark.parametrize("judge", [logs.estimate, logs.replay])
@pytest.mark.parametrize(
    ("arms", "more", "discount", "sigma"),
    [(2, 0, 1, 0), (100, 0, 1, 0), (3, 0, 0.1, 1), (100, 40_000, 1, 0), (30, 4000, 1, 0.5)],
)
def test_a_policy_that_has_seen_the_log_is_refused(judge, arms, more, discount, sigma):
    rng = np.random.default_rng(0)
    log, other = (draw(rng, arms, rows, sigma=sigma) for rows in (40_000, more))
    with pytest.raises(ValueError, match="has learned from this log"):
        judge(log, trained(log.totals(), other.totals(), discount=discount))


def test_so_is_one_for_each_segment():
    log = draw(np.random.default_rng(1), 3, 4000)
    log = replace(log, segments=("a", "b"), segment_indices=np.arange(4000, dtype=np.int32) % 2)
    for target in (
        {name: trained(log.totals(name)) for name in log.segments},
        dict.fromkeys(log.segments, trained(log.totals())),
    ):
        with pytest.raises(ValueError, match="has learned from this log"):
            logs.estimate(log, target)


@pytest.mark.parametrize(
    ("arms", "rows", "other", "rate", "sigma"),
    [(2, 500, 500, 0.05, 0), (100, 3000, 9000, 0.01, 0), (20, 3000, 600, 0.5, 1.5)],
)
def test_a_policy_from_other_rows_is_judged_fairly(arms, rows, other, rate, sigma):
    rng, covered = np.random.default_rng(2), []
    for _ in range(100):
        policy = trained(draw(rng, arms, other, rate, sigma).totals())
        lower, upper = logs.estimate(draw(rng, arms, rows, rate, sigma), policy).interval
        covered.append(lower <= rate * np.exp(sigma**2 / 2) <= upper)
    assert np.mean(covered) >= 0.93


@pytest.mark.parametrize("judge", [logs.estimate, logs.replay])
@pytest.mark.parametrize(("arms", "in_turn", "more"), [(3, 0, 0), (3, 1, 0), (30, 0, 300)])
def test_a_contextual_policy(judge, arms, in_turn, more):
    rng = np.random.default_rng(3)
    log, other = (draw(rng, arms, 3000, 0.3) for _ in range(2))
    if in_turn:
        turns = np.arange(3000, dtype=np.int32) % arms
        log, other = (replace(each, arm_indices=turns) for each in (log, other))
    policy = sc.LinUCB(arms, features=sc.Features.from_sample(log.features), seed=0)
    policy.warm_start(log)
    if more:
        policy.warm_start(draw(rng, arms, more, 0.3))
    with pytest.raises(ValueError, match="has learned from this log"):
        judge(log, policy)
    assert judge(other, policy).value == pytest.approx(0.3, abs=0.12)
