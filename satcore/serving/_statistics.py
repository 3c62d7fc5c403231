"""Turns a segment's stored figures into the totals and the status that users read."""

import math
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from satcore._core.serving.plan import TestPlan
from satcore._core.serving.stats import StoredStats
from satcore._core.serving.tickets import key_of
from satcore._core.statistics import Statistics
from satcore._state import Body
from satcore._stats.families import Floats
from satcore.bandits._status import ArmT_co, Change, assess, intervals, level_of
from satcore.bandits._thresholds import RelativeThreshold
from satcore.bandits._totals import Totals
from satcore.serving._accumulators.changes import RecentBatches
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
    def of_test(cls, replica: Replica, stats: StoredStats | None, plan: TestPlan) -> Self:
        ids = np.arange(1, len(plan.arms) + 1, dtype=np.uint32)
        found = cls(replica, stats, None, plan.arms, ids)
        found._shown = np.array(plan.current) if plan.removed else None
        found._forgets = False  # A test's status has its raw counts.
        return found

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
        self._family, self._forgets = replica.settings.family, True
        self._last_change, self._arm_ids = None if stats is None else stats.last_change, arm_ids
        self._shown: NDArray[np.intp] | None = None  # the arms that are served, unless all are
        wanted = np.append(arm_ids, np.uint32(ALL_ARMS))
        self._figures = np.zeros((len(wanted), self._layout.width))
        if stats is not None and stats.size:
            ids, figures = stats.rows()
            places = ids.searchsorted(wanted).clip(max=len(ids) - 1)
            found = ids[places] == wanted
            self._figures[found] = figures[places[found]]

    def _statistics(self, figures: Floats, count: str, *, recent: bool) -> Statistics:
        """Read the family's columns, with the column of that name for the count."""
        columns = self._layout.places([count, *self._family.columns[1:]], recent=recent)
        return self._family.statistics(figures[:, columns], self._unit_rewards)

    def _spread(self, figures: Floats) -> float:
        """Give the standard deviation of all the rewards, for a policy that states no scale."""
        columns = self._layout.places(["count", "sum", "squares"], recent=True)
        count, total, squares = figures[:, columns].sum(axis=0).tolist()
        variance = (squares - total * total / count) / (count - 1) if count >= 2 else squares
        return math.sqrt(variance) if variance > 0 else 1.0

    def totals(self, arms: tuple[ArmT_co, ...]) -> Totals[ArmT_co]:
        found = self._statistics(self._figures[:-1], "count", recent=False)
        amounts = () if found.amounts is None else found.amounts.T.copy()
        return Totals(arms, *found.tallies.T.copy(), *amounts)

    def status(
        self, arms: tuple[ArmT_co, ...], settings: Settings, now: int, confidence: float
    ) -> SegmentStatus[ArmT_co]:
        layout, figures = self._layout, self._figures.copy()
        layout.decay_to(figures, now)
        by_arm, totals, batches = figures[:-1], figures[-1], RecentBatches()
        if settings.detects_changes:
            batches, width = RecentBatches.of(layout, totals), len(self._family.columns)
            if self._forgets:
                learned = layout.places(settings.learned_columns[:width], recent=True)
                by_arm[:, learned] -= by_arm[:, layout.span("forgotten")][:, :width]
        options = settings.options_of(self._name, self._threshold)
        statistics = self._statistics(by_arm, "seen", recent=True)
        served = self._statistics(totals[None], "count", recent=True)
        if settings.model is not None and not settings.family.is_rate:
            options = {**options, "scale": self._spread(by_arm)}
        rule = options.get("threshold")
        shares = by_arm[:, layout["shown"]] + by_arm[:, layout["open"]]
        shares /= shares.sum() or 1
        shares.flags.writeable = False
        count, mean, interval = _mean_of(served, options, confidence)
        recent = _mean_of(self._recent(batches), options, confidence)
        change = self._change(arms) if settings.detects_changes else None
        found = replace(assess(arms, statistics, options, confidence), last_change=change)
        if self._shown is not None:
            own = self._statistics(by_arm[self._shown], "seen", recent=True)
            shown = assess(tuple(arms[i] for i in self._shown), own, options, confidence)
            found = replace(found, leader=shown.leader, state=shown.state)
        return SegmentStatus(
            **vars(found),
            threshold=level_of(rule, arms, statistics, settings.reward.lower_is_better)
            if isinstance(rule, RelativeThreshold)
            else rule,
            shares=shares,
            open_decisions=round(totals[layout["open"]]),
            served_count=count,
            served_mean=mean,
            served_interval=interval,
            threshold_rule=rule,
            recent_count=recent[0],
            recent_mean=recent[1],
            recent_interval=recent[2],
            served_weight=self._served_weight(totals[layout["recent_seen"]], count, batches),
        )

    @staticmethod
    def _served_weight(seen: float, count: float, batches: RecentBatches) -> float:
        """Give the mean weight of the recent decisions' slots, if known, or else of all."""
        recent = batches.newest_count + batches.earlier_count
        unseen = batches.newest_unseen + batches.earlier_unseen
        if unseen and recent > 0:
            return float(1 - unseen / recent)
        return float(seen / count) if count > 0 else 1.0

    def _recent(self, batches: RecentBatches) -> Statistics:
        """Add up the two batches. They keep no count of sales, which no interval needs."""
        sums = {
            "count": batches.newest_count + batches.earlier_count,
            "sum": batches.newest_sum + batches.earlier_sum,
            "nonzero": 1.0,
            "squares": batches.newest_squares + batches.earlier_squares,
        }
        row = np.array([[sums[name] for name in self._family.columns]], float)
        return self._family.statistics(row, self._unit_rewards)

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
