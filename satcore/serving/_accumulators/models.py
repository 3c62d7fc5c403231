"""The contextual models in the store, and one worker's copies of them.

Each segment has a model. Its rows hold the sums of its sites: one row for what the arms have in
common, and one for each arm that has been tried. A fold rewrites the rows that it changes, and its
entry in the journal names them, so that the other workers read only those. Only the common row
is in the manifest, since it has the number of the others.

If a fold changes many arms, the common row ends in *copies* of their rows. A thousand workers then
read one large row each, which costs the store far less than thousands of small ones.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual import solving
from satcore._core.contextual.blocks import put_blocks, read_blocks
from satcore._core.contextual.model import Model
from satcore._state import Body
from satcore.contextual._packing import BLOCK_SUMS, COMMON_SUMS, packings
from satcore.contextual._spec import ContextualSpec
from satcore.serving._ledger import rows
from satcore.serving._ledger.catalogue import CatalogueVersion
from satcore.serving._ledger.replica import Replica
from satcore.serving._ledger.rows import MODELS, DamageError
from satcore.serving._ledger.scheme import Accumulator
from satcore.serving._stores.protocol import NEVER, OutOfDateError, Transaction

COMMON = 0  # in place of an arm's id, for the row that the arms have in common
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
        scaling: That of its rows in the store. When the model's differs, all must be rewritten.
    """

    def __init__(self, model: Model, time: int = NEVER, half_lives: float = 0) -> None:
        self.model, self.time, self.half_lives = model, time, half_lives
        self.scaling = model.scaling()


class ModelCopy(NamedTuple):
    """A model with its arms' keys, and the time to which it has decayed."""

    arm_keys: NDArray[np.uint64]
    model: Model
    time: int


