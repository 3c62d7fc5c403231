"""One revision of the catalogue."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from satcore._core.selection.catalogue import Catalogue
from satcore.serving._records import Records, key_of, pack, unpack

# `born` is the revision that added the arm, from 1, and `since` the time of that.
_ARM = np.dtype([("key", "<u8"), ("born", "<u4"), ("since", "<i8")])
UNSYNCED = 2**32 - 1  # the revision on the tickets of a worker that has not seen the store
_ALWAYS = -(2**63)


class Listing:
    """An arm's position is its rank by key. The position `size` stands for an arm that is gone."""

    def __init__(self, arms: Sequence[int | str], records: Records, revision: int) -> None:
        self.arms, self.revision, self.size = tuple(arms), revision, len(arms)
        self._records = records
        self.order = records["key"].argsort()  # from a position to a place in `arms`
        self.positions = self.order.argsort()
        self.keys: NDArray[np.uint64] = records["key"][self.order].astype(np.uint64)
        self.born: NDArray[np.uint32] = np.append(records["born"][self.order], np.uint32(0))
        self._since = np.append(records["since"][self.order], _ALWAYS)
        # Keys are hashes, so their top bits tell almost exactly where they stand.
        bits = self.size.bit_length() + 1
        self._shift, self._ended_keys = np.uint64(64 - bits), np.append(self.keys, ~np.uint64(0))
        self._starts = self.keys.searchsorted(np.arange(1 << bits, dtype=np.uint64) << self._shift)

    @classmethod
    def first(cls, arms: Sequence[int | str]) -> Self:
        records = np.empty(len(arms), _ARM)
        records["key"] = np.fromiter(map(key_of, arms), np.uint64, len(arms))
        records["born"], records["since"] = 1, _ALWAYS
        return cls(arms, records, 1)

    @classmethod
    def decode(cls, value: bytes) -> Self:
        header, records = unpack(value, _ARM)
        arms = header["arms"]
        if len(arms) != len(records) or set(map(type, arms)) not in ({int}, {str}):
            raise ValueError("its catalogue is malformed")
        if not 0 < header["revision"] < UNSYNCED:
            raise ValueError("its catalogue's revision is out of range")
        return cls(arms, records, int(header["revision"]))

    def encode(self) -> bytes:
        return pack({"revision": self.revision, "arms": self.arms}, self._records)

    def catalogue(self, labels: dict[int | str, int | str]) -> Catalogue:
        """`labels` has the objects, such as members of an enum, that stand for some arms."""
        arms = [self.arms[place] for place in self.order.tolist()]
        return Catalogue([labels.get(arm, arm) for arm in arms] if labels else arms)

    def followed_by(self, wanted: "Listing", now: int) -> "Listing":
        records = wanted._records.copy()
        positions = self.find(records["key"])
        kept = positions < self.size
        records["born"] = np.where(kept, self.born[positions], self.revision + 1)
        records["since"] = np.where(kept, self._since[positions], now)
        return Listing(wanted.arms, records, self.revision + 1)

    def find(self, keys: NDArray[np.uint64]) -> NDArray[np.intp]:
        positions = self._starts.take((keys >> self._shift).astype(np.intp))
        behind = np.flatnonzero(self._ended_keys.take(positions) < keys)
        while len(behind):
            positions[behind] += 1
            behind = behind[self._ended_keys[positions[behind]] < keys[behind]]
        return np.where(self._ended_keys.take(positions) == keys, positions, self.size)

    def find_living(self, records: Records) -> NDArray[np.intp]:
        """By `arm` and `born`, so that a re-added arm inherits nothing."""
        positions = self.find(records["arm"])
        return np.where(self.born[positions] == records["born"], positions, self.size)

    def births(self, stamps: Records) -> NDArray[np.uint32]:
        """When each ticket's arm was born, or 0 if it has been removed since it was shown."""
        positions = self.find(stamps["arm"])
        born, revisions = self.born[positions], stamps["revision"]
        gone = (revisions < born) | (
            (revisions == UNSYNCED) & (stamps["time"] < self._since[positions])
        )
        born[gone] = 0
        return born
