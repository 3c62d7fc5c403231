import warnings
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import satcore as sc
from satcore import logs
from support import data_file

KNOWN = {
    "ipw": 0.003008626327256,
    "snipw": 0.003189423162277,
    "dm": 0.003619023905553,
    "dr": 0.002922732937648,
}


def simulate(rates, logging, rows, rng):
    arms = rng.choice(len(rates), rows, p=logging).astype(np.int32)
    return logs.Log(
        arms=tuple(range(len(rates))),
        arm_indices=arms,
        rewards=1.0 * (rng.random(rows) < np.asarray(rates)[arms]),
        propensities=np.asarray(logging)[arms],
    )


LOG = simulate([0.2, 0.6], [0.7, 0.3], 4000, np.random.default_rng(0))


@pytest.mark.parametrize("method", KNOWN)
def test_the_open_bandit_pipelines_answers(method):
    path = data_file("obd/men_bts.csv")
    log = logs.read(path, arm="item_id", reward="click", propensity="propensity_score")
    with warnings.catch_warnings(action="ignore", category=logs.LogWarning):
        found = logs.estimate(log, dict.fromkeys(log.arms, 1 / 34), method)
    assert found.value == pytest.approx(KNOWN[method], rel=1e-10)
    assert found.effective_size == pytest.approx(655.709849587, rel=1e-11)
    assert found.interval[0] < found.value < found.interval[1]


@pytest.mark.filterwarnings("ignore::satcore.logs.LogWarning")
@pytest.mark.parametrize("method", ["ipw", "snipw", "dr"])
@pytest.mark.parametrize(
    ("rate", "rows", "skew"),
    [(0.005, 1700, 1), (0.005, 20_000, 0.6), (0.05, 3000, 0.6), (0.5, 500, 0.8)],
)
def test_intervals_without_a_warning_cover(method, rate, rows, skew):
    rng, rates = np.random.default_rng(1), rate * np.linspace(0.5, 1.5, 8)
    logging = skew ** np.arange(8.0) / (skew ** np.arange(8.0)).sum()
    uniform, covered = dict.fromkeys(range(8), 1 / 8), []
    for _ in range(600):
        found = logs.estimate(simulate(rates, logging, rows, rng), uniform, method)
        if not found.warnings:
            covered.append(found.interval[0] <= rate <= found.interval[1])
    assert len(covered) > 100
    assert np.mean(covered) >= 0.93


@pytest.mark.parametrize("method", KNOWN)
def test_with_equal_weights_the_interval_is_the_binomial_one(method):
    log = simulate([0.03], [1.0], 5000, np.random.default_rng(2))
    exact = stats.binomtest(int(log.rewards.sum()), len(log)).proportion_ci(0.9)
    found = logs.estimate(log, {0: 1}, method, confidence=0.9)
    assert found.interval == pytest.approx(tuple(exact), rel=0.005)


@pytest.mark.parametrize("method", KNOWN)
def test_rewards_in_other_units(method):
    plain = logs.estimate(LOG, {1: 1}, method)
    scaled = logs.estimate(replace(LOG, rewards=50 * LOG.rewards), {1: 1}, method)
    assert scaled.interval == pytest.approx(tuple(50 * end for end in plain.interval))
    shifted = replace(LOG, rewards=LOG.rewards - 3)
    weights = (LOG.arm_indices == 1) / LOG.propensities
    expected = (weights * shifted.rewards).mean() if method == "ipw" else plain.value - 3
    assert logs.estimate(shifted, {1: 1}, method).value == pytest.approx(expected)


def test_every_form_of_a_target():
    policy = sc.SatUCB(2, 0.5)
    policy.update_totals([0, 1], [10, 10], [1, 9])
    forms = [policy, {"": {1: 1}}, {"": policy}, LOG.arm_indices == 1]
    assert all(logs.estimate(LOG, form) == logs.estimate(LOG, {1: 1}) for form in forms)


@pytest.mark.parametrize("method", KNOWN)
def test_a_target_for_each_segment(method):
    rng = np.random.default_rng(3)
    a, b = (
        simulate(*each, 20_000, rng)
        for each in [([0.1, 0.5], [0.8, 0.2]), ([0.9, 0.2], [0.3, 0.7])]
    )
    joined = {
        name: np.append(getattr(a, name), getattr(b, name))
        for name in ("arm_indices", "rewards", "propensities")
    }
    log = replace(a, **joined, segments=("a", "b"), segment_indices=np.repeat([0, 1], 20_000))
    lower, upper = logs.estimate(log, {"a": {1: 1}, "b": {0: 1}}, method).interval
    assert 0.67 < lower < 0.7 < upper < 0.73
    with pytest.raises(ValueError, match="nothing for the log's segment 'b'"):
        logs.estimate(log, {"a": {1: 1}}, method)
    with pytest.raises(ValueError, match="never shows in that segment, such as 1 in 'a'"):
        logs.estimate(replace(log, segment_indices=log.arm_indices), {1: 1}, method)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": 0 * LOG.rewards}, "about 0 rows with a reward"),
        ({"propensities": LOG.propensities / 2}, "weights average"),
        ({"propensities": np.append(LOG.propensities[:-9], [1e-3] * 9)}, "effective sample size"),
        ({"restricted": np.arange(len(LOG)) < 5}, "5 of 4,000 rows were restricted"),
        ({"positions": np.arange(len(LOG)) % 2}, "2,000 of 4,000 rows were restricted"),
    ],
)
def test_warnings(change, message):
    with pytest.warns(logs.LogWarning) as caught:
        found = logs.estimate(replace(LOG, **change), {0: 0.5, 1: 0.5})
    assert [str(warning.message) for warning in caught] == list(found.warnings)
    assert message in " ".join(found.warnings)


@pytest.mark.parametrize(
    ("log", "target", "method", "message"),
    [
        (LOG, {1: 0.99, 2: 0.01}, "ipw", "plays 2, which the log never shows"),
        (LOG, {"1": 1}, "ipw", "see arm_type"),
        (LOG, {1: 0.9}, "ipw", "add up to 0.9"),
        (LOG, [0.5], "ipw", "1 rows, and the log 4,000"),
        (LOG, np.zeros(len(LOG)), "ipw", "none of the log's rows"),
        (LOG, LOG.propensities, "dr", "an array has only"),
        (LOG, {1: 1}, "magic", "method must be one of"),
        (replace(LOG, propensities=None), {1: 1}, "ipw", "no propensities"),
    ],
)
def test_refusals(log, target, method, message):
    with pytest.raises(ValueError, match=message):
        logs.estimate(log, target, method)
