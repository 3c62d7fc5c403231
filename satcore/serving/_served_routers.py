"""After a sync, has each changed segment of the cheapest traffic plan anew.

A plan depends only on the stored rows, so all workers with the same rows have the same shares.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from satcore._core.routing.router import Router
from satcore._core.serving.arms import ArmIndex
from satcore._core.serving.routing_core import RoutedSegment, RoutingCore, planned
from satcore._core.serving.tickets import key_of
from satcore._stats.families import Floats
from satcore.bandits._rule import slack_of
from satcore.bandits._thresholds import Threshold
from satcore.serving._columns import Columns, Layout
from satcore.serving._labels import Labels
from satcore.serving._ledger.catalogue import ALL_ARMS, UNSYNCED, CatalogueVersion
from satcore.serving._ledger.edits import Edit, TrainedStart
from satcore.serving._ledger.replica import Replica
from satcore.serving._metric_columns import MetricColumns
from satcore.serving._refresh import Refresher
from satcore.serving._settings import Settings
from satcore.serving._switching import giving_way
from satcore.serving._syncer import Syncer


class ServedRouters(Refresher[RoutingCore]):
    def __init__(
        self,
        core: RoutingCore,
        settings: Settings,
        trial: float,
        labels: Labels,
        catalogue: CatalogueVersion,
    ) -> None:
        super().__init__(core, settings)
        self._trial, self._labels, self._stored = trial, labels, MetricColumns(settings)
        counted = Columns((*settings.learned_columns, "count"))
        self._own_layout = Layout([Columns.union([counted, self._stored.columns])], None)
        self._use_catalogue(catalogue, UNSYNCED)

    def _use_catalogue(self, catalogue: CatalogueVersion, revision: int) -> None:
        """Start new segments with that catalogue. Those with one threshold share one plan."""
        self._arms, self._order = self._labels.index(catalogue, revision), catalogue.by_key
        self._ids = np.append(np.uint32(ALL_ARMS), catalogue.records["id"][self._order])
        self._costs = costs = catalogue.costs()[0, self._order]
        empty = np.zeros((len(self._ids), self._own_layout.width))
        plan = partial(_plan, self._settings, self._stored, costs, self._own_layout, empty)
        new = partial(_new_segment, self._settings, self._arms, self._trial, lru_cache(100)(plan))
        new("")
        self._core.start_segments(new)

    def start_from(self, start: TrainedStart) -> None:
        """Serve what the policy has learned until the first sync, in case the store is away."""
        layout = self._own_layout
        rows = np.vstack([np.zeros(layout.width), start.rows(layout, 0)[self._order]])
        self._serve(start.segment, None, layout, rows)

    def _start_anew(self, replica: Replica) -> None:
        self._use_catalogue(replica.catalogue, replica.catalogue.revision)

    def _update(
        self, syncer: Syncer, replica: Replica, keys: set[int], edits: Sequence[Edit]
    ) -> None:
        for key in giving_way(keys):
            stats = replica.segments[key]
            if stats.name is not None:
                rows = stats.rows_at(self._ids, syncer.time)
                self._serve(stats.name, stats.threshold, replica.layout, rows)

    def _serve(self, name: str, stored_threshold: object, layout: Layout, rows: Floats) -> None:
        threshold = self._settings.threshold_of(name, stored_threshold)
        router = _plan(self._settings, self._stored, self._costs, layout, rows, threshold)
        self._core.put_segment(name, RoutedSegment(key_of(name), router, self._arms, self._trial))


def _plan(
    settings: Settings,
    stored: MetricColumns,
    costs: Floats,
    layout: Layout,
    rows: Floats,
    threshold: Threshold | None,
) -> Router:
    options = {**settings.options, "threshold": threshold}
    router = Router(stored.sums(options, layout, rows, costs), slack_of(options), settings.explore)
    return planned(router, np.ascontiguousarray(rows[1:, layout["open"]]))


def _new_segment(
    settings: Settings,
    arms: ArmIndex,
    trial: float,
    plan: Callable[[Threshold | None], Router],
    name: str,
) -> RoutedSegment:
    return RoutedSegment(key_of(name), plan(settings.threshold_of(name, None)), arms, trial)
