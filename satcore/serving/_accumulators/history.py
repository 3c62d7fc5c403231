"""Each segment's mean reward and traffic shares over time, in one row of bounded size.

A sync adds a period to the row only when the segment's closed decisions pass a mark, so the cost
follows the traffic. Once the row is full, old periods are merged before recent ones.
"""

import json
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from satcore._core.serving.stats import StoredStats
from satcore.serving._ledger import rows
from satcore.serving._ledger.catalogue import ALL_ARMS
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.journal import Changes
from satcore.serving._ledger.rows import HISTORY
from satcore.serving._ledger.scheme import Accumulator, Observed
from satcore.serving._settings import Settings
from satcore.serving._switching import give_way

MOST_PERIODS = 32
_MOST_SHARES = 8  # in a period
_MOST_FOLLOWED = 32  # arms, whose traffic so far is kept to tell the next period's
_MARKS = 16  # new periods, while the count doubles
_SHORTEST, _LONGEST = 256, 1 << 17  # a new period, in decisions


class Period(NamedTuple):
    """`end` is about the time of its last decision. `shares` has the busiest arms', by id."""

    end: int
    decisions: float
    sum: float
    shares: dict[int, float]

    def joined(self, later: "Period") -> "Period":
        count, traffic = self.decisions + later.decisions, defaultdict[int, float](float)
        for part in (self, later):
            for arm, share in part.shares.items():
                traffic[arm] += share * part.decisions
        return Period(later.end, count, self.sum + later.sum, _busiest(traffic, count))


@dataclass
class History:
    """A segment's periods, from `start` on.

    Attributes:
        start: About the time of the first period's first decision.
        periods: In order.
        taken_at: When the last was added.
        totals: The count and the sum of all the closed decisions at that time.
        shown: The closed decisions at that time, which decay if there is a half-life: of some arms
            by id, and of all under the id 0.
    """

    start: int
    periods: list[Period]
    taken_at: int
    totals: tuple[float, float]
    shown: dict[int, float]

    @classmethod
    def decode(cls, contents: bytes) -> Self:
        start, periods, taken_at, (count, total), shown = json.loads(contents)
        periods = [Period(end, n, paid, dict(shares)) for end, n, paid, shares in periods]
        return cls(start, periods, taken_at, (count, total), dict(shown))

    def encode(self) -> bytes:
        periods = [(*each[:3], list(each.shares.items())) for each in self.periods]
        fields = self.start, periods, self.taken_at, self.totals, list(self.shown.items())
        return json.dumps(fields, separators=(",", ":")).encode()

    def extend(
        self,
        settings: Settings,
        now: int,
        closed_by: int,
        ids: NDArray[np.uint32],
        figures: NDArray[np.float64],
        least: NDArray[np.float64],
    ) -> None:
        """Add the period since the last, given some rows as they are now, with the totals first.

        `least` is a lower bound on each arm's traffic in the period. It serves for an arm that was
        not followed. The windows that had ended by `closed_by` have closed.
        """
        layout = settings.layout
        count, total = figures[0, layout.places(["count", "sum"])].tolist()
        if count - self.totals[0] < 1:
            return
        kept = 2 ** (min(self.taken_at - now, 0) / layout.half_life) if layout.half_life else 1
        shown, before = figures[:, layout["shown"]], np.zeros(len(ids))
        is_followed = np.isin(ids, np.fromiter(self.shown, np.uint32, len(self.shown)))
        before[is_followed] = [self.shown[arm] for arm in ids[is_followed].tolist()]
        is_followed |= len(self.shown) < _MOST_FOLLOWED
        served = np.where(is_followed, shown - kept * before, least)
        first = np.lexsort((-served, ids != ALL_ARMS))[:_MOST_FOLLOWED]
        traffic = dict(zip(ids[first].tolist(), served[first].tolist(), strict=True))
        whole, added = traffic.pop(ALL_ARMS), (count - self.totals[0], total - self.totals[1])
        end = closed_by - settings.window
        self.periods.append(Period(end, *added, _busiest(traffic, whole)))
        self.taken_at, self.totals = now, (count, total)
        self.shown = dict(zip(ids[first].tolist(), shown[first].tolist(), strict=True))
        if len(self.periods) > MOST_PERIODS:
            self._merge_two()

    def _merge_two(self) -> None:
        """Merge the neighbours that are shortest, allowing more for those that are older."""
        counts = np.array([period.decisions for period in self.periods])
        since = counts[::-1].cumsum()[::-1]
        i = int(((counts[:-1] + counts[1:]) / np.sqrt(since[:-1])).argmin())
        self.periods[i : i + 2] = [self.periods[i].joined(self.periods[i + 1])]

    def up_to(
        self, settings: Settings, stats: StoredStats, now: int, closed_by: int
    ) -> list[Period]:
        """Give the periods, and a last one for the decisions that have closed since."""
        ids = np.union1d(stats.rows()[0], [ALL_ARMS]).astype(np.uint32)
        extended = History(self.start, list(self.periods), self.taken_at, self.totals, self.shown)
        extended.extend(settings, now, closed_by, ids, stats.rows_at(ids, now), np.zeros(len(ids)))
        return extended.periods


