"""Measures how far rewards fall from their arms' means, so that a status can check the scale.

Each sync adds what its observations add to their arms' sums of squared deviations (Welford's
update). Unlike raw squares, these need no squares of the earlier rewards, lose no digits to a large
mean, and follow the new mean once a change has been detected.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from satcore._stats.families import Floats
from satcore._stats.scale import stated_scale
from satcore.serving._columns import RESIDUALS, Columns
from satcore.serving._ledger.catalogue import ALL_ARMS
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.journal import Changes
from satcore.serving._ledger.rows import grouped
from satcore.serving._ledger.scheme import Accumulator, Observed
from satcore.serving._settings import Settings

_LEAST_COUNT = 1e-9  # Anything less is a rounding error.
_UNIT_SCALE = 0.5  # No rewards in [0, 1] can contradict it.


class RewardResiduals(Accumulator):
    """It adds to the row of a segment's totals, and must run after the change detector."""

    columns = Columns(fading=tuple((name, 1) for name in RESIDUALS))

    def __init__(self, settings: Settings) -> None:
        self._forgets = settings.detects_changes
        self._skips_unit_rewards = stated_scale(settings.options) >= _UNIT_SCALE

    def add(self, draft: Draft, observed: Observed) -> None:
        keys, segments = grouped(observed.closed["segment"])
        wanted = np.array([self._is_wanted(draft, key) for key in keys.tolist()], bool)
        if not wanted.any():
            return
        counts = wanted[segments] & (observed.closed["arm"] != ALL_ARMS)
        if not counts.any():
            return
        closed, seen, layout = observed.closed.compress(counts), observed.seen[counts], draft.layout
        keys, segments = grouped(closed["segment"])
        rewards, weights = closed["reward"], closed["weight"].astype(np.float64)
        if layout.half_life:
            weights *= np.exp2(np.minimum(closed["time"] - draft.now, 0) / layout.half_life)

        # A cell is an arm of a segment. Each segment also has one for its totals, which is first.
        totals = np.arange(len(keys)) << 32
        cells, places = np.unique(
            np.append(totals, segments << 32 | closed["arm"]), return_inverse=True
        )
        firsts, places = np.split(places, [len(keys)])
        count, total, stored = self._earlier(draft, keys, cells, firsts)

        def by_cell(values: Floats) -> Floats:
            return np.asarray(np.bincount(places, values, len(cells)), np.float64)

        later_count = count + by_cell(weights * seen)
        means = _ratio(total + by_cell(weights * rewards), later_count)
        # A slot that is seen less has a lower mean, and its squares count for a whole view.
        squares = weights * (rewards - seen * means[places]) ** 2
        added = by_cell(squares / seen) + count * (_ratio(total, count) - means) ** 2
        # An arm's first observation only sets its mean, so it is no residual.
        sizes = by_cell(np.abs(weights))
        first = sizes / np.bincount(places, minlength=len(cells)).clip(min=1)
        earlier = _ratio(count * sizes, by_cell(np.abs(weights) * seen))
        number = by_cell(weights) - (first - earlier).clip(min=0)
        has_mean = later_count > _LEAST_COUNT
        sums = np.add.reduceat(np.column_stack([number, added]) * has_mean[:, None], firsts)

        largest, retracted = stored[:, 2].copy(), np.zeros(len(keys))
        np.maximum.at(largest, segments, squares * has_mean[places])
        np.maximum.at(retracted, segments, -squares)
        # The largest starts anew if a correction may have taken it back.
        largest[retracted >= largest / 4] = 0
        changes = np.column_stack([np.maximum(sums, -stored[:, :2]), largest - stored[:, 2]])
        rows = layout.rows(len(keys), dict(zip(RESIDUALS, changes.T, strict=True)), draft.now)
        observed.add(Changes(keys, np.full(len(keys), ALL_ARMS, np.uint32), rows))

    def _is_wanted(self, draft: Draft, key: int) -> bool:
        segment = draft.described.get(key) or draft.stats(key)
        return segment is not None and not (segment.unit_rewards and self._skips_unit_rewards)

    def _earlier(
        self,
        draft: Draft,
        keys: NDArray[np.uint64],
        cells: NDArray[np.int64],
        firsts: NDArray[np.intp],
    ) -> tuple[Floats, Floats, Floats]:
        """Give the count and the sum that each cell remembers, and each segment's residuals.

        Where this sync has found a change, the earlier means no longer hold, so those are 0.
        """
        layout, ids = draft.layout, cells.astype(np.uint32)
        figures, holds = np.zeros((len(cells), layout.width)), np.ones(len(cells), bool)
        spans = pairwise([*firsts.tolist(), len(cells)])
        for key, (start, end) in zip(keys.tolist(), spans, strict=True):
            if (stats := draft.stats(key)) is not None:
                figures[start:end] = stats.rows_at(ids[start:end], draft.now)
                holds[start:end] = draft.described.get(key, stats).last_change == stats.last_change
        tallies = figures[:, layout.places(["seen", "sum"], recent=True)]
        if self._forgets:
            tallies -= figures[:, layout.span("forgotten")][:, :2]
        tallies[~holds | (ids == ALL_ARMS) | (tallies[:, 0] <= _LEAST_COUNT)] = 0
        return tallies[:, 0], tallies[:, 1], figures[firsts][:, layout.places(RESIDUALS)]


def _ratio(top: Floats, bottom: Floats) -> Floats:
    """Divide, with 0 where there is next to nothing to divide by."""
    return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > _LEAST_COUNT)
