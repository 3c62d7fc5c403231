"""Reads a deployment without serving it."""

import time
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property

from satcore import _checks as check
from satcore._core.serving.plan import TestPlan
from satcore._core.serving.stats import StoredStats
from satcore._core.serving.tickets import key_of
from satcore._core.serving.worker import segment_name
from satcore._text import first_few
from satcore.bandits._totals import Totals
from satcore.bandits._verdict.record import Verdict
from satcore.contextual._features import Features
from satcore.serving._accumulators.experiment_stats import TestStats
from satcore.serving._accumulators.slots import weights_of
from satcore.serving._kinds import scheme_of
from satcore.serving._ledger.reading import read_only
from satcore.serving._ledger.replica import Replica
from satcore.serving._reports import SegmentStatus
from satcore.serving._statistics import DenseStats, Listing, segment_names
from satcore.serving._stores import store_at
from satcore.serving._stores.protocol import Store


@dataclass(frozen=True, eq=False)
class Deployment:
    """A deployment as it was when `read` made this. It never changes.

    Attributes:
        name: The deployment's name.
        arms: Its catalogue. For `Experiments` this is empty, as each test has its own arms.
        segments: The names of its segments, or the ids of its tests, sorted.
    """

    name: str
    arms: tuple[int | str, ...] = field(repr=False)
    segments: tuple[str, ...] = field(repr=False)
    _replica: Replica = field(repr=False)
    _time: int = field(repr=False)

    @property
    def features(self) -> Features | None:
        """A contextual deployment's features, including any added later; otherwise None."""
        return self._replica.catalogue.features

    @property
    def position_weights(self) -> tuple[float, ...] | None:
        """The slots' weights, as given or as learned so far, or None without any."""
        weights = weights_of(self._replica.settings.position_weights, self._replica.slot_rewards)
        return None if weights is None else tuple(weights.tolist())

    def status(self, segment: str = "", confidence: float = 0.95) -> SegmentStatus[int | str]:
        """Report what the workers have learned of a segment, under the rule last served."""
        name, level = segment_name(segment), check.confidence(confidence)
        return self._status(self._stats(name), level)

    def totals(self, segment: str = "") -> Totals[int | str]:
        """Give a segment's closed decisions and warm starts, without decay."""
        stats = self._stats(segment_name(segment))
        return stats.totals(stats.arms)

    def verdict(
        self, id: str, slack: float | None = None, confidence: float = 0.95
    ) -> Verdict[str]:
        """Judge a test, as `Experiments.verdict` does."""
        stats, plan = self._test(segment_name(id))
        figures = TestStats(self._replica.settings, self._replica.layout, plan, stats)
        return figures.verdict(self._time, slack, confidence)

    def _status(self, stats: DenseStats, confidence: float = 0.95) -> SegmentStatus[int | str]:
        return stats.status(stats.arms, self._replica.settings, self._time, confidence)

    @cached_property
    def _listing(self) -> Listing:
        return Listing.of_catalogue(self._replica.catalogue)

    def _excerpt(self, key: int, spare: int) -> DenseStats:
        replica, stats = self._replica, self._replica.segments[key]
        return DenseStats.excerpt(replica, stats, self._listing, replica.settings, spare)

    def _stats(self, segment: str) -> DenseStats:
        if self._replica.settings.kind != "tests":
            return DenseStats.of_segment(self._replica, segment)
        stats, plan = self._test(segment)
        return DenseStats.of_test(self._replica, stats, plan)

    def _test(self, id: str) -> tuple[StoredStats, TestPlan]:
        stats = self._replica.segments.get(key_of(id))
        if stats is None or stats.test is None:
            raise KeyError(f"the deployment {self.name!r} has no test {id!r}")
        return stats, stats.test


def read(store: str, *, name: str = "default") -> Deployment:
    """Read a deployment from a store, for a dashboard or an analysis. It never writes.

    It needs neither the policy nor the secret. Every decision that is due to close counts, even
    if no worker is left to sync. If the store has no deployment of that name, it raises
    `ValueError`; for other faults, `StoreError` or `StateError`, as a sync would.
    """
    if store is None:
        raise TypeError("store must be a URL: a Recommender without one has nothing to read")
    name = check.text("name", name)
    with closing(store_at(store, name)) as opened:
        return read_from(opened, name)


def unknown_name(store: Store, name: str) -> ValueError:
    """Make the error for a deployment that a store lacks, which lists those that it has."""
    names = sorted(store.deployments())
    others = first_few(names)
    return ValueError(
        f"{store} holds no deployment named {name!r}" + f", only {others}" * bool(names)
    )


def read_from(store: Store, name: str) -> Deployment:
    if (found := read_only(store, time.time_ns() // 1000, scheme_of)) is None:
        raise unknown_name(store, name)
    replica, changed_at = found
    arms = () if replica.settings.kind == "tests" else replica.catalogue.arms
    return Deployment(name, arms, segment_names(replica), replica, changed_at)
