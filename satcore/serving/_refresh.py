"""After a sync, brings the segments that requests draw from up to date with the replica."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from satcore._core.serving.arms import ArmIndex
from satcore._core.serving.core import RecommenderCore
from satcore._core.serving.queue import WorkQueue
from satcore._core.serving.segment import Segment
from satcore._core.serving.tickets import key_of
from satcore.serving._columns import Columns, Layout
from satcore.serving._labels import Labels
from satcore.serving._ledger.catalogue import CatalogueVersion
from satcore.serving._ledger.edits import Edit, TrainedStart
from satcore.serving._ledger.replica import Replica
from satcore.serving._ledger.rows import runs
from satcore.serving._rules import LiveRules
from satcore.serving._settings import Settings
from satcore.serving._syncer import Syncer, logger

_DECAY_IGNORED = 0.01  # the half-lives after which a segment is rebuilt for its decay alone
_ROWS_FOR_DECAY = 50_000  # that one sync rebuilds in segments that have not changed


class Refresher:
    def __init__(
        self, core: RecommenderCore, settings: Settings, rules: LiveRules, labels: Labels
    ) -> None:
        self._core, self._settings, self._rules, self._labels = core, settings, rules, labels
        self._source: tuple[Replica, CatalogueVersion, ArmIndex] | None = None
        self._by_age: OrderedDict[int, int] = OrderedDict()  # when each was built, if they decay

    def start_from(self, start: TrainedStart, arms: ArmIndex) -> None:
        """Serve what the policy has learned until the first sync, in case the store is away."""
        layout = Layout([Columns((*self._settings.learned_columns, "count"))], None)
        stats, tried = layout.new_stats(), np.flatnonzero(start.figures["count"])
        stats.add((tried + 1).astype(np.uint32), start.rows(layout, 0)[tried])
        stats.unit_rewards = start.unit_rewards
        rule = self._rules.at(self._settings.threshold_of(start.segment, None))
        segment = Segment(key_of(start.segment), rule, arms, stats, 0, None)
        self._core.put_segment(start.segment, segment)

    def refresh(self, syncer: Syncer, replica: Replica, edits: Sequence[Edit]) -> None:
        """Update the segments that have changed; or all, after a new replica or catalogue."""
        now = syncer.time
        source, self._source = self._source, None  # so an interrupted call is redone in full
        keys, retired = replica.touched, replica.retired
        replica.touched, replica.retired = set(), set()
        if source is not None and source[0] is replica and source[1] is replica.catalogue:
            arms = source[2]
        else:
            arms = self._labels.index(replica.catalogue, replica.catalogue.revision)
            keys, retired = set(replica.segments), set(self._core.set_arms(arms))
            self._by_age.clear()
            for control in self._settings.controls(()) - {None, *replica.catalogue.arms}:
                logger.warning(
                    "the control %r is not in the catalogue, so no arm can beat it", control
                )
        for name in retired:
            stats = replica.segments.get(key := key_of(name))
            if stats is None or stats.name is None:
                self._core.put_segment(name, None)
                self._by_age.pop(key, None)
        keys |= self._most_decayed(replica, now)
        for key in keys:
            self._refresh_segment(replica, key, arms, now)
        for name, arm_keys in queued_arms(self._core.queue, replica, keys):
            if (segment := self._core.segment(name)) is not None:
                self._core.count_open(segment, arm_keys)
        self._source = replica, replica.catalogue, arms

    def _has_decayed(self, built_at: float, now: int) -> bool:
        half_life = self._settings.half_life
        return half_life is not None and abs(now - built_at) >= _DECAY_IGNORED * half_life

    def _most_decayed(self, replica: Replica, now: int) -> set[int]:
        keys, budget = set(), _ROWS_FOR_DECAY
        for key, built_at in self._by_age.items():
            if budget <= 0 or not self._has_decayed(built_at, now):
                break
            keys.add(key)
            budget -= replica.segments[key].size + 50  # a segment costs about 50 rows by itself
        return keys

    def _refresh_segment(self, replica: Replica, key: int, arms: ArmIndex, now: int) -> None:
        stats = replica.segments[key]
        if stats.name is None:
            return
        threshold = self._settings.threshold_of(stats.name, stats.threshold)
        served = self._core.segment(stats.name)
        if (
            served is not None
            and served.built_from is stats
            and served.arms is arms
            and served.threshold == threshold
            and not self._has_decayed(served.built_at, now)
            and self._core.update_segment(served)
        ):
            return
        rebuilt = Segment(key, self._rules.at(threshold), arms, stats, now, served)
        self._core.put_segment(stats.name, rebuilt)
        if self._settings.half_life is not None:
            self._by_age[key] = now
            self._by_age.move_to_end(key)


def queued_arms(
    queue: WorkQueue, replica: Replica, keys: set[int]
) -> Iterator[tuple[str, NDArray[np.uint64]]]:
    """Give the name of each of these segments with the keys of its queued decisions' arms.

    Those decisions were made during the sync, and must count against the caps that it has reset.
    """
    queued = queue.copy()[0]
    queued = queued[queued["segment"].argsort()]
    for start, end in runs(queued["segment"]):
        key = int(queued["segment"][start])
        stats = replica.segments.get(key) if key in keys else None
        if stats is not None and stats.name is not None:
            yield stats.name, np.array(queued["arm"][start:end])
