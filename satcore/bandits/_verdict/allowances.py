"""Allows for users who return, and for a split and a rate that change over time."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from satcore._stats.families import Floats
from satcore.bandits._breakdown import BUCKETS, NO_USER, Cells

_TAIL = 0.001  # at which Student's t is compared with the normal, since proofs lie about there
_UNITS_AN_ARM = 100  # in a period, so that comparing within periods loses at most 0.5% of the data
_FEWEST_VIEWS_AN_ARM, _FEWEST_PERIODS = 10, 30
_SPLIT_RISK = 0.001  # of taking a split that is as planned, or steady, for one that is not
_ROUNDS, _TOLERANCE = 500, 1e-6


class Users(NamedTuple):
    """How much more the figures vary than they would if every view were a user of its own.

    These are design effects (Kish 1965). They come from the spread between buckets of users, which
    is the same as that between users and needs no table of them.

    Attributes:
        of_rewards: The factor on the variance of each arm's mean.
        of_views: The factor on the variance of the arms' shares of the views.
    """

    of_rewards: Floats
    of_views: float

    @classmethod
    def of(cls, cells: Cells | None, size: int) -> Self:
        if cells is None or not (repeats := _have_repeats(cells, size)).any():
            return cls(np.ones(size), 1.0)
        of_rewards = np.where(repeats, _effects_on_rewards(cells, size), 1)
        return cls(of_rewards, _effect_on_views(cells, size))


def _ratio(top: Floats, bottom: Floats, otherwise: float = 0.0) -> Floats:
    ratios = np.full(len(top), otherwise, np.float64)
    np.divide(top, bottom, out=ratios, where=bottom > 0)
    return ratios


def _by_group(cells: Cells, figures: Floats) -> Floats:
    """Give each cell the sum of its group's figures."""
    groups = cells.groups - NO_USER
    return np.bincount(groups, figures).astype(np.float64)[groups]


def _have_repeats(cells: Cells, size: int) -> NDArray[np.bool_]:
    """Tell for each arm whether its views share buckets more often than distinct users would.

    Where they do not, an estimate of the effect would only add noise, and so cost some proofs.
    """
    known = cells.counts * (cells.groups != NO_USER)
    views = cells.by_arm(known, size)
    others_of_a_user = _ratio(cells.by_arm(known**2, size), views) - 1 - (views - 1) / BUCKETS
    return np.asarray(others_of_a_user > 3 * np.sqrt(2 / BUCKETS))


def _effects_on_rewards(cells: Cells, size: int) -> Floats:
    from scipy.special import ndtri, stdtrit

    is_known, counts = cells.groups != NO_USER, cells.by_arm(cells.counts, size)
    means = _ratio(cells.by_arm(cells.sums, size), counts)[cells.arms]
    of_views = (cells.squares - means * (2 * cells.sums - means * cells.counts)).clip(min=0)
    of_buckets = np.where(is_known, (cells.sums - means * cells.counts) ** 2, of_views)
    plain, clustered = cells.by_arm(of_views, size), cells.by_arm(of_buckets, size)
    # If a bucket's views were all alike, the effect would be the size of a view's bucket.
    most = _ratio(cells.by_arm(cells.counts ** (1 + is_known), size), counts, 1).clip(min=1)
    # A spread that rests on few users is uncertain, and is widened as Student's t is.
    freedom = (counts / most - 1).clip(min=0.5)
    own = _ratio(clustered * (1 + 1 / freedom), plain)
    # An arm that by luck has none of the keenest users looks too steady, so it borrows from all.
    pooled = clustered.sum() / plain.sum() if plain.any() else np.inf
    widened = np.maximum(own, pooled).clip(min=1) * (stdtrit(freedom, _TAIL) / ndtri(_TAIL)) ** 2
    return np.asarray(np.minimum(widened, np.maximum(most, _ratio(clustered, plain))))


def _effect_on_views(cells: Cells, size: int) -> float:
    """Give Pearson's statistic of the arms against the buckets, over its degrees of freedom."""
    is_known = (cells.groups != NO_USER) & (cells.counts > 0)
    known = cells._replace(counts=cells.counts * is_known)
    views, counts = known.counts.sum(), known.by_arm(known.counts, size)
    if (arms := np.count_nonzero(counts)) < 2:
        return 1.0
    buckets = np.bincount(known.groups[is_known], known.counts[is_known])
    spread = _ratio(known.counts**2, counts[known.arms]).sum() - (buckets**2).sum() / views
    freedom = (arms - 1) * max(1 - (buckets**2).sum() / views**2, 0.5)
    return max(float(spread / freedom), 1.0)


def in_blocks(periods: Cells, size: int, users: Users) -> Cells:
    """Join neighbouring periods that are too short to hold many users of each arm."""
    if not periods.is_ordered:
        return periods
    views = np.bincount(periods.groups, periods.counts)
    wanted = min(_UNITS_AN_ARM * size * users.of_views, views.sum() / _FEWEST_PERIODS)
    blocks = (views.cumsum() - views) // max(wanted, _FEWEST_VIEWS_AN_ARM * size)
    return periods.regrouped(np.unique(blocks, return_inverse=True)[1][periods.groups])


def split_has_changed(periods: Cells, size: int, users: Users) -> bool:
    """Tell whether the arms' shares differ between the periods by more than chance."""
    counts = periods.by_arm(periods.counts, size)
    expected = _by_group(periods, periods.counts) * counts[periods.arms]
    statistic = counts.sum() * (_ratio(periods.counts**2, expected).sum() - 1)
    groups = np.count_nonzero(np.bincount(periods.groups, periods.counts))
    freedom = max(int(groups) - 1, 0) * (int(np.count_nonzero(counts)) - 1)
    return _is_beyond_chance(statistic / users.of_views, freedom)


def split_fits(counts: Floats, shares: Floats, users: Users) -> bool:
    """Tell whether chance could give these counts from those shares of the traffic."""
    expected = shares * counts.sum()
    statistic = _ratio((counts - expected) ** 2, expected).sum()
    return not _is_beyond_chance(statistic / users.of_views, len(counts) - 1)


def _is_beyond_chance(statistic: float, freedom: int) -> bool:
    from scipy.special import chdtrc

    return freedom > 0 and bool(chdtrc(freedom, statistic) < _SPLIT_RISK)


def exposures(periods: Cells, size: int) -> Floats:
    """Give each arm's views, each counted at the level that all the rates had in its period.

    A mean reward is taken to be the arm's own times the period's level. The two are fitted in turn
    (Deming and Stephan 1940).
    """
    gains = periods.sums.clip(min=0)
    by_arm, by_period = periods.by_arm(gains, size), _by_group(periods, gains)
    fitted = counts = periods.by_arm(periods.counts, size)
    for _ in range(_ROUNDS if gains.any() else 0):
        expected = _by_group(periods, periods.counts * _ratio(by_arm, fitted)[periods.arms])
        levels = _ratio(by_period, expected, 1)
        before, fitted = fitted, periods.by_arm(periods.counts * levels, size)
        fitted *= counts.sum() / fitted.sum()
        if np.allclose(before, fitted, rtol=_TOLERANCE):
            break
    return np.where(fitted > 0, fitted, counts)


def overlaps(periods: Cells, size: int) -> Floats:
    """Give the share of each arm's views that tells it from the others: 1 under a steady split."""
    counts = periods.by_arm(periods.counts, size)
    beside = periods.counts * (1 - _ratio(periods.counts, _by_group(periods, periods.counts)))
    return _ratio(periods.by_arm(beside, size), counts * (1 - counts / counts.sum())).clip(max=1)
