"""The contextual models in the store, and one worker's copies of them.

Each segment has a model. Its rows hold the sums of its sites: one row, with the id 0, for what the
arms have in common, and one for each tried arm. A fold rewrites the rows that it changes, and its
entry in the journal names them, so that the other workers read only those. Only the common row
is in the manifest, since it has the number of the others.

If a fold changes many arms, the common row ends in *copies* of their rows. A thousand workers then
read one large row each, which costs the store far less than thousands of small ones.

With revenue, the model of the amounts has rows of its own, under the segment's key and a plus sign.
When the features grow, a segment's rows stay as they are until its model next changes. The common
row says which state of the features they have.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual import forgetting, solving
from satcore._core.contextual.blocks import put_blocks, read_blocks
from satcore._core.contextual.growing import regrown
from satcore._core.contextual.model import WATCH_SIZE, Model
from satcore._state import Body
from satcore.contextual._growth import Stamp
from satcore.contextual._packing import BLOCK_SUMS, COMMON_SUMS, packings
from satcore.contextual._spec import ContextualSpec
from satcore.serving._ledger import rows
from satcore.serving._ledger.catalogue import CatalogueVersion
from satcore.serving._ledger.replica import Replica
from satcore.serving._ledger.rows import MODELS, DamageError
from satcore.serving._ledger.scheme import Accumulator
from satcore.serving._stores.protocol import NEVER, OutOfDateError, Transaction

_PRIORS = "own_prior_mean", "own_prior_variance"
# Rows are read and written in parts, so that no single call holds the GIL for long.
_NUMBERS_IN_PART = 1 << 15
_FEWEST_COPIES, _MOST_NUMBERS_COPIED = 64, 1 << 19


class ArmOrder:
    """The arms of one catalogue in the order of their keys, which is that of a model's arms."""

    def __init__(self, catalogue: CatalogueVersion) -> None:
        self.catalogue = catalogue
        self.ids: NDArray[np.uint32] = catalogue.records["id"][catalogue.by_key]
        self.items = catalogue.items[catalogue.by_key]
        self._by_id = self.ids.argsort()

    def positions(self, ids: NDArray[np.uint32]) -> NDArray[np.int32]:
        """Give the position of each id, or -1 if the catalogue lacks it."""
        found = self._by_id.take(self.ids.searchsorted(ids, sorter=self._by_id), mode="clip")
        return np.where(self.ids[found] == ids, found, -1).astype(np.int32)

    def places_in(self, keys: NDArray[np.uint64]) -> NDArray[np.int32]:
        """Give each arm's place among those keys, or -1 if they lack it."""
        order, own = keys.argsort(), self.catalogue.sorted_keys
        found = order.take(keys.searchsorted(own, sorter=order), mode="clip")
        return np.where(keys[found] == own, found, -1).astype(np.int32)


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
                    raise _misfit(store)
            ids, uses_copies = {*ids, *self._tried(model)}, False
            items = np.zeros((len(self.order.ids), stamps[1].width))
            model = self.spec.model_of_width(stamps[0].width, items)
        self._read_part(store, f"{key:x}:", model, contents, ids, uses_copies)
        if model.amounts and (contents := rows.get(store, MODELS, [f"{key:x}+:0"])[0]):
            self._read_part(store, f"{key:x}+:", model.amounts, contents, ids, uses_copies)
        form = _form(model, stamps)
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

    def _tried(self, model: Model) -> list[int]:
        return [*self.order.ids[_is_tried(model)].tolist()]

    def _read_part(
        self,
        store: Transaction,
        prefix: str,
        model: Model,
        contents: bytes,
        ids: set[int],
        uses_copies: bool,
    ) -> None:
        """Read the rows of a model, or of its amounts. `contents` is the common one."""
        header, data, copied = split_common(contents)
        common, block = packings(model)
        before, earlier = common.parts(model.common_numbers(), _PRIORS), _own_form(model)
        after = common.split(np.frombuffer(data, "<f8"), COMMON_SUMS)
        try:
            model.put_common(
                common.numbers(after | {"changes": np.array(header.get("changes", []))})
            )
        except ValueError as error:
            raise _misfit(store, error) from None
        if _own_form(model) != earlier:  # as after a failed transaction that had changed every arm
            ids = {*ids, *self._tried(model)}

        places = block.places(BLOCK_SUMS)
        if uses_copies and len(copied):
            copies = np.frombuffer(copied, "<f8").reshape(-1, 2 + len(places))
            copied_ids = copies[:, 0].astype(np.uint32)
            positions = self.order.positions(copied_ids)
            put_blocks(model, positions[positions >= 0], places, copies[positions >= 0, 1:])
            ids = ids.difference(copied_ids.tolist())
        size = 8 * (1 + len(places))
        for keys, positions in self._in_parts(prefix, ids, len(places)):
            found = rows.get(store, MODELS, keys)
            # A row of format version 2 has no watch, which is then empty.
            if not {len(row) for row in found if row is not None} <= {size, size - 8 * WATCH_SIZE}:
                raise _misfit(store)
            whole = b"".join([(row or b"").ljust(size, b"\0") for row in found])
            put_blocks(model, positions, places, np.frombuffer(whole, "<f8").reshape(len(keys), -1))
        if np.count_nonzero(model.arm_counts()) != header["tried"]:
            store.damage.add((MODELS, f"{prefix}0"))
        same_prior = all(np.array_equal(before[name], after[name]) for name in _PRIORS)
        solving.solve_later(model, () if same_prior else None)

    def _in_parts(
        self, prefix: str, ids: Collection[int], width: int
    ) -> Iterator[tuple[list[str], NDArray[np.int32]]]:
        """Give the rows' keys and the positions of those arms that the catalogue has."""
        wanted = np.sort(np.fromiter(ids, np.uint32, len(ids)))
        positions = self.order.positions(wanted)
        wanted, positions = wanted[positions >= 0], positions[positions >= 0]
        size = 1 + _NUMBERS_IN_PART // width
        for start in range(0, len(wanted), size):
            part = slice(start, start + size)
            yield [f"{prefix}{id:x}" for id in wanted[part].tolist()], positions[part]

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
            for prefix, part in _parts(key, self.segments.pop(key).model):
                rows.delete(store, MODELS, f"{prefix}0")
                for id in self._tried(part):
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
            tried = _is_tried(segment.model)
            have_moved |= bool(((places >= 0) & is_altered & tried).any())
            for position in np.flatnonzero((places < 0) & tried).tolist():
                forgetting.take_out_of_shared(segment.model, position)
                for prefix, _ in _parts(key, segment.model):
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
            if (form := _form(segment.model, self._stamps)) != segment.form:
                ids.update(self._tried(segment.model))
                segment.form = form
            header = {"time": segment.time, "half_lives": segment.half_lives}
            for prefix, part in _parts(key, segment.model):
                self._write_part(store, prefix, part, ids, {**header, "features": self._stamps})
        return {key: sorted(ids) for key, ids in self.changed.items()}

    def _write_part(
        self, store: Transaction, prefix: str, model: Model, ids: set[int], header: Body
    ) -> None:
        (common, block), numbers = packings(model), model.common_numbers()
        places, copies = block.places(BLOCK_SUMS), []
        is_copied = _FEWEST_COPIES <= len(ids) <= _MOST_NUMBERS_COPIED // len(places)
        for keys, positions in self._in_parts(prefix, ids, len(places)):
            blocks = read_blocks(model, positions, places)
            data, size = blocks.tobytes(), 8 * blocks.shape[1]
            starts = range(0, len(data), size)
            for row, start, count in zip(keys, starts, blocks[:, 0].tolist(), strict=True):
                if count:
                    store.put(MODELS, row, rows.sealed(MODELS, row, data[start : start + size]))
                else:
                    store.delete(MODELS, row)
            if is_copied:
                copies.append(np.column_stack([self.order.ids[positions], blocks]))
        own = {
            "tried": int(np.count_nonzero(model.arm_counts())),
            "changes": common.parts(numbers, ["changes"])["changes"].tolist(),
            "copied": sum(each.nbytes for each in copies),
        }
        sums = common.join(numbers, COMMON_SUMS)
        rows.put(store, MODELS, f"{prefix}0", rows.pack({**header, **own}, sums, *copies))


