"""Keeps the segments of a Recommender without context up to date."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from functools import partial

import numpy as np

from satcore._core.models.limits import breaches
from satcore._core.serving.arms import ArmIndex
from satcore._core.serving.plain_core import PlainCore
from satcore._core.serving.segment import Segment
from satcore._core.serving.stats import StoredStats
from satcore._core.serving.tickets import key_of
from satcore.serving._columns import Columns, Layout
from satcore.serving._labels import Labels
from satcore.serving._ledger.catalogue import ALL_ARMS, UNSYNCED, CatalogueVersion
from satcore.serving._ledger.edits import Edit, TrainedStart
from satcore.serving._ledger.replica import Replica
from satcore.serving._metric_columns import MetricColumns
from satcore.serving._refresh import Refresher, count_queued
from satcore.serving._rules import LiveRules
from satcore.serving._settings import Settings
from satcore.serving._switching import give_way, giving_way
from satcore.serving._syncer import Syncer, logger

_DECAY_IGNORED = 0.01  # the half-lives after which a segment is rebuilt for its decay alone
_ROWS_FOR_DECAY = 50_000  # that one sync rebuilds in segments that have not changed


class ServedSegments(Refresher[PlainCore]):
    def __init__(
        self,
        core: PlainCore,
        settings: Settings,
        rules: LiveRules,
        labels: Labels,
        catalogue: CatalogueVersion,
    ) -> None:
        super().__init__(core, settings)
        self._rules, self._labels = rules, labels
        self._longest = _DECAY_IGNORED * (settings.half_life or math.inf)  # between two builds
        self._by_age: OrderedDict[int, int] = OrderedDict()  # when each was built, if they decay
        self._limits = MetricColumns(settings) if "limits" in settings.options else None
        self._use_arms(labels.index(catalogue, UNSYNCED))

    def _use_arms(self, arms: ArmIndex) -> None:
        self._arms = arms
        self._core.start_segments(partial(_segment, self._settings, self._rules, arms, None))

    def start_from(self, start: TrainedStart) -> None:
        """Serve what the policy has learned until the first sync, in case the store is away."""
        columns = [Columns((*self._settings.learned_columns, "count"))]
        columns += [] if self._limits is None else [self._limits.columns]
        layout = Layout([Columns.union(columns)], None)
        stats, rows = layout.new_stats(), start.rows(layout, 0)
        tried = np.flatnonzero(rows.any(axis=1))
        stats.add((tried + 1).astype(np.uint32), rows[tried])
        stats.unit_rewards = start.unit_rewards
        segment = _segment(self._settings, self._rules, self._arms, stats, start.segment)
        self._mark_breaking(segment, layout, stats, 0)
        self._core.put_segment(start.segment, segment)

    def _start_anew(self, replica: Replica) -> None:
        self._use_arms(self._labels.index(replica.catalogue, replica.catalogue.revision))
        self._by_age.clear()
        for control in self._settings.controls(()) - {None, *replica.catalogue.arms}:
            logger.warning("the control %r is not in the catalogue, so no arm can beat it", control)

    def _drop(self, syncer: Syncer, name: str) -> None:
        super()._drop(syncer, name)
        self._by_age.pop(key_of(name), None)

    def _update(
        self, syncer: Syncer, replica: Replica, keys: set[int], edits: Sequence[Edit]
    ) -> None:
        now, update, longest = syncer.time, self._core.update_segment, self._longest
        keys |= self._most_decayed(replica, now)
        for key in giving_way(keys):
            stats = replica.segments[key]
            if stats.name is None:
                continue
            if not update(stats, self._arms, now, longest, give_way):
                self._rebuild(key, stats.name, replica.layout, stats, now)
            elif self._limits is not None and (served := self._core.segment(stats.name)):
                self._mark_breaking(served, replica.layout, stats, now)
        count_queued(self._core, replica, keys)

    def _mark_breaking(self, served: Segment, layout: Layout, stats: StoredStats, now: int) -> None:
        """Tell a segment which of its arms break a limit, if the rule has any."""
        if self._limits is None or not len(arms := stats.rows(1)[0]):
            return
        rows = stats.rows_at(np.append(np.uint32(ALL_ARMS), arms), now)
        found = np.array(breaches(self._limits.sums(self._settings.options, layout, rows, None)))
        worst_first = (-found).argsort(kind="stable")[: np.count_nonzero(found)]
        self._core.set_breaking(served, arms[worst_first])

    def _most_decayed(self, replica: Replica, now: int) -> set[int]:
        keys, budget = set(), _ROWS_FOR_DECAY
        for key, built_at in self._by_age.items():
            if budget <= 0 or abs(now - built_at) < self._longest:
                break
            keys.add(key)
            budget -= replica.segments[key].size + 50  # a segment costs about 50 rows by itself
        return keys

    def _rebuild(self, key: int, name: str, layout: Layout, stats: StoredStats, now: int) -> None:
        rule = self._rules.at(self._settings.threshold_of(name, stats.threshold))
        rebuilt = Segment(key, rule, self._arms, stats, now, self._core.segment(name))
        self._mark_breaking(rebuilt, layout, stats, now)
        self._core.put_segment(name, rebuilt)
        if self._settings.half_life is not None:
            self._by_age[key] = now
            self._by_age.move_to_end(key)


def _segment(
    settings: Settings, rules: LiveRules, arms: ArmIndex, stats: StoredStats | None, name: str
) -> Segment:
    """Make a segment that the store does not have yet. It costs the same for any catalogue."""
    return Segment(key_of(name), rules.at(settings.threshold_of(name, None)), arms, stats, 0, None)
