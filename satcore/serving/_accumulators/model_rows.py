"""Reads and writes the rows of one contextual model.

They hold the sums of its sites: one row, with the id 0, for what the arms have in common, and one
for each tried arm. Only the common row is in the manifest, since it has the number of the others.

If a fold changes many arms, the common row ends in *copies* of their rows. A thousand workers then
read one large row each, which costs the store far less than thousands of small ones.
"""

from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual import solving
from satcore._core.contextual.blocks import put_blocks, read_blocks
from satcore._core.contextual.model import WATCH_SIZE, Model
from satcore._state import Body
from satcore.contextual._growth import Stamp
from satcore.contextual._packing import BLOCK_SUMS, COMMON_SUMS, packings
from satcore.serving._ledger import rows
from satcore.serving._ledger.catalogue import CatalogueVersion
from satcore.serving._ledger.rows import MODELS
from satcore.serving._stores.protocol import OutOfDateError, Transaction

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

    def tried(self, model: Model) -> list[int]:
        """Give the ids of the arms that have rows."""
        return [*self.ids[is_tried(model)].tolist()]


def read_part(
    order: ArmOrder,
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
        model.put_common(common.numbers(after | {"changes": np.array(header.get("changes", []))}))
    except ValueError as error:
        raise misfit(store, error) from None
    if _own_form(model) != earlier:  # as after a failed transaction that had changed every arm
        ids = {*ids, *order.tried(model)}

    places = block.places(BLOCK_SUMS)
    if uses_copies and len(copied):
        copies = np.frombuffer(copied, "<f8").reshape(-1, 2 + len(places))
        copied_ids = copies[:, 0].astype(np.uint32)
        positions = order.positions(copied_ids)
        put_blocks(model, positions[positions >= 0], places, copies[positions >= 0, 1:])
        ids = ids.difference(copied_ids.tolist())
    size = 8 * (1 + len(places))
    for keys, positions in _in_parts(order, prefix, ids, len(places)):
        found = rows.get(store, MODELS, keys)
        # A row of format version 2 has no watch, which is then empty.
        if not {len(row) for row in found if row is not None} <= {size, size - 8 * WATCH_SIZE}:
            raise misfit(store)
        whole = b"".join([(row or b"").ljust(size, b"\0") for row in found])
        put_blocks(model, positions, places, np.frombuffer(whole, "<f8").reshape(len(keys), -1))
    if np.count_nonzero(model.arm_counts()) != header["tried"]:
        store.damage.add((MODELS, f"{prefix}0"))
    same_prior = all(np.array_equal(before[name], after[name]) for name in _PRIORS)
    solving.solve_later(model, () if same_prior else None)


def _in_parts(
    order: ArmOrder, prefix: str, ids: Collection[int], width: int
) -> Iterator[tuple[list[str], NDArray[np.int32]]]:
    """Give the rows' keys and the positions of those arms that the catalogue has."""
    wanted = np.sort(np.fromiter(ids, np.uint32, len(ids)))
    positions = order.positions(wanted)
    wanted, positions = wanted[positions >= 0], positions[positions >= 0]
    size = 1 + _NUMBERS_IN_PART // width
    for start in range(0, len(wanted), size):
        part = slice(start, start + size)
        yield [f"{prefix}{id:x}" for id in wanted[part].tolist()], positions[part]


def write_part(
    order: ArmOrder, store: Transaction, prefix: str, model: Model, ids: set[int], header: Body
) -> None:
    """Write the common row of a model, or of its amounts, and the rows of these arms."""
    (common, block), numbers = packings(model), model.common_numbers()
    places, copies = block.places(BLOCK_SUMS), []
    is_copied = _FEWEST_COPIES <= len(ids) <= _MOST_NUMBERS_COPIED // len(places)
    for keys, positions in _in_parts(order, prefix, ids, len(places)):
        blocks = read_blocks(model, positions, places)
        data, size = blocks.tobytes(), 8 * blocks.shape[1]
        starts = range(0, len(data), size)
        for row, start, count in zip(keys, starts, blocks[:, 0].tolist(), strict=True):
            if count:
                store.put(MODELS, row, rows.sealed(MODELS, row, data[start : start + size]))
            else:
                store.delete(MODELS, row)
        if is_copied:
            copies.append(np.column_stack([order.ids[positions], blocks]))
    own = {
        "tried": int(np.count_nonzero(model.arm_counts())),
        "changes": common.parts(numbers, ["changes"])["changes"].tolist(),
        "copied": sum(each.nbytes for each in copies),
    }
    sums = common.join(numbers, COMMON_SUMS)
    rows.put(store, MODELS, f"{prefix}0", rows.pack({**header, **own}, sums, *copies))


def parts_of(key: int, model: Model) -> list[tuple[str, Model]]:
    """Give a segment's model and any model of its amounts, each with its keys' prefix."""
    parts = (f"{key:x}:", model), (f"{key:x}+:", model.amounts)
    return [(prefix, part) for prefix, part in parts if part is not None]


def is_tried(model: Model) -> NDArray[np.bool_]:
    """Mark the arms that have a row in a model or its amounts. After damage, the two may differ."""
    own = model.arm_counts() > 0
    return own if model.amounts is None else own | is_tried(model.amounts)


def _own_form(model: Model) -> object:
    """Give what changes whenever the sums of any number of arms have: by scaling, or forgetting."""
    return model.scaling(), model.last_change()[0]


def form_of(model: Model, stamps: tuple[Stamp, Stamp]) -> object:
    return stamps, _own_form(model), model.amounts and _own_form(model.amounts)


def misfit(store: Transaction, error: ValueError | None = None) -> Exception:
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
