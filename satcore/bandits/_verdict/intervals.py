"""Ordinary confidence intervals, which rest on an arm's own data and on no prior for its mean."""

from typing import TypeAlias

import numpy as np

from satcore._core.statistics import Statistics
from satcore._stats.families import Floats

Limited: TypeAlias = tuple[Floats, Floats, Floats]  # means, and their lower and upper limits

_SALES_BORROWED = 30  # the weight of all the arms' dispersion beside an arm's own


def dispersions(statistics: Statistics) -> Floats | None:
    """Give each arm's variance of revenue over its mean, or None if the rewards are successes.

    Revenue is about as uncertain as a count of sales that are all this large. A few sales seldom
    include one of the rare large ones, so a dispersion below that of all the arms is raised.
    """
    if statistics.amounts is None:
        return None
    (counts, sums), (sales, squares) = statistics.tallies.T, statistics.amounts.T
    gross = np.maximum(sums, np.sqrt(squares))  # refunds can take the sum itself below 0
    if not squares.any():
        return np.ones(len(counts))
    pooled = squares.sum() / gross.sum()
    with np.errstate(divide="ignore", invalid="ignore"):
        random_share = np.maximum(1 - sums / counts * (sums / squares), 1 / (sales + 1))
        own = np.where(squares > 0, squares / gross * random_share, pooled)
    borrowed = _SALES_BORROWED / (_SALES_BORROWED + sales)
    return np.asarray(own * (pooled / own).clip(min=1) ** borrowed)


def mean_limits(
    means: Floats, counts: Floats, spreads: Floats | None, risk: float, is_exact: bool
) -> tuple[Floats, Floats]:
    """Give limits for rates or, with their dispersions, for means of revenue.

    Exact limits are those of Clopper and Pearson 1934, and for revenue those of Fay and Feuer 1997.
    Others take half a success on each side, as Jeffreys's do, and cover just enough on average.
    """
    from scipy.special import betaincinv, gammaincinv

    less, more = (0.0, 1.0) if is_exact else (0.5, 0.5)
    if spreads is None:
        wins, losses = counts * means.clip(max=1), counts * (1 - means).clip(min=0)
        low = np.where(wins > 0, betaincinv(wins + less, losses + more, risk / 2), 0)
        high = np.where(losses > 0, betaincinv(wins + more, losses + less, 1 - risk / 2), 1)
        return low, high
    events = counts * means.clip(min=0) / spreads
    with np.errstate(divide="ignore", invalid="ignore"):
        unit = spreads / counts
        low = np.where(events > 0, gammaincinv(events + less, risk / 2) * unit, 0)
        high = gammaincinv(events + more, 1 - risk / 2) * unit
    # An arm whose refunds exceed its sales may truly lose money.
    return np.where(means < 0, means - high, low), high + means.clip(max=0)


def arm_intervals(statistics: Statistics, confidence: float) -> list[tuple[float, float]]:
    counts, sums = statistics.tallies.T
    means = np.divide(sums, counts, out=np.zeros(len(sums)), where=counts > 0)
    low, high = mean_limits(means, counts, dispersions(statistics), 1 - confidence, is_exact=True)
    return list(zip(low.tolist(), high.tolist(), strict=True))


def ratio_limits(top: Limited, bottom: Limited) -> tuple[Floats, Floats]:
    """Give limits for the ratio of two means from the limits of each (Donner and Zou 2012)."""

    def least(first: Limited, second: Limited) -> Floats:
        (mean, low, _), (other, _, high) = first, second
        low = np.minimum(low, mean)
        product, constant = mean * other, low * (2 * mean - low)
        root = np.sqrt((product**2 - constant * high * (2 * other - high)).clip(min=0))
        return np.where(constant > 0, constant / (product + root), 0)

    with np.errstate(divide="ignore", invalid="ignore"):
        return least(top, bottom), 1 / least(bottom, top)