class Models(Accumulator):
    """A worker's models, as of its replica. A transaction changes them in place.

    So until `confirm`, whatever it has changed counts as out of date, and is read again.
    """

    def __init__(self, spec: ContextualSpec, catalogue: CatalogueVersion) -> None:
        self._spec, self.order = spec, ArmOrder(catalogue)
        self.input_width = spec.input_width
        self.segments: dict[int, SegmentModel] = {}
        self.touched: set[int] = set()  # the keys of those that changed; whoever uses it empties it
        self.changed: defaultdict[int, set[int]] = defaultdict(set)  # the ids of rows to write
        self.served: dict[int, ModelCopy] = {}  # those that requests have, which stay as they are
        self._replica: Replica | None = None

    def copies(self) -> dict[int, ModelCopy]:
        """Give the models without anything that a failed transaction has taught them."""
        keys = self.order.catalogue.sorted_keys
        own = {key: ModelCopy(keys, each.model, each.time) for key, each in self.segments.items()}
        for key in self.changed:
            own.pop(key, None)
        return self.served | own

    def forget(self) -> None:
        """Read everything again at the next sync."""
        self._replica = None

    def blank(self) -> Model:
        return self._spec.new_model(self.order.items)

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
                if key not in stale and rows.get(store, MODELS, [_key(key, COMMON)]) == [None]:
                    self.segments.pop(key, None)  # only the failed transaction had made it
                else:
                    stale[key] |= ids
        else:
            self.touched |= self.segments.keys()
            self.segments, self.order, stale = {}, ArmOrder(replica.catalogue), defaultdict(set)
            for row in rows.keys(store, MODELS):
                segment, _, arm = row.partition(":")
                if rows.is_number(segment) and rows.is_number(arm):
                    stale[int(segment, 16)].add(int(arm, 16))
        for key, ids in stale.items():
            self._read(store, key, ids, uses_copies=previous is replica)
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
        self.order = order
        for key, segment in self.segments.items():
            old, segment.model = segment.model, self.blank()
            segment.model.take_from(old, sources)
            self.touched.add(key)

    def _read(self, store: Transaction, key: int, ids: set[int], *, uses_copies: bool) -> None:
        """A worker that loads reads each arm's own row, and so finds any that is damaged."""
        if (contents := rows.get(store, MODELS, [_key(key, COMMON)])[0]) is None:
            store.damage.add((MODELS, _key(key, COMMON)))
            return
        header, data, copied = split_common(contents)
        model = self.segments[key].model if key in self.segments else self.blank()
        common, block = packings(model)
        before = common.parts(model.common_numbers(), _PRIORS)
        after = common.split(np.frombuffer(data, "<f8"), COMMON_SUMS)
        scaling = model.scaling()
        model.put_common(common.numbers(after))
        if model.scaling() != scaling:  # as after a failed transaction that had scaled every arm
            ids = {*ids, *self.order.ids[model.arm_counts() > 0].tolist()}

        places = block.places(BLOCK_SUMS)
        if uses_copies and len(copied):
            copies = np.frombuffer(copied, "<f8").reshape(-1, 2 + len(places))
            copied_ids = copies[:, 0].astype(np.uint32)
            positions = self.order.positions(copied_ids)
            put_blocks(model, positions[positions >= 0], places, copies[positions >= 0, 1:])
            ids = ids.difference(copied_ids.tolist())
        untried = bytes(8 * (1 + len(places)))
        for keys, positions in self._in_parts(key, ids, len(places)):
            found = [untried if row is None else row for row in rows.get(store, MODELS, keys)]
            if set(map(len, found)) != {len(untried)}:
                raise ValueError("a row does not fit its model")
            numbers = np.frombuffer(b"".join(found), "<f8").reshape(len(keys), -1)
            put_blocks(model, positions, places, numbers)
        if np.count_nonzero(model.arm_counts()) != header["tried"]:
            store.damage.add((MODELS, _key(key, COMMON)))
        same_prior = all(np.array_equal(before[name], after[name]) for name in _PRIORS)
        solving.solve_later(model, () if same_prior else None)
        self.segments[key] = SegmentModel(model, header["time"], header["half_lives"])
        self.touched.add(key)

    def _in_parts(
        self, key: int, ids: Collection[int], width: int
    ) -> Iterator[tuple[list[str], NDArray[np.int32]]]:
        """Give the rows' keys and the positions of those arms that the catalogue has."""
        wanted = np.sort(np.fromiter(ids, np.uint32, len(ids)))
        positions = self.order.positions(wanted)
        wanted, positions = wanted[positions >= 0], positions[positions >= 0]
        prefix, size = f"{key:x}:", 1 + _NUMBERS_IN_PART // width
        for start in range(0, len(wanted), size):
            part = slice(start, start + size)
            yield [f"{prefix}{id:x}" for id in wanted[part].tolist()], positions[part]

    # The methods below are for the transaction, between `catch_up` and `write`.

    def to_change(self, key: int, positions: NDArray[np.integer]) -> SegmentModel:
        """Give a segment's model, perhaps a new one, whose arms at those positions will change."""
        self.changed[key].update(self.order.ids[positions].tolist())
        self.touched.add(key)
        if key not in self.segments:
            self.segments[key] = SegmentModel(self.blank())
        return self.segments[key]

    def delete(self, store: Transaction, keys: Iterable[int]) -> None:
        for key in self.segments.keys() & set(keys):
            self.forget()
            tried = self.order.ids[self.segments.pop(key).model.arm_counts() > 0]
            rows.delete(store, MODELS, _key(key, COMMON))
            for id in tried.tolist():
                store.delete(MODELS, _key(key, id))

    def use_catalogue(self, store: Transaction, catalogue: CatalogueVersion) -> None:
        """Take up a catalogue that this transaction has made. Removed arms lose their rows."""
        if catalogue is self.order.catalogue:
            return
        self.forget()
        order = ArmOrder(catalogue)
        stays = order.positions(self.order.ids) >= 0
        for key, segment in self.segments.items():
            tried = segment.model.arm_counts() > 0
            for position in np.flatnonzero(~stays & tried).tolist():
                solving.take_out_of_shared(segment.model, position)
                store.delete(MODELS, _key(key, int(self.order.ids[position])))
                self.changed.setdefault(key, set())
        self._reorder(order, self.order.ids)

    def write(self, store: Transaction) -> dict[int, list[int]]:
        """Write the changed rows, and give their arms' ids by segment."""
        for key, ids in self.changed.items():
            segment = self.segments[key]
            model, (common, block) = segment.model, packings(segment.model)
            solving.solve(model)
            counts = model.arm_counts()
            if model.scaling() != segment.scaling:
                ids.update(self.order.ids[counts > 0].tolist())
                segment.scaling = model.scaling()
            places, copies = block.places(BLOCK_SUMS), []
            is_copied = _FEWEST_COPIES <= len(ids) <= _MOST_NUMBERS_COPIED // len(places)
            for keys, positions in self._in_parts(key, ids, len(places)):
                blocks = read_blocks(model, positions, places)
                for row, numbers in zip(keys, blocks, strict=True):
                    if numbers[0]:
                        store.put(MODELS, row, rows.sealed(MODELS, row, numbers.tobytes()))
                    else:
                        store.delete(MODELS, row)
                if is_copied:
                    copies.append(np.column_stack([self.order.ids[positions], blocks]))
            header = {
                "tried": int(np.count_nonzero(counts)),
                "time": segment.time,
                "half_lives": segment.half_lives,
                "copied": sum(each.nbytes for each in copies),
            }
            sums = common.join(model.common_numbers(), COMMON_SUMS)
            rows.put(store, MODELS, _key(key, COMMON), rows.pack(header, sums, *copies))
        return {key: sorted(ids) for key, ids in self.changed.items()}


def split_common(contents: bytes) -> tuple[Body, memoryview, memoryview]:
    """Give a common row without its copies, as a header and sums, and then the copies.

    Each is an arm's id and its row.
    """
    header, data = rows.unpack(contents)
    end = len(data) - header.get("copied", 0)
    return {**header, "copied": 0}, data[:end], data[end:]


def _key(segment: int, arm: int) -> str:
    return f"{segment:x}:{arm:x}"
