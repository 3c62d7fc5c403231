"""Reads a deployment without serving it."""

from contextlib import closing
from dataclasses import dataclass, field

from satcore import _checks as check
from satcore._core.serving.core import segment_name
from satcore.bandits._totals import Totals
from satcore.serving._ledger.ledger import read_only
from satcore.serving._ledger.replica import Replica
from satcore.serving._reports import SegmentStatus
from satcore.serving._statistics import DenseStats, segment_names
from satcore.serving._stores import store_at


@dataclass(frozen=True, eq=False)
class Deployment:
    """A deployment as its last sync left it. `read` makes one, and it never changes.

    Attributes:
        name: The deployment's name.
        arms: Its catalogue.
        segments: The names of its segments, sorted.
    """

    name: str
    arms: tuple[int | str, ...] = field(repr=False)
    segments: tuple[str, ...] = field(repr=False)
    _replica: Replica = field(repr=False)
    _time: int = field(repr=False)

    def status(self, segment: str = "", confidence: float = 0.95) -> SegmentStatus[int | str]:
        """Report what the workers have learned of a segment, under the rule last served."""
        return self._status(segment_name(segment), check.confidence(confidence))

    def totals(self, segment: str = "") -> Totals[int | str]:
        """Give a segment's closed decisions and warm starts, without decay."""
        return DenseStats(self._replica, segment_name(segment)).totals(self.arms)

    def _status(self, segment: str | int, confidence: float) -> SegmentStatus[int | str]:
        stats = DenseStats(self._replica, segment)
        return stats.status(self.arms, self._replica.settings, self._time, confidence)


def read(store: str, *, name: str = "default") -> Deployment:
    """Read a deployment from a store, for a dashboard or an analysis. It never writes.

    It needs neither the policy nor the secret. If the store has no deployment of that name, it
    raises `ValueError`; for other faults, `StoreError` or `StateError`, as a sync would.
    """
    if store is None:
        raise TypeError("store must be a URL: a Recommender without one has nothing to read")
    name = check.text("name", name)
    with closing(store_at(store, name)) as opened:
        found = read_only(opened)
    if found is None:
        raise ValueError(f"{opened} holds no deployment named {name!r}")
    replica, time = found
    return Deployment(name, replica.catalogue.arms, segment_names(replica), replica, time)
