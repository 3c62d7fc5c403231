"""Checks the steps of docs/contributors/proof.md numerically, and its bounds by simulation."""

import math
from itertools import combinations

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import rel_entr

import satcore as sc
from satcore import bounds

THEOREMS = {sc.SatUCB: bounds.bernoulli_sat_ucb, sc.SatUCBPlus: bounds.bernoulli_sat_ucb_plus}
each_pair = pytest.mark.parametrize(
    ("level", "best"), list(combinations([0.01, 0.04, 0.3, 0.5, 0.9, 0.99], 2))
)


def kl(p, q):
    return rel_entr(p, q) + rel_entr(1 - p, 1 - q)


def rho(level, best):
    return math.log(best * (1 - level) / (level * (1 - best))) * level / -math.log(1 - level)


def deficits(count, level):
    """The deficit after each number of successes."""
    means = np.arange(count + 1) / count
    return count * kl(means, level) * (means < level)


@each_pair
def test_lemma_3_against_the_binomial_distribution(level, best):
    slack = []
    for count in (1, 2, 5, 30, 400):
        found = deficits(count, level)
        tails = stats.binom.logcdf(np.arange(count + 1), count, best)
        claimed = -count * kl(level, best) - (1 + rho(level, best)) * found
        slack += (claimed - tails)[found > 0].tolist()
    assert min(slack) == pytest.approx(0, abs=1e-9)  # it is exact for an arm without a success


@each_pair
def test_the_best_arms_figures_bound_those_of_simulated_rewards(level, best):
    counts = np.arange(1, 1501)
    means = (np.random.default_rng(0).random((200, 1500)) < best).cumsum(axis=1) / counts
    largest = (counts * kl(means, level) * (means < level)).max(axis=1)
    *_, claimed = bounds._bernoulli_instance([0, best], level)
    unlucky = (np.ceil(np.exp(largest)) - 3).clip(min=0)  # the t with 2 < t and ln t < largest
    for found, most in zip([(means < level).sum(axis=1), largest, unlucky], claimed, strict=True):
        assert found.mean() - 2 * stats.sem(found) <= most


@pytest.mark.parametrize(
    ("means", "level"), [([0.01, 0.03, 0.04], 0.035), ([0, 0.5, 0.6, 0.97], 0.55)]
)
def test_both_theorems_by_quadrature(means, level):
    best, below = means[-1], [mean for mean in means if mean < level]

    def crossings(q, mean):
        return 1 / math.expm1(kl(q, mean))

    def tail(x):
        return min(1, crossings(level, best) * math.exp(-(1 + rho(level, best)) * x))

    def pulls(mean, theta):
        return 1 + depth / kl(theta, level) + crossings(theta, mean)

    depth = integrate.quad(tail, 0, 300, points=range(1, 20))[0]
    start = math.log(len(means))
    steps = integrate.quad(lambda x: tail(x) * math.exp(x), start, 300, points=range(2, 20))[0]
    first = second = steps * (level - means[0])
    for mean in below:
        first += (level - mean) * (1 + crossings(level, mean) + crossings(level, best))
        second += (level - mean) * min(pulls(mean, x) for x in np.linspace(mean, level, 33)[1:-1])
    assert bounds.bernoulli_sat_ucb(means, level).value == pytest.approx(first, rel=1e-6)
    assert bounds.bernoulli_sat_ucb_plus(means, level).value == pytest.approx(second, rel=1e-6)


@pytest.mark.parametrize("rule", THEOREMS)
@pytest.mark.parametrize(
    ("means", "level"),
    [
        ([0, 0.999], 0.8),  # where both bounds are within a few times the regret
        ([0.3, 0.3, 0.3, 0.6], 0.45),
        ([0.005, 0.01, 0.02, 0.04], 0.03),
    ],
)
def test_regret_stays_under_the_bound_and_stops_growing(rule, means, level):
    bound, env = THEOREMS[rule](means, level), sc.BernoulliBandit(means)
    evaluator = sc.Evaluator(env, 10**6, 300, level, seed=0, checkpoints=[10**5, 10**6], workers=1)
    regret = evaluator.run({"it": rule(len(means), level, family="bernoulli")})["it"]
    early, late = regret.satisficing_regret.mean(axis=0)
    assert 0 < late < min(bound.value, 1.01 * early)


@pytest.mark.parametrize("theorem", THEOREMS.values())
def test_the_ends_of_the_range(theorem):
    assert theorem([0, 0.5], 0).value == 0
    assert theorem([0, 1], 0.25).value == 0.25  # one try of the arm that never pays
    assert 0 < theorem([0.5 - 1e-16, 0.5 + 2e-16], 0.5).value < math.inf
    with pytest.raises(ValueError, match="needs an arm above the threshold"):
        theorem([0.1, 0.5], 0.5)
    with pytest.raises(ValueError, match=r"must lie in \[0, 1\]"):
        theorem([0.1, 1.5], 0.5)
    with pytest.raises(ValueError, match=r"threshold must lie in \[0, 1\]"):
        theorem([0.1, 0.5], -0.5)
