"""Leaps against the stepwise loop, in distribution."""

import numpy as np
import pytest
from scipy import stats

import satcore as sc
from support import Variant

HORIZON, RUNS = 3000, 500
CHECKPOINTS = np.arange(50, HORIZON + 1, 50)
# Several arms lie so close to the threshold that they often gain their place and lose it.
THRESHOLD = 0.6
BERNOULLI = sc.BernoulliBandit([0.57, 0.59, 0.6, 0.62])
CATEGORICAL = sc.CategoricalBandit([0.1, 0.5, 1], [[8, 10, 10], [3, 3, 4], [2, 5, 4], [2, 3, 4]])
SETTLING = [
    Variant("SatThompson", {}),
    Variant("SatThompson", {"family": "gaussian", "scale": 0.5}),
    Variant("SatThompson", {"family": "revenue"}),
    Variant("SatGittins", {"detect_changes": False}),
    Variant("SatUCB", {}),
    Variant("SatUCB", {"exploit": "ucb"}),
    Variant("SatUCBPlus", {}),
    Variant("SatUCBPlus", {"exploit": "mean"}),
    Variant("SimpleSat", {}),
    Variant("PotentialSat", {}),
    Variant("RiskSensitiveSat", {}),
    Variant("CandidateSat", {"scale": 0.05}),
    Variant("UncertainUCB", {"scale": 0.05}),
]
every_settling_rule = pytest.mark.parametrize("variant", SETTLING, ids=str)


def start(policy, env, number, horizon=HORIZON, **options):
    evaluator = sc.Evaluator(env, horizon, 1, THRESHOLD, **{"seed": 0, **options})
    world, statistics = evaluator._surroundings([]), policy._snapshot()[1]
    return lambda own=number: world.kernel_run(policy._rule, statistics, own)


def sample(policy, env, stretch, seed, **options):
    """Gives each run's pulls of the worst and the best arm, and the time of its last switch."""
    make, found = start(policy, env, 0, checkpoints=CHECKPOINTS, seed=seed, **options), []
    for number in range(RUNS):
        run = make(number)
        run.stretch = stretch
        while run.step < HORIZON:
            run.advance()
        regret, *_, pulls = run.outcome()
        slopes = np.diff(regret, prepend=0)
        switched = np.flatnonzero(abs(slopes - slopes[-1]) > 1e-6)
        found.append((pulls[0], pulls[-1], switched[-1] if len(switched) else -1))
    return np.array(found).T


def least_p_value(policy, env, stretch, **options):
    """The worst arm starts with a lucky lead, so that it is leapt on before it loses its place."""
    policy.update_totals([0], [200], [150], nonzero=[150], squares=[150])
    leaping, stepping = (
        sample(policy, env, stretch, 1, **options),
        sample(policy, env, 0, 2, **options),
    )
    return min(
        stats.ks_2samp(a, b, method="asymp").pvalue for a, b in zip(leaping, stepping, strict=True)
    )


@every_settling_rule
@pytest.mark.parametrize(
    ("env", "delay"), [(BERNOULLI, 0), (CATEGORICAL, 0), (BERNOULLI, 3)], ids=str
)
def test_leaps_are_the_stepwise_loop_in_distribution(variant, env, delay):
    assert least_p_value(variant.policy(4, THRESHOLD), env, 1, delay=delay) > 1e-3


@pytest.mark.parametrize("name", ["SatThompson", "SatUCB"])
def test_a_leap_that_is_too_long_fails_that_test(name):
    assert least_p_value(Variant(name, {}).policy(4, THRESHOLD), BERNOULLI, 30) < 1e-5


@every_settling_rule
@pytest.mark.parametrize("delay", [0, 5])
def test_a_leap_ends_where_the_worst_rewards_would_unseat_the_arm(variant, delay):
    """The first arm pays nothing from now on, so the step at which it is left is certain."""
    policy, env = variant.policy(2, THRESHOLD), sc.BernoulliBandit([0, 1])
    amounts = {"nonzero": [90_000, 610], "squares": [90_000, 610]}
    policy.update_totals([0, 1], [100_000, 1000], [90_000, 610], **amounts)
    if variant.name == "CandidateSat":  # which settles only on its one candidate
        policy.update_totals([1], [10**6], [0])
    pulls = []
    for stretch in (0, 1):
        run = start(policy, env, 0, 60_000, delay=delay)()
        run.stretch = stretch
        while run.step < 60_000:
            run.advance()
        pulls.append(run.outcome()[-1].tolist())
    assert pulls[0] == pulls[1]
    assert pulls[0][0] > 15_000


@every_settling_rule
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
