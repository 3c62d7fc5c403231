"""After a sync, brings a contextual Recommender's segments up to date with its models."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from satcore._core.contextual.learning import solve
from satcore._core.contextual.model import Model
from satcore._core.serving.arms import ArmIndex
from satcore._core.serving.model_core import ModelCore
from satcore._core.serving.model_segment import ModelSegment, prepare_for_requests
from satcore._core.serving.stats import StoredStats
from satcore._core.serving.tickets import key_of
from satcore._stats.families import Floats
from satcore.serving._accumulators.models import ArmOrder, Models
from satcore.serving._labels import Labels
from satcore.serving._ledger.catalogue import UNSYNCED
from satcore.serving._ledger.edits import Edit, TrainedModel
from satcore.serving._ledger.replica import Replica
from satcore.serving._refresh import queued_arms
from satcore.serving._rules import ModelRules
from satcore.serving._settings import Settings
from satcore.serving._syncer import Syncer


class ServedModels:
    """Requests draw from copies of the ledger's models, which a sync replaces."""

    def __init__(
        self, core: ModelCore, settings: Settings, rules: ModelRules, labels: Labels, models: Models
    ) -> None:
        self._core, self._settings, self._rules = core, settings, rules
        self._labels, self._models = labels, models
        self._source: tuple[Replica, ArmOrder] | None = None
        self._use_catalogue(UNSYNCED)

    def _use_catalogue(self, revision: int) -> list[str]:
        """Start new segments with the models' catalogue, and list the names of the open ones."""
        order = self._models.order
        self._arms = self._labels.index(order.catalogue, revision)
        self._blank = prepare_for_requests(self._models.blank())
        return self._core.start_segments(
            partial(self._segment, self._blank, self._arms, np.zeros((2, len(order.ids))), None)
        )

    def start_from(self, start: TrainedModel) -> None:
        """Serve what the policy has learned until the first sync, in case the store is away."""
        order, model = self._models.order, self._models.blank()
        model.take_from(start.model, order.places_in(start.arm_keys))
        solve(model)
        segment = self._segment(
            prepare_for_requests(model),
            self._arms,
            np.zeros((2, len(order.ids))),
            None,
            start.segment,
        )
        self._core.put_segment(start.segment, segment)

    def refresh(self, syncer: Syncer, replica: Replica, edits: Sequence[Edit]) -> None:
        """Replace the segments that have changed; or all, after a new replica or catalogue."""
        models, order = self._models, self._models.order
        source, self._source = self._source, None  # so an interrupted call is redone in full
        learned, retired = models.touched, replica.retired
        keys = replica.touched | learned
        replica.touched, replica.retired, models.touched = set(), set(), set()
        if source is None or source[0] is not replica or source[1] is not order:
            keys = learned = set(replica.segments)
            retired = set(self._use_catalogue(order.catalogue.revision))
        for name in retired:
            if key_of(name) not in replica.segments:
                self._core.put_segment(name, None)
        for key in keys:
            stats = replica.segments.get(key)
            if stats is None or stats.name is None:
                continue
            if key not in models.segments:
                model = self._blank
            elif key in learned:
                solve(models.segments[key].model)
                model = prepare_for_requests(models.segments[key].model.copy())
            else:
                model = self._core.segment(stats.name).model
            segment = self._segment(
                model, self._arms, _decisions(replica, stats, order), stats.threshold, stats.name
            )
            self._core.put_segment(stats.name, segment)
        for name, arm_keys in queued_arms(self._core.queue, replica, keys):
            self._core.count_open(self._core.segment(name), arm_keys)
        self._source = replica, order

    def _segment(
        self, model: Model, arms: ArmIndex, decisions: Floats, stored_threshold: object, name: str
    ) -> ModelSegment:
        rule = self._settings.threshold_of(name, stored_threshold), self._rules.spec.alpha
        closed, open_decisions = decisions
        return ModelSegment(
            key_of(name), model, arms, rule, self._rules.shares, closed, open_decisions
        )


def _decisions(replica: Replica, stats: StoredStats, order: ArmOrder) -> Floats:
    """Give the arms' closed decisions, and their open ones, in a model's order."""
    (ids, figures), decisions = stats.rows(1), np.zeros((2, len(order.ids)))
    positions, columns = order.positions(ids), replica.layout.places(["count", "open"])
    decisions[:, positions[positions >= 0]] = figures[:, columns][positions >= 0].T
    return decisions