def _busiest(traffic: dict[int, float], whole: float) -> dict[int, float]:
    arms = sorted(traffic, key=lambda arm: -traffic[arm])[:_MOST_SHARES]
    return {
        arm: round(min(traffic[arm] / whole, 1), 4) for arm in arms if min(traffic[arm], whole) > 0
    }


def passing_a_mark(
    draft: Draft, changes: Changes, marks: int, shortest: int, longest: int
) -> dict[int, slice]:
    """Find the segments whose closed decisions pass a mark, each with its part of the changes.

    There are that many marks while a count doubles, unless they would be closer together than
    `shortest`, or further apart than `longest`.
    """
    column, found = draft.layout["count"], {}
    for start, end in rows.runs(changes.segments):
        if changes.ids[start] == ALL_ARMS and (added := changes.figures[start, column]) > 0:
            stats = draft.stats(key := int(changes.segments[start]))
            before = 0 if stats is None else stats.total(column)
            spacing = min(max(2 ** (math.frexp(before + added)[1] - 1) / marks, shortest), longest)
            if (before + added) // spacing > before // spacing:
                found[key] = slice(start, end)
    return found


class Histories(Accumulator):
    def add(self, draft: Draft, observed: Observed) -> None:
        """Add a period for each segment whose closed decisions pass a mark in this sync."""
        settings, layout = draft.settings, draft.layout
        changes, closed = observed.changes, observed.closed
        due = passing_a_mark(draft, changes, _MARKS, _SHORTEST, _LONGEST)
        found = rows.get(draft.store, HISTORY, [f"{key:x}" for key in due])
        for (key, own), contents in zip(due.items(), found, strict=True):
            stats = draft.stats(key) or layout.new_stats()
            if contents is None or key in draft.deleted:
                first = int(closed["time"][closed["segment"] == key].min(initial=draft.now))
                history = History(
                    min(first, draft.now - settings.window), [], draft.now, (0, 0), {}
                )
            else:
                history = History.decode(contents)
            give_way()
            others = stats.rows()[0] if len(history.shown) < _MOST_FOLLOWED else list(history.shown)
            ids = np.union1d(changes.ids[own], others).astype(np.uint32)
            added = changes.figures[own].copy()
            layout.decay_to(added, draft.now)
            figures, least = stats.rows_at(ids, draft.now), np.zeros(len(ids))
            places = ids.searchsorted(changes.ids[own])
            figures[places] += added
            least[places] = added[:, layout["shown"]]
            history.extend(
                settings, draft.now, draft.head.closed_by(draft.now), ids, figures, least
            )
            give_way()
            rows.put(draft.store, HISTORY, f"{key:x}", history.encode())
