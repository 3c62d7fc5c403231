"""Turns a segment's stored figures into the totals and the status that users read."""

import numpy as np
from numpy.typing import NDArray

from satcore._core.serving.stats import OPEN_COLUMN
from satcore._core.serving.tickets import key_of
from satcore._core.statistics import Statistics
from satcore.bandits._status import ArmT_co, assess, intervals
from satcore.bandits._totals import Totals
from satcore.serving._ledger.catalogue import ALL_ARMS
from satcore.serving._ledger.replica import Replica
from satcore.serving._reports import SegmentStatus
from satcore.serving._settings import Settings


class DenseStats:
    """A copy of one segment's figures, with a row for each arm and a last one for all decisions."""

    def __init__(self, replica: Replica, segment: str | int) -> None:
        """`segment` is a name, or the key of a segment that has none."""
        stats = replica.segments.get(key_of(segment) if isinstance(segment, str) else segment)
        self.arms, self._layout = replica.catalogue.arms, replica.layout
        self._name = segment if isinstance(segment, str) else None
        self._threshold = None if stats is None else stats.threshold
        self._unit_rewards = stats is None or stats.unit_rewards
        wanted = np.append(replica.catalogue.records["id"], np.uint32(ALL_ARMS))
        self._figures = np.zeros((len(wanted), self._layout.width))
        if stats is not None and stats.size:
            ids, figures = stats.rows()
            places = ids.searchsorted(wanted).clip(max=len(ids) - 1)
            found = ids[places] == wanted
            self._figures[found] = figures[places[found]]

    def _tallies(self, figures: NDArray[np.float64], column: int) -> NDArray[np.float64]:
        """The counts and sums from a column on. Rounding may have pushed them out of range."""
        counts, sums = np.maximum(figures[:, column], 0), figures[:, column + 1]
        return np.column_stack([counts, np.clip(sums, 0, counts) if self._unit_rewards else sums])

    def totals(self, arms: tuple[ArmT_co, ...]) -> Totals[ArmT_co]:
        counts, sums = self._tallies(self._figures[:-1], 1).T.copy()
        return Totals(arms, counts, sums)

    def status(
        self, arms: tuple[ArmT_co, ...], settings: Settings, now: int, confidence: float
    ) -> SegmentStatus[ArmT_co]:
        layout, figures = self._layout, self._figures.copy()
        if layout.half_life:
            ages = np.maximum(now - figures[:, layout.time], 0)
            figures[:, layout.shown : layout.time] *= np.exp2(-ages / layout.half_life)[:, None]
        tallies = self._tallies(figures, layout.recent)
        options = settings.options_of(self._name, self._threshold)
        statistics = Statistics(tallies[:-1], 0, self._unit_rewards, {})
        shares = figures[:-1, layout.shown] + figures[:-1, OPEN_COLUMN]
        shares /= shares.sum() or 1
        shares.flags.writeable = False
        count, total = tallies[-1].tolist()
        lower, upper = intervals(tallies[-1:], self._unit_rewards, options, 1 - confidence)
        return SegmentStatus(
            **vars(assess(arms, statistics, options, confidence)),
            threshold=options.get("threshold"),
            shares=shares,
            open_decisions=round(figures[-1, OPEN_COLUMN]),
            served_count=count,
            served_mean=total / count if count else np.nan,
            served_interval=(float(lower[0]), float(upper[0])),
        )


def segment_names(replica: Replica) -> tuple[str, ...]:
    names = (stats.name for stats in replica.segments.values())
    return tuple(sorted(name for name in names if name is not None))
