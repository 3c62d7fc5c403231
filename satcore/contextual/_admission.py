"""Admits new categories to a policy that other threads may be using.

The wider features are worked out from a copy of the model, and are taken up only if no other thread
has changed the features meanwhile.
"""

from dataclasses import replace
from typing import cast

from satcore._core.contextual.model import Model
from satcore._core.contextual.policy import ContextualCore
from satcore.bandits._policy import ArmT
from satcore.contextual import _growth
from satcore.contextual._features import Encoded
from satcore.contextual._spec import ContextualSpec


class GrowingCore(ContextualCore[ArmT]):
    """A model with its specification, which changes as the features grow."""

    @property
    def _rule(self) -> ContextualSpec:
        if self._spec is None:
            self._arms()  # which says that it was never initialised
        return cast("ContextualSpec", self._spec)

    def _moment(self) -> tuple[tuple[ArmT, ...], Model, ContextualSpec]:
        """Give the arms, a copy of the solved model, and the features that it has."""
        arms, model, spec = self._snapshot()
        return arms, model, cast("ContextualSpec", spec)

    def _meet(self, encoded: Encoded) -> ContextualSpec:
        """Count the unknown categories of rows that are to be learned, and admit the frequent."""
        self._newcomers.add_all(encoded.unknown)
        self._admit_categories()
        return self._rule

    def _admit_categories(self) -> None:
        """Give weights of their own to the categories that are due, as far as there is room."""
        while due := self._newcomers.due():
            arms, model, spec = self._moment()
            counts, most = _growth.column_counts(model), spec.most_widths(len(arms))[0]
            features = _growth.with_categories(spec.features, due, counts, most)
            if features is spec.features or self._grow_to(spec, replace(spec, features=features)):
                self._newcomers.settle(due)

    def _grow_to(self, old: ContextualSpec, new: ContextualSpec) -> bool:
        return self._grow(old, new, new.features._encoder, new.places_since(*old.stamps))

    def _meet_item(self, unknown: _growth.Sightings) -> None:
        """Count the unknown categories of a new item, and admit them as far as there is room."""
        seen = {each: self._newcomers.add(f"item {each[0]}", each[1], 1) for each in unknown}
        arms, model, spec = self._moment()
        assert spec.item_features is not None
        most = spec.most_widths(len(arms))[1]
        features = _growth.with_item_categories(spec.item_features, seen, model.items(), most)
        if features is not spec.item_features:
            self._grow_to(spec, replace(spec, item_features=features))
