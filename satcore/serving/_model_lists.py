"""Keeps a contextual deployment's features in step with its workers' policies and requests."""

from collections.abc import Sequence

import numpy as np

from satcore._core.contextual.model import WEIGHTS_LIMIT
from satcore._core.contextual.newcomers import Newcomers
from satcore._state import MismatchError
from satcore.contextual._growth import Sightings, column_counts, most_widths, with_categories
from satcore.serving._accumulators.models import Models
from satcore.serving._ledger.arm_lists import ArmList
from satcore.serving._ledger.catalogue import COSTS, CatalogueVersion
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.edits import Edit
from satcore.serving._ledger.founding import require_alike
from satcore.serving._ledger.items import fillable, has_categories, with_items


class ModelArmList(ArmList):
    """It also brings the store the policy's features, and the categories that requests have had.

    The store's features only ever gain, so an old release's workers can go on beside a new one's.
    """

    def __init__(self, first: CatalogueVersion, newcomers: Newcomers, models: Models) -> None:
        super().__init__(first, self._items_of)
        self._newcomers, self._models, self._pairs = newcomers, models, models.spec.pair_features
        # The features of the last catalogue that lacked nothing of this policy's.
        self._covering: tuple[object, object] | None = None

    def _items_of(self, arms: Sequence[int | str]) -> dict[int | str, object]:
        """Give some arms' features as a caller would, since the store may encode them otherwise."""
        if (described := self._first.item_features) is None or not arms:
            return {}
        rows = dict(zip(self._first.arms, self._first.items, strict=True))
        return {arm: described._decode(rows[arm]) for arm in arms}

    def is_known(self, catalogue: CatalogueVersion) -> bool:
        return super().is_known(catalogue) and self._grown(catalogue) is catalogue

    def follow(self, draft: Draft, edits: Sequence[Edit]) -> None:
        draft.catalogue, was_known = self._grown(draft.catalogue), super().is_known(draft.catalogue)
        super().follow(draft, edits)
        if self._models.spec.has_values and not was_known:
            values = draft.catalogue.attributes.get(COSTS, np.full((1, 1), np.nan))[:, 0]
            if lacking := int(np.isnan(values).sum()):
                draft.warnings.append(
                    f"{lacking:,} arms of the catalogue have no value, and count as the median "
                    "until set_values gives them one"
                )

    def _grown(self, catalogue: CatalogueVersion) -> CatalogueVersion:
        """Give a catalogue with all that this worker has to add, or the same if that is nothing."""
        if self._covering != (catalogue.features, catalogue.item_features):
            if (joined := self._joined(catalogue)) is catalogue:
                self._covering = catalogue.features, catalogue.item_features
            catalogue = joined
        due = self._newcomers.due()
        grown = self._with_categories(catalogue, due) if due else catalogue
        if grown is catalogue:  # The store has them by now, or has no room for them.
            self._newcomers.settle(due)
        return grown

    def _joined(self, stored: CatalogueVersion) -> CatalogueVersion:
        own = self._first
        require_alike(own, stored)
        joined = stored.joined_with(own.features, own.item_features, self._pairs)
        context, item = (stamp.width for stamp in joined.stamps)
        if (weights := context * max(item, 1) + self._pairs) > WEIGHTS_LIMIT:
            raise MismatchError(
                f"with this policy's features its model would have {weights:,} weights, and the "
                f"limit is {WEIGHTS_LIMIT:,}: start afresh under another name"
            )
        if self._covering is not None and self._covering[1] == joined.item_features:
            return joined
        if joined.item_features is stored.item_features and has_categories(stored, own):
            arms = fillable(stored, own)
        else:  # A category that is "other" so far may be common enough by now to get a column.
            arms = [own.arms[i] for i in np.flatnonzero(stored.find(own.records["key"])[1])]
        return with_items(joined, self._items_of(arms), self._pairs)[0]

    def _with_categories(self, catalogue: CatalogueVersion, due: Sightings) -> CatalogueVersion:
        features, items = catalogue.features, catalogue.item_features
        assert features is not None
        counts = np.zeros(1 + features.width)
        for segment in self._models.segments.values():
            own = column_counts(segment.model)[: len(counts)]
            counts[: len(own)] += own
        most = most_widths(features, items, self._pairs, len(catalogue.arms))[0]
        return catalogue.with_features(with_categories(features, due, counts, most), items)