def _parts(key: int, model: Model) -> list[tuple[str, Model]]:
    """Give a segment's model and any model of its amounts, each with its keys' prefix."""
    parts = (f"{key:x}:", model), (f"{key:x}+:", model.amounts)
    return [(prefix, part) for prefix, part in parts if part is not None]


def _is_tried(model: Model) -> NDArray[np.bool_]:
    """Mark the arms that have a row in a model or its amounts. After damage, the two may differ."""
    is_tried = model.arm_counts() > 0
    return is_tried if model.amounts is None else is_tried | _is_tried(model.amounts)


def _own_form(model: Model) -> object:
    """Give what changes whenever the sums of any number of arms have: by scaling, or forgetting."""
    return model.scaling(), model.last_change()[0]


def _form(model: Model, stamps: tuple[Stamp, Stamp]) -> object:
    return stamps, _own_form(model), model.amounts and _own_form(model.amounts)


def _misfit(store: Transaction, error: ValueError | None = None) -> Exception:
    """Explain a row of another size. A fold may have widened it while the rows were being read."""
    if store.is_outdated():
        return OutOfDateError()
    return error or ValueError("a row does not fit its model")


def split_common(contents: bytes) -> tuple[Body, memoryview, memoryview]:
    """Give a common row without its copies, as a header and sums, and then the copies.

    Each is an arm's id and its row.
    """
    header, data = rows.unpack(contents)
    end = len(data) - header.get("copied", 0)
    return {**header, "copied": 0}, data[:end], data[end:]
