"""The winner of a screened Thompson draw, against SciPy's distributions and a plain integral."""

import numpy as np
import pytest
from scipy import stats

import satcore as sc
from support import assert_drawn_from

CASES = {
    "rare winners": ([400, 300, 40, 25, 9, 60, 3], [360, 250, 28, 15, 4, 44, 0]),
    "tied": ([10] * 40, [6] * 40),
    "fresh": ([0] * 50, [0] * 50),
    "huge counts": ([1e9] * 12 + [0], [9e8 + 4000 * i for i in range(12)] + [0]),
    "rare clicks": ([1e6] * 12 + [1e9], [*range(12), 9000]),
    "near one": ([1e9] * 14, [1e9 - i for i in range(14)]),
    "fractions": ([0.5, 1.5, 2.25, 30, 7, 7, 12, 4], [0.1, 0.2, 2, 21.5, 1, 3.3, 2, 0]),
}


def chances(policy, family, prior):
    counts = policy.counts
    sums = np.asarray(policy._snapshot()[1].tallies[:, 1])
    if family == "bernoulli":
        posteriors = stats.beta(prior[0] + sums[:, None], prior[1] + (counts - sums)[:, None])
    else:
        precision = (counts + prior[1] ** -2)[:, None]
        posteriors = stats.norm(
            (sums[:, None] + prior[0] / prior[1] ** 2) / precision, precision**-0.5
        )
    points = posteriors.rvs((len(counts), 1000), random_state=0)
    cdfs = posteriors.cdf(np.unique([-np.inf, *points.ravel(), np.inf]))
    middles = (cdfs[:, 1:] + cdfs[:, :-1]).clip(min=1e-300) / 2
    wins = (np.diff(cdfs) / middles * middles.prod(axis=0)).sum(axis=1)
    return dict(enumerate(wins / wins.sum()))


FAMILIES = [("bernoulli", (1, 1)), ("bernoulli", (0.3, 0.7)), ("gaussian", (0, 1))]


@pytest.mark.parametrize(("family", "prior"), FAMILIES)
@pytest.mark.parametrize("case", CASES)
def test_the_winner_before_and_after_updates(case, family, prior):
    counts, sums = CASES[case]
    policy = sc.Thompson(len(counts), family=family, prior=prior, seed=0)
    policy.update_totals(policy.arms, counts, sums)
    assert_drawn_from(policy.select_many(200_000), chances(policy, family, prior))
    for arm in policy.arms[-4:] * 3:
        policy.update(arm, arm % 2)
        policy.select()
    assert_drawn_from(policy.select_many(100_000), chances(policy, family, prior))


@pytest.mark.parametrize(("family", "prior"), FAMILIES)
@pytest.mark.parametrize("cutoff", [-400, 0.5, 0.95, 2.2, 400])
def test_any_cutoff_gives_the_same_distribution(family, prior, cutoff):
    """A debt far below 0 holds the cut-off, so that even one which all arms miss stays."""
    policy = sc.Thompson(7, family=family, prior=prior, seed=0)
    policy.update_totals(range(7), *CASES["rare winners"])
    held = sc.Thompson.__new__(sc.Thompson)
    held._resume({**policy._describe(), "extras": {"cutoff": cutoff, "debt": -1e15}})
    held.update(4, 1)
    held.select()
    held.update(2, 1)  # into a tree that is built, and stays so
    assert_drawn_from(held.select_many(200_000), chances(held, family, prior))
    assert held._snapshot()[1].extras["cutoff"] in (cutoff, np.sign(cutoff) * 300)
