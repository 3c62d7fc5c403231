"""The contextual models in the store, and one worker's copies of them.

Each segment has a model, whose rows are those of model_rows.py. A fold rewrites the rows that it
changes, and its entry in the journal names them, so that the other workers read only those.

With revenue, the model of the amounts has rows of its own, under the segment's key and a plus sign.
When the features grow, a segment's rows stay as they are until its model next changes. The common
row says which state of the features they have.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual import forgetting, solving
from satcore._core.contextual.growing import regrown
from satcore._core.contextual.model import Model
from satcore._state import Body
from satcore.contextual._growth import Stamp
from satcore.contextual._spec import ContextualSpec
from satcore.serving._accumulators.model_rows import (
    ArmOrder,
    form_of,
    is_tried,
    misfit,
    parts_of,
    read_part,
    write_part,
)
from satcore.serving._ledger import rows
from satcore.serving._ledger.catalogue import CatalogueVersion
from satcore.serving._ledger.replica import Replica
from satcore.serving._ledger.rows import MODELS, DamageError
from satcore.serving._ledger.scheme import Accumulator
from satcore.serving._stores.protocol import NEVER, OutOfDateError, Transaction


class SegmentModel:
    """One segment's model.

    Attributes:
        model: Only the syncing thread uses it. Requests get copies.
        time: That to which it has decayed, if there is a half-life.
        half_lives: How many it has decayed by in all.
        form: That of its rows in the store. When the model's differs, all must be rewritten.
    """

    def __init__(
        self, model: Model, form: object, time: int = NEVER, half_lives: float = 0
    ) -> None:
        self.model, self.form, self.time, self.half_lives = model, form, time, half_lives


class ModelCopy(NamedTuple):
    """A model with its arms' keys, the time to which it has decayed, and its features."""

    arm_keys: NDArray[np.uint64]
    model: Model
    time: int
    spec: ContextualSpec


