"""Each bound on a case worked another way, and above the regret of its own policy."""

import math

import numpy as np
import pytest

import satcore as sc
from satcore import bounds

STANDARD = np.arange(20) / 20


def test_the_standard_instance():
    assert bounds.michel_theorem_1(STANDARD, 0.8).value == pytest.approx(746.47, abs=0.005)
    assert float(bounds.michel_theorem_3(STANDARD, 0.8)) == pytest.approx(2257.58, abs=0.005)


@pytest.mark.parametrize("excess", [0.003, 0.4, 3.0])
@pytest.mark.parametrize(
    ("options", "psi", "derivative"),
    [
        ({}, lambda x: x * x, lambda x: 2 * x),
        (
            {"potential": "exponential", "temperature": 0.25},
            lambda x: np.exp(4 * x),
            lambda x: 4 * np.exp(4 * x),
        ),
        (
            {"potential": lambda x: 1 + math.log1p(x)},
            lambda x: 1 + np.log1p(x),
            lambda x: 1 / (1 + x),
        ),
    ],
)
def test_theorem_2_against_its_printed_integral(excess, options, psi, derivative):
    x = np.geomspace(1e-12, 20, 100_000)
    integral = np.trapezoid(2 * derivative(x) / np.expm1((excess + x) ** 2 / 2), x)
    expected = sum(
        gap + 8 / gap + gap / psi(gap / 2) * (2 * psi(0) / excess**2 + integral) for gap in (0.5, 2)
    )
    bound = bounds.michel_theorem_2([-0.5, excess, 0, -2], 0, **options)
    assert bound.value == pytest.approx(expected, rel=1e-6)


def test_theorem_4_against_a_search_for_its_infimum():
    log_f = math.log(1 + 1000 * math.log(1000) ** 2)
    expected = 0
    for gap in (0.1, 0.6):
        epsilon = np.linspace(0, gap, 100_000)[1:-1]
        growth = 2 * (log_f + math.sqrt(math.pi * log_f) + 1) / (gap - epsilon) ** 2
        expected += min(gap * (1 + 5 / epsilon**2 + growth))
    bound = bounds.michel_theorem_4([0.1, 0.7, 0.6, 0.7], 0.7, horizon=1000)
    assert (bound.value, bound.horizon) == (pytest.approx(expected), 1000)


def test_theorem_5_by_hand():
    bound = bounds.michel_theorem_5(3, 2, optimal_gap=0.5, unsatisfying_gap=0.1)
    assert bound.value == pytest.approx(18 + 18 * 200 + 27 * 4 * 8)


def test_theorem_4_2_term_by_term():
    """The arms are 0.75 apart, and the better is 0.5 above the threshold."""
    pulls = (
        48 * 5 / 0.75**2 * math.log(3 * math.log(2) / 0.25)
        + 144 * 5 / 0.75**2 * math.log(48 * 5 / 0.75**2)
        + (21 / 0.75**2 + 16 + 32 / 0.75**2)
        + sum(kappa * 0.5 ** (2 * kappa - 6) * math.log(2) for kappa in range(4, 99))
    )
    bound = bounds.rouyer_theorem_4_2([0.25, 1.0], 0.5, c1=5)
    assert bound.value == pytest.approx(0.75 * pulls, rel=1e-12)


def test_the_lower_bounds_by_hand():
    assert bounds.rouyer_theorem_3_3([0, 0.5, 1], 0.75).value == 0.75 / 1 + 0.25 / 0.25
    assert bounds.rouyer_theorem_4_1([0, 0.5], 0.25).value == 1 / 4
    assert bounds.rouyer_theorem_4_1([1, 0], 1 - math.exp(-4)).value == pytest.approx(4 / 8)
    assert "any satisficing policy, on a hard" in str(bounds.rouyer_theorem_4_1([0, 1], 0.5))


def realisable(rng):
    means = rng.random(rng.integers(2, 12))
    return means, rng.uniform(means.min(), means.max())


