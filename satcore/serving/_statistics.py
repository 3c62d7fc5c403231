"""Turns a segment's stored figures into the totals and the status that users read."""

import math
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from satcore._core.serving.stats import OPEN_COLUMN, StoredStats
from satcore._core.serving.tickets import key_of
from satcore._core.statistics import Statistics
from satcore._state import Body
from satcore.bandits._status import ArmT_co, Change, assess, intervals, level_of
from satcore.bandits._thresholds import RelativeThreshold
from satcore.bandits._totals import Totals
from satcore.serving._ledger.accumulate import decay_to
from satcore.serving._ledger.catalogue import ALL_ARMS
from satcore.serving._ledger.replica import Replica
from satcore.serving._reports import SegmentStatus
from satcore.serving._settings import Settings


class DenseStats:
    """A copy of one segment's figures, with a row for each arm and a last one for all decisions."""

    @classmethod
    def of_segment(cls, replica: Replica, segment: str | int) -> Self:
        """`segment` is a name, or the key of a segment that has none."""
        stats = replica.segments.get(key_of(segment) if isinstance(segment, str) else segment)
        name, catalogue = segment if isinstance(segment, str) else None, replica.catalogue
        found = cls(replica, stats, name, catalogue.arms, catalogue.records["id"])
        if len(catalogue.lists.brought) and not (hidden := catalogue.rolled_back()).all():
            found._shown = np.flatnonzero(~hidden) if hidden.any() else None
        return found

    @classmethod
    def of_test(cls, replica: Replica, stats: StoredStats | None, arms: tuple[str, ...]) -> Self:
        return cls(replica, stats, None, arms, np.arange(1, len(arms) + 1, dtype=np.uint32))

    def __init__(
        self,
        replica: Replica,
        stats: StoredStats | None,
        name: str | None,
        arms: tuple[int | str, ...],
        arm_ids: NDArray[np.uint32],
    ) -> None:
        self.arms, self._layout, self._name = arms, replica.layout, name
        self._threshold = None if stats is None else stats.threshold
        self._unit_rewards = stats is None or stats.unit_rewards
        self._is_revenue = replica.settings.family == "revenue"
        self._names = list(replica.settings.figures)
        self._last_change, self._arm_ids = None if stats is None else stats.last_change, arm_ids
        self._shown: NDArray[np.intp] | None = None  # the arms that are served, unless all are
        wanted = np.append(arm_ids, np.uint32(ALL_ARMS))
        self._figures = np.zeros((len(wanted), self._layout.width))
        if stats is not None and stats.size:
            ids, figures = stats.rows()
            places = ids.searchsorted(wanted).clip(max=len(ids) - 1)
            found = ids[places] == wanted
            self._figures[found] = figures[places[found]]

    def _statistics(self, figures: NDArray[np.float64], column: int, *, raw: bool) -> Statistics:
        """Read the figures from a column on. Rounding may have pushed them out of range.

        Unless `raw`, a decision counts only as far as its slot is seen.
        """
        counts = np.maximum(figures[:, column + (self._names.index("count") if raw else 0)], 0)
        sums, amounts = figures[:, column + 1], None
        if self._is_revenue:
            amounts = figures[:, column + 2 : column + 4].clip(min=0)
            sums = sums.clip(min=0) * (amounts[:, 0] > 0)
            amounts[sums == 0] = 0
        elif self._unit_rewards:
            sums = np.clip(sums, 0, counts)
        return Statistics(np.column_stack([counts, sums]), 0, self._unit_rewards, {}, None, amounts)

    def _spread(self, figures: NDArray[np.float64]) -> float:
        """Give the standard deviation of all the rewards, for a policy that states no scale."""
        count, total, squares = (
            float(figures[:, self._names.index(name)].sum()) for name in ("count", "sum", "squares")
        )
        variance = (squares - total * total / count) / (count - 1) if count >= 2 else squares
        return math.sqrt(variance) if variance > 0 else 1.0

    def totals(self, arms: tuple[ArmT_co, ...]) -> Totals[ArmT_co]:
        found = self._statistics(self._figures[:-1], 1, raw=True)
        amounts = () if found.amounts is None else found.amounts.T.copy()
        return Totals(arms, *found.tallies.T.copy(), *amounts)

    def status(
        self, arms: tuple[ArmT_co, ...], settings: Settings, now: int, confidence: float
    ) -> SegmentStatus[ArmT_co]:
        layout, figures = self._layout, self._figures.copy()
        decay_to(layout, figures, now)
        watched = np.zeros((len(figures), 8))
        if settings.detects_changes and layout.watch:
            watched, width = figures[:, layout.watch :], 4 if self._is_revenue else 2
            if not settings.experiments:  # whose status has raw counts
                figures[:-1, layout.recent : layout.recent + width] -= watched[:-1, :width]
        options = settings.options_of(self._name, self._threshold)
        statistics = self._statistics(figures[:-1], layout.recent, raw=False)
        served = self._statistics(figures[-1:], layout.recent, raw=True)
        if settings.model is not None and settings.family == "gaussian":
            options = {**options, "scale": self._spread(figures[:-1, layout.recent :])}
        rule = options.get("threshold")
        shares = figures[:-1, layout.shown] + figures[:-1, OPEN_COLUMN]
        shares /= shares.sum() or 1
        shares.flags.writeable = False
        count, mean, interval = _mean_of(served, options, confidence)
        recent = _mean_of(self._recent(watched[-1]), options, confidence)
        change = self._change(arms) if settings.detects_changes else None
        found = replace(assess(arms, statistics, options, confidence), last_change=change)
        if self._shown is not None:
            own = self._statistics(figures[self._shown], layout.recent, raw=False)
            shown = assess(tuple(arms[i] for i in self._shown), own, options, confidence)
            found = replace(found, leader=shown.leader, state=shown.state)
        return SegmentStatus(
            **vars(found),
            threshold=level_of(rule, arms, statistics)
            if isinstance(rule, RelativeThreshold)
            else rule,
            shares=shares,
            open_decisions=round(figures[-1, OPEN_COLUMN]),
            served_count=count,
            served_mean=mean,
            served_interval=interval,
            threshold_rule=rule,
            recent_count=recent[0],
            recent_mean=recent[1],
            recent_interval=recent[2],
            served_weight=self._served_weight(figures[-1, layout.recent], count, watched[-1]),
        )

    @staticmethod
    def _served_weight(seen: float, count: float, watched: NDArray[np.float64]) -> float:
        """Give the mean weight of the recent decisions' slots, if known, or else of all."""
        recent, unseen = watched[0] + watched[3], watched[6] + watched[7]
        if unseen and recent > 0:
            return float(1 - unseen / recent)
        return float(seen / count) if count > 0 else 1.0

    def _recent(self, watched: NDArray[np.float64]) -> Statistics:
        """Add up the two batches in the watch columns of the totals."""
        count, total, squares = (watched[:3] + watched[3:6]).tolist()
        count, amounts = max(count, 0), None
        if self._is_revenue:
            total, amounts = max(total, 0), np.array([[0, max(squares, 0)]])
        elif self._unit_rewards:
            total = min(max(total, 0), count)
        return Statistics(
            np.array([[count, total]], float), 0, self._unit_rewards, {}, None, amounts
        )

    def _change(self, arms: tuple[ArmT_co, ...]) -> Change[ArmT_co] | None:
        if (last := self._last_change) is None:
            return None
        arm = next((arms[i] for i in np.flatnonzero(self._arm_ids == last.arm)), None)
        return Change(arm, last.at / 1e6, last.before, last.after, int(last.number))


def _mean_of(
    served: Statistics, options: Body, confidence: float
) -> tuple[float, float, tuple[float, float]]:
    """Give the count, the mean and its interval, of statistics with one row."""
    count, total = served.tallies[0].tolist()
    lower, upper = intervals(served, options, 1 - confidence)
    return count, total / count if count else np.nan, (float(lower[0]), float(upper[0]))


def segment_names(replica: Replica) -> tuple[str, ...]:
    names = (stats.name for stats in replica.segments.values())
    return tuple(sorted(name for name in names if name is not None))