class Models(Accumulator):
    """A worker's models, as of its replica. A transaction changes them in place.

    So until `confirm`, whatever it has changed counts as out of date, and is read again.
    """

    def __init__(self, spec: ContextualSpec, catalogue: CatalogueVersion) -> None:
        self.spec = spec  # with the features of the order's catalogue
        self._use_order(ArmOrder(catalogue))
        self.segments: dict[int, SegmentModel] = {}
        self.touched: set[int] = set()  # the keys of those that changed; whoever uses it empties it
        self.changed: defaultdict[int, set[int]] = defaultdict(set)  # the ids of rows to write
        self.served: dict[int, ModelCopy] = {}  # those that requests have, which stay as they are
        self._replica: Replica | None = None

    def _use_order(self, order: ArmOrder) -> None:
        features, items = order.catalogue.features, order.catalogue.item_features
        assert features is not None
        self.order, self.spec = order, replace(self.spec, features=features, item_features=items)
        self._stamps = self.spec.stamps

    def copies(self) -> dict[int, ModelCopy]:
        """Give the models without anything that a failed transaction has taught them."""
        keys = self.order.catalogue.sorted_keys
        own = {
            key: ModelCopy(keys, each.model, each.time, self.spec)
            for key, each in self.segments.items()
        }
        for key in self.changed:
            own.pop(key, None)
        return self.served | own

    def forget(self) -> None:
        """Read everything again at the next sync."""
        self._replica = None

    def blank(self) -> Model:
        return self.spec.new_model(self.order.items)

    def catch_up(self, store: Transaction, replica: Replica) -> None:
        """Read the rows that have changed. The replica must be at the head."""
        previous, self._replica = self._replica, None  # so an interrupted call is redone in full
        stale = replica.changed_models
        if previous is replica:
            for key in replica.newly_deleted:
                self.segments.pop(key, None)
            if replica.catalogue is not self.order.catalogue:
                self._reorder(ArmOrder(replica.catalogue), self.order.ids)
            for key, ids in self.changed.items():
                if key not in stale and rows.get(store, MODELS, [f"{key:x}:0"]) == [None]:
                    self.segments.pop(key, None)  # only the failed transaction had made it
                else:
                    stale[key] |= ids
        else:
            self.touched |= self.segments.keys()
            self.segments, stale = {}, defaultdict(set)
            self._use_order(ArmOrder(replica.catalogue))
            for row in rows.keys(store, MODELS):
                segment, _, arm = row.replace("+:", ":").partition(":")
                if rows.is_number(segment) and rows.is_number(arm):
                    stale[int(segment, 16)].add(int(arm, 16))
        for key, ids in stale.items():
            self.read(store, key, ids, uses_copies=previous is replica)
        self.changed.clear()
        replica.newly_deleted.clear()
        replica.changed_models, self._replica = stale, replica
        if stale and store.is_outdated():
            # Some rows may be newer than others. The next entries name those, so only they and the
            # common rows need to be read again. Else a large model might never be read in time.
            for ids in stale.values():
                ids.clear()
            raise OutOfDateError
        DamageError.raise_any(store)
        stale.clear()

    def confirm(self, replica: Replica) -> None:
        """Note that the transaction has committed, and that the replica has applied its entry."""
        self.changed.clear()
        replica.changed_models.clear()
        self._replica = replica

    def _reorder(self, order: ArmOrder, old_ids: NDArray[np.uint32]) -> None:
        """Move every model to another catalogue. `old_ids` are those of the models' arms now."""
        places = order.positions(old_ids)
        sources = np.full(len(order.ids), -1, np.int32)
        sources[places[places >= 0]] = np.flatnonzero(places >= 0)
        stamps = self._stamps
        self._use_order(order)
        for key, segment in self.segments.items():
            old = segment.model
            if stamps != self._stamps:
                old = regrown(old, *self.spec.places_since(*stamps))
            segment.model = self.blank()
            self.take(segment.model, old, sources)
            self.touched.add(key)

    def take(self, model: Model, other: Model, sources: NDArray[np.int32]) -> None:
        """Give a model of the catalogue what another has learned, but not the other's items."""
        model.take_from(other, sources)
        for arm in np.flatnonzero((model.items() != self.order.items).any(axis=1)).tolist():
            forgetting.replace_item(model, arm, np.ascontiguousarray(self.order.items[arm]))

    def read(self, store: Transaction, key: int, ids: set[int], *, uses_copies: bool) -> None:
        """Read a segment's common row, and those of these arms.

        A worker that loads reads each arm's own row, and so finds any that is damaged.
        """
        if (contents := rows.get(store, MODELS, [f"{key:x}:0"])[0]) is None:
            store.damage.add((MODELS, f"{key:x}:0"))
            return
        header = rows.unpack(contents)[0]
        model = self.segments[key].model if key in self.segments else self.blank()
        if (stamps := self._stamps_of(header)) != self._stamps:
            for then, now in zip(stamps, self._stamps, strict=True):
                if not then.width <= now.width or then.turn > now.turn:
                    raise misfit(store)
            ids, uses_copies = {*ids, *self.order.tried(model)}, False
            items = np.zeros((len(self.order.ids), stamps[1].width))
            model = self.spec.model_of_width(stamps[0].width, items)
        read_part(self.order, store, f"{key:x}:", model, contents, ids, uses_copies)
        if model.amounts and (contents := rows.get(store, MODELS, [f"{key:x}+:0"])[0]):
            read_part(self.order, store, f"{key:x}+:", model.amounts, contents, ids, uses_copies)
        form = form_of(model, stamps)
        if stamps != self._stamps:
            model = regrown(model, *self.spec.places_since(*stamps), self.order.items.copy())
        self.segments[key] = SegmentModel(model, form, header["time"], header["half_lives"])
        self.touched.add(key)

    def _stamps_of(self, header: Body) -> tuple[Stamp, Stamp]:
        """Give the state of the features in a common row. Format version 2 had only the first."""
        if "features" in header:
            return Stamp(*header["features"][0]), Stamp(*header["features"][1])
        widths = self.order.catalogue.first_widths
        return self._stamps if widths is None else (Stamp(widths[0], 0), Stamp(widths[1], 0))

    # The methods below are for the transaction, between `catch_up` and `write`.

    def to_change(self, key: int, positions: NDArray[np.integer]) -> SegmentModel:
        """Give a segment's model, perhaps a new one, whose arms at those positions will change."""
        self.changed[key].update(self.order.ids[positions].tolist())
        self.touched.add(key)
        if key not in self.segments:
            self.segments[key] = SegmentModel(self.blank(), None)
        return self.segments[key]

    def delete(self, store: Transaction, keys: Iterable[int]) -> None:
        for key in self.segments.keys() & set(keys):
            self.forget()
            for prefix, part in parts_of(key, self.segments.pop(key).model):
                rows.delete(store, MODELS, f"{prefix}0")
                for id in self.order.tried(part):
                    store.delete(MODELS, f"{prefix}{id:x}")

    def use_catalogue(self, store: Transaction, catalogue: CatalogueVersion) -> bool:
        """Take up a catalogue that this transaction has made. Removed arms lose their rows.

        It tells whether any sites have moved: to another item, or to the column of "other".
        """
        if catalogue is self.order.catalogue:
            return False
        self.forget()
        old, order = self.order, ArmOrder(catalogue)
        places = order.positions(old.ids)
        items = old.catalogue.with_features(catalogue.features, catalogue.item_features).items
        is_altered = (items[old.catalogue.by_key] != order.items[places]).any(axis=1)
        have_moved = old.catalogue.stamps[0].turn != catalogue.stamps[0].turn
        for key, segment in self.segments.items():
            tried = is_tried(segment.model)
            have_moved |= bool(((places >= 0) & is_altered & tried).any())
            for position in np.flatnonzero((places < 0) & tried).tolist():
                forgetting.take_out_of_shared(segment.model, position)
                for prefix, _ in parts_of(key, segment.model):
                    store.delete(MODELS, f"{prefix}{old.ids[position]:x}")
            if (((places < 0) | is_altered) & tried).any():
                self.changed.setdefault(key, set())
        self._reorder(order, old.ids)
        return have_moved

    def write(self, store: Transaction) -> dict[int, list[int]]:
        """Write the changed rows, and give their arms' ids by segment."""
        for key, ids in self.changed.items():
            segment = self.segments[key]
            solving.solve(segment.model)
            if (form := form_of(segment.model, self._stamps)) != segment.form:
                ids.update(self.order.tried(segment.model))
                segment.form = form
            header = {"time": segment.time, "half_lives": segment.half_lives}
            for prefix, part in parts_of(key, segment.model):
                write_part(
                    self.order, store, prefix, part, ids, {**header, "features": self._stamps}
                )
        return {key: sorted(ids) for key, ids in self.changed.items()}
