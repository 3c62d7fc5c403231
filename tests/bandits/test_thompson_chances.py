"""The integrated chances of a Thompson draw, against closed forms and against draws."""

import numpy as np
import pytest
from scipy import stats

import satcore as sc
from support import assert_drawn_from


def test_powers_of_a_uniform():
    """Beta(a, 1) is the largest of a uniform draws, so it wins in proportion to a."""
    policy, wins = sc.Thompson(4), np.array([0, 1, 5, 90])
    policy.update_totals(range(4), wins, wins)
    assert list(policy.probabilities().values()) == pytest.approx((wins + 1) / 100, abs=1e-3)


@pytest.mark.parametrize("counts", [(1, 1), (3, 5000), (10**12, 10**12)])
def test_two_normals(counts):
    policy = sc.Thompson(2, family="gaussian")
    deviations = 1 / np.sqrt(np.add(counts, 1))
    policy.update_totals([0, 1], counts, [(counts[0] + 1) * np.hypot(*deviations), 0])
    assert policy.probabilities()[0] == pytest.approx(stats.norm.cdf(1), abs=1e-3)


@pytest.mark.parametrize(
    ("prior", "counts", "sums"),
    [
        ((1, 1), [0, 10**9, 10**9, 4], [0, 5 * 10**8, 5 * 10**8 + 20_000, 1]),
        ((1, 1), [10**6] * 4, [0, 1, 2, 3]),
        ((0.05, 0.05), [0, 2, 9, 40], [0, 1, 0, 20]),
        ((1, 1), list(range(100, 400)), [10] * 300),
    ],
)
def test_hard_posteriors_agree_with_draws(prior, counts, sums):
    policy = sc.Thompson(len(counts), prior=prior, seed=0)
    policy.update_totals(policy.arms, counts, sums)
    assert_drawn_from(policy.select_many(10_000), policy.probabilities())
