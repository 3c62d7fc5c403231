"""After a sync, brings a contextual Recommender's segments up to date with its models."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from satcore._core.contextual.model import Model
from satcore._core.contextual.solving import solve
from satcore._core.serving.arms import ArmIndex
from satcore._core.serving.model_core import ModelCore
from satcore._core.serving.model_segment import ModelSegment, prepare_for_requests
from satcore._core.serving.stats import StoredStats
from satcore._core.serving.tickets import key_of
from satcore._core.stream import Stream
from satcore._stats.families import Floats
from satcore.bandits._thresholds import control_of
from satcore.contextual._features import Features
from satcore.contextual._growth import conversion, in_order_of, within
from satcore.contextual._policy import ContextualPolicy, policy_of
from satcore.contextual._spec import ContextualSpec
from satcore.serving._accumulators.model_rows import ArmOrder
from satcore.serving._accumulators.models import ModelCopy, Models
from satcore.serving._labels import Labels
from satcore.serving._ledger.catalogue import UNSYNCED
from satcore.serving._ledger.edits import Edit, TrainedModel
from satcore.serving._ledger.replica import Replica
from satcore.serving._refresh import Refresher, count_queued
from satcore.serving._rules import ModelRules
from satcore.serving._settings import Settings
from satcore.serving._syncer import Syncer


class ServedModels(Refresher[ModelCore[ModelSegment]]):
    """Requests draw from copies of the ledger's models, which a sync replaces."""

    def __init__(
        self,
        core: ModelCore[ModelSegment],
        settings: Settings,
        rules: ModelRules,
        labels: Labels,
        models: Models,
    ) -> None:
        super().__init__(core, settings)
        self._rules, self._labels, self._models = rules, labels, models
        self._use_catalogue(UNSYNCED)

    def _use_catalogue(self, revision: int) -> None:
        """Encode contexts by the models' features, and start new segments with their catalogue."""
        order, spec, old = self._models.order, self._models.spec, self._core.features
        assert isinstance(old, Features)
        if (features := within(self._rules.spec.features, spec.features)) != old:
            self._core.use_features(features, conversion(old, features, spec.pair_features))
        self._arms = self._labels.index(order.catalogue, revision)
        self._blank = self._for_requests(self._models.blank())
        self._core.start_segments(
            partial(
                self._segment, spec, self._blank, self._arms, np.zeros((2, len(order.ids))), None
            )
        )

    def _for_requests(self, model: Model) -> Model:
        """Give a model that nothing else uses the catalogue's values, if the policy has any."""
        if self._models.spec.has_values:
            catalogue = self._models.order.catalogue
            model.put_values(catalogue.values()[catalogue.by_key])
        return prepare_for_requests(model)

    def start_from(self, start: TrainedModel) -> None:
        """Serve what the policy has learned until the first sync, in case the store is away."""
        order, model = self._models.order, self._models.blank()
        model.take_from(start.model, order.places_in(start.arm_keys))
        solve(model)
        segment = self._segment(
            self._models.spec,
            self._for_requests(model),
            self._arms,
            np.zeros((2, len(order.ids))),
            None,
            start.segment,
        )
        self._core.put_segment(start.segment, segment)

    def _start_anew(self, replica: Replica) -> None:
        self._use_catalogue(self._models.order.catalogue.revision)
        self._models.touched |= replica.segments.keys()

    def _update(
        self, syncer: Syncer, replica: Replica, keys: set[int], edits: Sequence[Edit]
    ) -> None:
        models, order = self._models, self._models.order
        learned, models.touched = models.touched, set()
        keys |= learned
        for key in keys:
            stats = replica.segments.get(key)
            if stats is None or stats.name is None:
                continue
            served = self._core.segment(stats.name)
            if key not in models.segments:
                model = self._blank
                models.served.pop(key, None)
            elif key in learned or served is None:
                solve(models.segments[key].model)
                model = self._for_requests(models.segments[key].model.copy())
                time = models.segments[key].time
                models.served[key] = ModelCopy(
                    order.catalogue.sorted_keys, model, time, models.spec
                )
            else:
                model = served.model
            segment = self._segment(
                models.spec,
                model,
                self._arms,
                _decisions(replica, stats, order),
                stats.threshold,
                stats.name,
            )
            self._core.put_segment(stats.name, segment)
        count_queued(self._core, replica, keys)

    def _drop(self, syncer: Syncer, name: str) -> None:
        super()._drop(syncer, name)
        self._models.served.pop(key_of(name), None)

    def _segment(
        self,
        spec: ContextualSpec,
        model: Model,
        arms: ArmIndex,
        decisions: Floats,
        stored_threshold: object,
        name: str,
    ) -> ModelSegment:
        threshold = self._settings.threshold_of(name, stored_threshold)
        terms = spec.terms(() if control_of(threshold) is None else arms.labels(), threshold)
        closed, open_decisions = decisions
        return ModelSegment(
            key_of(name), model, arms, spec, terms, self._rules.shares, closed, open_decisions
        )


def policy_from(
    served: ModelSegment, spec: ContextualSpec, stream: Stream
) -> ContextualPolicy[Any]:
    """Copy a segment into a policy with sorted arms. Its features begin with those of `spec`."""
    arms, stored, options = served.arms.labels(), served.spec, dict(spec.options)
    assert isinstance(stored, ContextualSpec)
    order = np.array(sorted(range(len(arms)), key=arms.__getitem__), np.int32)
    if "threshold" in options:
        options["threshold"] = served.threshold
    own = replace(stored, options=options, features=in_order_of(spec.features, stored.features))
    values = served.model.arm_values()[order] if spec.has_values else None
    model = own.new_model(served.model.items()[order], values)
    model.take_from(served.model, order)
    return policy_of(own, [arms[i] for i in order], model, stream)


def _decisions(replica: Replica, stats: StoredStats, order: ArmOrder) -> Floats:
    """Give the arms' closed decisions, and their open ones, in a model's order."""
    (ids, figures), decisions = stats.rows(1), np.zeros((2, len(order.ids)))
    positions, columns = order.positions(ids), replica.layout.places(["count", "open"])
    decisions[:, positions[positions >= 0]] = figures[:, columns][positions >= 0].T
    return decisions
