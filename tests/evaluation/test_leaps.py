"""The leaps of settled rules against the stepwise loop, in distribution."""

from functools import partial

import numpy as np
import pytest
from scipy import stats
from support_leaps import compare, play_runs, pulls_of

import satcore as sc
from support import Variant

HORIZON, RUNS = 3000, 500
# Several arms lie so close to the threshold that they often gain their place and lose it.
THRESHOLD = 0.6
BERNOULLI = sc.BernoulliBandit([0.57, 0.59, 0.6, 0.62])
CATEGORICAL = sc.CategoricalBandit([0.1, 0.5, 1], [[8, 10, 10], [3, 3, 4], [2, 5, 4], [2, 3, 4]])
UNWATCHED = {"detect_changes": False}
SETTLING = [
    Variant("SatThompson", UNWATCHED),
    Variant("SatThompson", {**UNWATCHED, "family": "gaussian", "scale": 0.5}),
    Variant("SatThompson", {**UNWATCHED, "family": "revenue"}),
    Variant("SatGittins", UNWATCHED),
    Variant("SatUCB", {}),
    Variant("SatUCB", {"exploit": "ucb"}),
    Variant("SatUCB", {"family": "bernoulli"}),
    Variant("SatUCBPlus", {}),
    Variant("SatUCBPlus", {"family": "bernoulli"}),
    Variant("SatUCBPlus", {"exploit": "mean"}),
    Variant("SimpleSat", {}),
    Variant("PotentialSat", {}),
    Variant("RiskSensitiveSat", {}),
    Variant("CandidateSat", {"scale": 0.05}),
    Variant("UncertainUCB", {"scale": 0.05}),
]
DETECTING = [
    Variant("SatThompson", {}),
    Variant("SatThompson", {"family": "gaussian"}),
    Variant("SatThompson", {"family": "revenue"}),
    Variant("SatGittins", {}),
]
every_settling_rule = pytest.mark.parametrize("variant", SETTLING, ids=str)


def least_p_value(policy, env, stretch, **options):
    """The worst arm starts with a lucky lead, so that it is leapt on before it loses its place."""
    policy.update_totals([0], [200], [150], nonzero=[150], squares=[150])
    p_value, share = compare(policy, env, HORIZON, RUNS, stretch, **options)
    assert share > 0.01
    return p_value


@every_settling_rule
@pytest.mark.parametrize(
    ("env", "delay"), [(BERNOULLI, 0), (CATEGORICAL, 0), (BERNOULLI, 3)], ids=str
)
def test_leaps_are_the_stepwise_loop_in_distribution(variant, env, delay):
    assert least_p_value(variant.policy(4, THRESHOLD), env, 1, delay=delay) > 1e-3


@pytest.mark.parametrize("name", ["SatUCB", "SatUCBPlus", "SimpleSat", "RiskSensitiveSat"])
def test_so_are_leaps_on_gaussian_arms(name):
    env = sc.GaussianBandit([0.57, 0.59, 0.6, 0.62], 0.05)
    assert least_p_value(Variant(name, {}).policy(4, THRESHOLD), env, 1) > 1e-3


@pytest.mark.parametrize(
    "variant", [Variant("SatThompson", UNWATCHED), Variant("SatUCB", {})], ids=str
)
def test_a_leap_that_is_too_long_fails_that_test(variant):
    assert least_p_value(variant.policy(4, THRESHOLD), BERNOULLI, 30) < 1e-5


def test_a_detector_that_stays_quiet_leaves_the_distribution_as_it_is():
    assert least_p_value(sc.SatThompson(4, THRESHOLD), BERNOULLI, 1) > 1e-3


def times_of_alarm(policy, env, horizon, runs, stretch, delay):
    """Gives each run's pulls of the first arm. The second takes over for good after an alarm."""
    return pulls_of(play_runs(policy, env, horizon, runs, stretch, delay=delay))[:, 0]


def remembering(rule, threshold, mean, top=1, **options):
    """The first arm has had that mean for long, and the second has paid `top` once."""
    policy, total = rule(2, threshold, **options), 10**6 * mean
    amounts = {"nonzero": [total / top, 1], "squares": [total * top, top * top]}
    policy.update_totals([0, 1], [10**6, 1], [total, top], **amounts)
    return policy


def fooled_by_rare_zeros():
    """Its scale is so small that two zeros in a row raise a false alarm."""
    policy = remembering(sc.SatThompson, 0.6, 0.99, family="gaussian", scale=0.01)
    policy.update_many([0] * 20_000, ([1] * 99 + [0]) * 200)
    return policy


# A detector that remembers too high a mean needs so little more evidence that chance supplies it.
STEADY = sc.BernoulliBandit([0.75, 1])
SALES = sc.CategoricalBandit([0, 1, 3], [[6, 1, 3], [0, 0, 1]])
ALARMING = {
    "bernoulli": (remembering(sc.SatThompson, 0.6, 0.95), STEADY, 0),
    "gittins, delayed": (remembering(sc.SatGittins, 0.6, 0.95), STEADY, 10),
    "revenue": (remembering(sc.SatThompson, 0.6, 2, 2, family="revenue"), SALES, 0),
    "gaussian": (fooled_by_rare_zeros(), sc.BernoulliBandit([0.99, 1]), 0),
}