def two_arms(rng):
    low, threshold, high = np.sort(rng.random(3))
    return [high, low], threshold


def out_of_reach(rng):
    means = rng.random(rng.integers(2, 12))
    return means, means.max() + rng.choice([0, 0.2])


@pytest.mark.parametrize(
    ("theorem", "instance", "options", "policy"),
    [
        (bounds.michel_theorem_1, realisable, {}, "SimpleSat"),
        (bounds.michel_theorem_2, realisable, {}, "PotentialSat"),
        (
            bounds.michel_theorem_2,
            realisable,
            {"potential": "exponential", "temperature": 0.5},
            "PotentialSat",
        ),
        (bounds.michel_theorem_3, realisable, {}, "SatUCB"),
        (lambda *both: bounds.michel_theorem_4(*both, 20_000), out_of_reach, {}, "SatUCBPlus"),
        (bounds.rouyer_theorem_4_2, two_arms, {}, "UncertainUCB"),
    ],
)
@pytest.mark.parametrize("family", [sc.BernoulliBandit, sc.GaussianBandit])
def test_measured_regret_stays_under_each_upper_bound(theorem, instance, options, policy, family):
    rng = np.random.default_rng(0)
    for seed in range(8):
        means, threshold = instance(rng)
        bound = theorem(means, threshold, **options)
        assert (bound.policy, bound.kind) == (policy, "upper")
        evaluator = sc.Evaluator(family(means), 20_000, 40, threshold, seed=seed, checkpoints=1)
        template = getattr(sc, policy)(len(means), threshold, **options)
        assert (
            0 < getattr(evaluator.run({"it": template})["it"], bound.measure).mean() < bound.value
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.michel_theorem_1([0.1, 0.8], 0.8), "needs an arm above the threshold"),
        (lambda: bounds.michel_theorem_2([0.1, 0.2], 0.8), "needs an arm above the threshold"),
        (lambda: bounds.michel_theorem_3([0.1, np.nan], 0), r"means\[1\] must be a finite"),
        (lambda: bounds.michel_theorem_3([0, 1e-200], 0), "smallest gap"),
        (lambda: bounds.michel_theorem_2([0, 1], 0.5, potential=lambda x: 9 - x), "increasing"),
        (lambda: bounds.michel_theorem_2([0, 1], 0.5, potential=lambda x: np.nan), "increasing"),
        (
            lambda: bounds.michel_theorem_2([0, 1], 0.5, potential=lambda x: math.exp(x * x)),
            "grows too fast",
        ),
        (lambda: bounds.michel_theorem_4([0.1, 0.9], 0.8, 10), "needs no arm above"),
        (lambda: bounds.michel_theorem_4([0.1, 0.9], 1, 0), "horizon must be at least 1"),
        (
            lambda: bounds.michel_theorem_5(2, 2, optimal_gap=0, unsatisfying_gap=1),
            "optimal gain minus the threshold, must be above 0",
        ),
        (lambda: bounds.rouyer_theorem_4_2([0, 0.1, 1], 0.5), "two arms only, not 3"),
        (lambda: bounds.rouyer_theorem_4_2([0, 2], 0.5), r"must lie in \[0, 1\]"),
        (lambda: bounds.rouyer_theorem_4_2([0, 1], 0), "but 2 reach it"),
        (lambda: bounds.rouyer_theorem_4_2([0, 1], 0.5, c1=3), "c1 must lie"),
        (lambda: bounds.rouyer_theorem_4_2([0, 1], 0.5, c2=5), "c2 must lie"),
        (lambda: bounds.rouyer_theorem_3_3(STANDARD, 0.8), "but 4 reach it"),
        (lambda: bounds.rouyer_theorem_4_1([0.6, 0.7], 0.5), "but 2 reach it"),
    ],
)
def test_instances_outside_a_theorem(call, message):
    with pytest.raises(ValueError, match=message):
        call()
