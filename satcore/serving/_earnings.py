"""Turns a segment's rewards into earnings, which are rewards times their arms' values."""

import math
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from satcore._core.models.intervals import unit_intervals
from satcore._stats.families import Family, Floats
from satcore.serving._columns import Layout
from satcore.serving._ledger.catalogue import CatalogueVersion

_ROUNDING = 1e-6  # the share of a count or a value that may be left over from rounding


class Values:
    """A catalogue's values, by its arms' ids.

    Attributes:
        level: The mean logarithm of those above 0, which tells how large they are on the whole.
    """

    def __init__(self, catalogue: CatalogueVersion) -> None:
        order = catalogue.records["id"].argsort()
        self._ids, self._values = catalogue.records["id"][order], catalogue.values()[order]
        positive = self._values[self._values > 0]
        self.level = float(np.log(positive).mean()) if len(positive) else 0.0

    def of(self, ids: NDArray[np.uint32]) -> Floats:
        """Give those arms' values, with NaN for an arm that has been removed."""
        places = self._ids.searchsorted(ids).clip(max=len(self._ids) - 1)
        return np.where(self._ids[places] == ids, self._values[places], np.nan)


_KNOWN = WeakKeyDictionary[CatalogueVersion, Values]()


def values_in(catalogue: CatalogueVersion) -> Values:
    """Read a catalogue's values only once, since every sync and every status needs them."""
    if (values := _KNOWN.get(catalogue)) is None:
        values = _KNOWN[catalogue] = Values(catalogue)
    return values


def served_by_arm(layout: Layout, figures: Floats, family: Family) -> Floats:
    """Give each arm's closed decisions, with the sum and the squares of their rewards.

    `figures` end with the row of the totals. An arm's row has its warm starts too, so it counts
    only by the share that was served. The totals lack them, so they then set the rewards' level.
    """
    # A click is its own square.
    columns = layout.places(["count", "sum", "sum" if family.is_rate else "squares"], recent=True)
    rows, (count, total, _) = figures[:-1, columns], figures[-1, columns]
    shown = figures[:-1, layout["shown"]].clip(min=0)
    is_warm = rows[:, 0] > shown * (1 + _ROUNDING)
    if not is_warm.any():
        return rows
    rows[is_warm] *= (shown[is_warm] / rows[is_warm, 0])[:, None]
    views, rewards, _ = rows.sum(axis=0)
    if min(count, views) > 0 and not family.is_rate:  # A ratio of signed sums would mean nothing.
        shift = total / count - rewards / views
        rows[:, 2] += shift * (2 * rows[:, 1] + shift * rows[:, 0])
        rows[:, 1] += shift * rows[:, 0]
    elif min(count, rewards) > 0:
        rows[:, 1:] *= total / count * views / rewards
    return rows


def click_interval(earned: Floats, served: Floats, values: Floats, risk: float) -> Floats:
    """Bound the mean of clicks times values, whose count, sum and squares are in `earned`.

    It treats them as sales of one size, as the family "revenue" does. But the values are known, so
    no size is above the largest that was shown. `served` is from `served_by_arm`. One more click is
    shared among the arms by their traffic, which allows for a dear arm that has had none yet.
    """
    (count, total, squares), views = earned.clip(min=0).tolist(), served[:, 0].clip(min=0)
    if count < 1 or not views.any():
        return np.array([0, np.inf])
    parts = (served[:, 1].clip(min=0) + views / views.sum()) * values
    usual = parts @ values / parts.sum() if parts.any() else 0.0
    largest = values[views > 0].max()
    own = squares / total if total > _ROUNDING * largest else 0.0
    size = max(min(2 * max(usual, own), largest), own, total / count)
    tallies = np.array([[count, min(total / size, count) if size else 0]])
    return np.asarray(unit_intervals(tallies, -math.log(risk))[:, 0] * size)
