from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest

import satcore as sc
from satcore import logs
from support import every_variant

RNG = np.random.default_rng(0)
SHOWN = RNG.integers(4, size=2000, dtype=np.int32)
LOG = logs.Log(
    arms=("a", "b", "c", "d"),
    arm_indices=SHOWN,
    rewards=1.0 * (RNG.random(2000) < SHOWN / 5),
    times=1.0 * RNG.permutation(2000),
)


@every_variant
def test_it_equals_the_plain_loop_and_leaves_the_policy_alone(variant):
    policy = variant.policy(["d", "a", "c"])
    found, player, rows = logs.replay(LOG, policy), deepcopy(policy), []
    for row in np.argsort(LOG.times):
        if (arm := player.select()) == LOG.arms[SHOWN[row]]:
            player.update(arm, LOG.rewards[row])
            rows.append(row)
    assert found.matched_rows.tolist() == rows
    assert (found.rows, found.matched, found.value) == (2000, len(rows), LOG.rewards[rows].mean())
    assert found.policy.counts.tolist() == player.counts.tolist()
    assert not policy.counts.any()


class Stubborn(sc.UCB1):
    def select(self):
        return "b"


def test_a_subclass_makes_its_own_choices():
    policy = Stubborn(LOG.arms)
    assert logs.replay(LOG, policy).matched == (SHOWN == 1).sum()


def test_refusals():
    with pytest.raises(ValueError, match="drawn uniformly"):
        logs.replay(replace(LOG, propensities=(1 + SHOWN) / 10), sc.UCB1(LOG.arms))
    with pytest.raises(ValueError, match="plays 'e', which the log never shows"):
        logs.replay(LOG, sc.UCB1(["a", "e"]))
    with pytest.raises(ValueError, match="family='gaussian'"):
        logs.replay(replace(LOG, rewards=2 * LOG.rewards), sc.Thompson(LOG.arms))
    with pytest.raises(ValueError, match="uniformly, but its arms have from"):
        logs.replay(replace(LOG, arm_indices=SHOWN.clip(max=2)), sc.UCB1(["a", "b"]))
    short = logs.Log(arms=(0, 1), arm_indices=np.array([0, 1], np.int32), rewards=np.ones(2))
    with pytest.raises(ValueError, match="none of the log's 2 rows"):
        [logs.replay(short, sc.UCB1(2, seed=seed)) for seed in range(50)]


def test_uneven_counts_are_refused_at_one_chance_in_a_million():
    def replay(*counts):
        shown = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        np.random.default_rng(0).shuffle(shown)
        log = logs.Log(arms=(0, 1), arm_indices=shown, rewards=np.ones(len(shown)))
        return logs.replay(log, sc.UCB1([0]))

    # With one degree of freedom, that is a chi-squared of 23.93. These have 23.81 and 24.01.
    assert replay(5244, 4756).matched == 5244
    with pytest.raises(ValueError, match="from 4,755 to 5,245 rows"):
        replay(5245, 4755)
    assert replay(100).matched == 100


def test_even_totals_do_not_hide_a_split_that_moved():
    rng = np.random.default_rng(1)
    shown = (rng.random(2000) < np.linspace(0.1, 0.9, 2000)).astype(np.int32)
    log = logs.Log(arms=(0, 1), arm_indices=shown, rewards=LOG.rewards)
    with pytest.raises(ValueError, match="rows in one stretch of it"):
        logs.replay(log, sc.UCB1(2))
    halves = {"segments": ("a", "b"), "segment_indices": np.arange(2000) // 1000}
    with pytest.raises(ValueError, match="rows in one segment"):
        logs.replay(replace(log, times=LOG.times, **halves), sc.UCB1(2))


def test_restricted_rows_are_refused_until_they_are_left_out():
    log = replace(LOG, restricted=np.arange(2000) < 500)
    with pytest.raises(ValueError, match="500 of 2,000 rows were restricted"):
        logs.replay(log, sc.UCB1(LOG.arms))
    assert logs.replay(log.unrestricted(), sc.UCB1(LOG.arms)).rows == 1500
