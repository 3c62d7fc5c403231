"""Counts a deployment's segments by state, at each sync, so that a scrape need not visit them."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from satcore._core.serving.stats import StoredStats
from satcore._core.serving.tickets import key_of
from satcore.serving._attention import misses_threshold, promises_of
from satcore.serving._ledger.replica import Replica
from satcore.serving._reports import SegmentStatus
from satcore.serving._settings import Settings
from satcore.serving._statistics import DenseStats, Listing

_ARMS_IN_SYNC = 50_000  # that one sync judges, beyond its first segment
_ARMS_FOR_A_SEGMENT = 200  # what judging one costs by itself


class Entry(NamedTuple):
    """What one segment adds to the counts."""

    state: str
    is_below_threshold: bool
    is_at_risk: bool


class Counts(NamedTuple):
    """The whole deployment's figures.

    Attributes:
        states: The number of segments in each state.
        below_threshold: The number whose mean served is clearly below their threshold.
        at_risk: The number with a promise or a limit that is not kept.
        statuses: Those of the segments that have metrics of their own, by name. They leave out
            most of the arms that have never been shown.
    """

    states: Mapping[str, int] = {}
    below_threshold: int = 0
    at_risk: int = 0
    statuses: Mapping[str, SegmentStatus[int | str]] = {}


class Census:
    """One thread at a time may update it. Any may read `counts`, which is replaced as a whole."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self.counts = settings, Counts()
        self.named: frozenset[str] = frozenset()
        self._entries: dict[int, Entry] = {}
        self._waiting: dict[int, None] = {}  # the keys of the segments to judge, oldest first
        self._source: tuple[object, object] = None, None
        self._listing: Listing | None = None

    def update(self, replica: Replica, changed: set[int], now: int) -> None:
        """Judge the segments that have changed. If there are many, the rest wait for later syncs.

        The first call judges them all, so that the counts are whole from the start.
        """
        budget = _ARMS_IN_SYNC if self._entries else float("inf")
        if self._source[0] is not replica or self._source[1] is not replica.catalogue:
            changed, self._listing = {*replica.segments, *self._entries}, None
        self._waiting.update(dict.fromkeys(changed))
        states, statuses = Counter(self.counts.states), dict(self.counts.statuses)
        below, at_risk = self.counts.below_threshold, self.counts.at_risk
        judged: dict[int, Entry | None] = {}
        for key in self._waiting:
            if budget <= 0:
                break
            stats, old = replica.segments.get(key), self._entries.get(key)
            judged[key] = None
            if old is not None:
                states[old.state], below = states[old.state] - 1, below - old.is_below_threshold
                at_risk -= old.is_at_risk
            if stats is None or stats.name is None:
                continue
            entry, status = self._judge(replica, stats, now)
            judged[key] = entry
            budget -= len(status.arms) + _ARMS_FOR_A_SEGMENT
            states[entry.state], below = states[entry.state] + 1, below + entry.is_below_threshold
            at_risk += entry.is_at_risk
            if stats.name in self.named:
                statuses[stats.name] = status
        statuses = {
            name: each for name, each in statuses.items() if key_of(name) in replica.segments
        }
        self.counts = Counts(states, below, at_risk, statuses)
        self._source = replica, replica.catalogue
        for key, found in judged.items():
            del self._waiting[key]
            self._entries.pop(key, None)
            if found is not None:
                self._entries[key] = found

    def _judge(
        self, replica: Replica, stats: StoredStats, now: int
    ) -> tuple[Entry, SegmentStatus[int | str]]:
        self._listing = self._listing or Listing.of_catalogue(replica.catalogue)
        dense = DenseStats.excerpt(replica, stats, self._listing, self._settings, 1)
        status = dense.status(dense.arms, self._settings, now, 0.95)
        has_ended = stats.test is not None and stats.test.shipped is not None
        state = "finished" if has_ended else status.state or "baseline"
        misses = misses_threshold(status, self._settings.reward.lower_is_better)
        is_at_risk = bool(promises_of(status) - {"kept"})
        return Entry(state, misses and not has_ended, is_at_risk and not has_ended), status