@pytest.mark.parametrize("case", ALARMING)
def test_leaps_raise_alarms_as_often_as_the_stepwise_loop(case):
    policy, env, delay = ALARMING[case]
    leaping, stepping = (times_of_alarm(policy, env, 8000, 300, s, delay) for s in (1, 0))
    assert 0.15 < np.mean(stepping < 8000) < 0.9
    assert stats.ks_2samp(leaping, stepping, method="asymp").pvalue > 0.01


@pytest.mark.parametrize(
    ("before", "after", "threshold", "delay"),
    [(0.9, 0.5, 0.6, 0), (0.9, 0.58, 0.6, 20), (0.006, 0.001, 0.003, 0)],
)
def test_a_change_is_found_as_soon_as_by_the_stepwise_loop(before, after, threshold, delay):
    """A leaping run takes a trillion steps before the change, and a stepping one starts there."""
    lead, horizon = 10**12, round(50 / before) + 2000
    fresh, seasoned = sc.SatThompson(2, threshold), sc.SatThompson(2, threshold)
    fresh.update_totals([0, 1], [10**6, 1], [10**6 * before, 1])
    seasoned.update_totals([0, 1], [lead, 1], [lead * before, 1])
    warm_up = horizon // 4
    drifting = partial(sc.DriftingBandit, [[before, 1], [after, 1]])
    leaping = times_of_alarm(fresh, drifting([0, lead]), lead + horizon, 200, 1, delay) - lead
    stepping = times_of_alarm(seasoned, drifting([0, warm_up]), warm_up + horizon, 200, 0, delay)
    assert 0 < np.median(leaping) < horizon
    assert stats.ks_2samp(leaping, stepping - warm_up, method="asymp").pvalue > 0.01


@every_settling_rule
@pytest.mark.parametrize("delay", [0, 5])
def test_a_leap_ends_where_the_worst_rewards_would_unseat_the_arm(variant, delay):
    """The first arm pays nothing from now on, so the step at which it is left is certain."""
    policy, env = variant.policy(2, THRESHOLD), sc.BernoulliBandit([0, 1])
    amounts = {"nonzero": [90_000, 610], "squares": [90_000, 610]}
    policy.update_totals([0, 1], [100_000, 1000], [90_000, 610], **amounts)
    if variant.name == "CandidateSat":  # which settles only on its one candidate
        policy.update_totals([1], [10**6], [0])
    pulls = [
        pulls_of(play_runs(policy, env, 60_000, 1, stretch, delay=delay, seed=0))[0].tolist()
        for stretch in (0, 1)
    ]
    assert pulls[0] == pulls[1]
    assert pulls[0][0] > 15_000


@pytest.mark.parametrize("variant", SETTLING + DETECTING, ids=str)
@pytest.mark.parametrize("delay", [0, 100])
def test_the_longest_horizon_is_reached_with_exact_counts(variant, delay):
    env = sc.CategoricalBandit([0, 1], [[9, 1], [1, 9]])
    evaluator = sc.Evaluator(env, 10**15, 3, THRESHOLD, seed=0, delay=delay)
    result = evaluator.run({"it": variant.policy(2, THRESHOLD)})["it"]
    assert result.pulls.sum(axis=1).tolist() == [10**15] * 3
    assert result.regret[:, -1] == pytest.approx(0.8 * result.pulls[:, 0])
    assert result.pulls[:, 0].max() < 10_000


def test_a_longer_horizon_is_refused():
    with pytest.raises(ValueError, match="horizon must be at most 1000000000000000"):
        sc.Evaluator(BERNOULLI, 10**15 + 1)


@pytest.mark.parametrize("delay", [0, 7])
def test_a_run_depends_neither_on_the_checkpoints_nor_on_the_horizon(delay):
    def regret_at_end(horizon, checkpoints):
        evaluator = sc.Evaluator(
            BERNOULLI, horizon, 30, seed=0, checkpoints=checkpoints, delay=delay
        )
        result = evaluator.run({"it": sc.SatThompson(4, THRESHOLD)})["it"]
        return result.regret[:, result.steps == 20_000].tolist()

    assert regret_at_end(20_000, 1) == regret_at_end(20_000, 20_000) == regret_at_end(40_000, 2)


def test_a_leap_ends_with_its_phase():
    env = sc.DriftingBandit([[1, 0.5], [0, 1]], [0, 10**9])
    policy = sc.SimpleSat(2, 0.5)
    policy.update_totals([0, 1], [10, 10], [10, 1])
    pulls = sc.Evaluator(env, 10**12, 1, seed=0).run({"it": policy})["it"].pulls
    assert abs(pulls[0, 0] - 2 * 10**9) < 100
