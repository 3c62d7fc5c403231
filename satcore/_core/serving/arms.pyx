"""One revision of a catalogue, as requests need it. All segments share it.

An arm has three names: its label for the caller, a hash of that in tickets, and an id in the store.
"""

import numpy as np

cimport cython

from satcore._core.structures cimport NO_ARM


ctypedef fused Number:
    uint32_t
    uint64_t


cdef inline Arm search(const Number* numbers, Arm size, Number wanted) noexcept nogil:
    cdef Arm low = 0, half
    while size > 1:
        half = size // 2
        low += half if numbers[low + half] <= wanted else 0
        size -= half
    return low if numbers[low] == wanted else NO_ARM


@cython.final
cdef class ArmIndex:
    """The labels, keys and ids are in the same order, in which the keys ascend."""

    def __cinit__(self, list labels not None, keys, ids, uint32_t revision):
        if not 0 < len(labels) == len(keys) == len(ids):
            raise ValueError("each arm needs a label, a key and an id")
        order = np.argsort(ids)
        self.catalogue, self.size, self.revision = Catalogue(labels), len(labels), revision
        self.keys, self.ids, self.positions = keys, ids[order], order.astype(np.int32)
        self.excluded = np.zeros(self.size, np.int8)

    def labels(self):
        return list(self.catalogue.labels)

    cdef Arm position_of_key(self, uint64_t key) noexcept nogil:
        return search[uint64_t](&self.keys[0], self.size, key)

    cdef Arm position_of_id(self, uint32_t id) noexcept nogil:
        cdef Arm place = search[uint32_t](&self.ids[0], self.size, id)
        return NO_ARM if place == NO_ARM else self.positions[place]


@cython.no_gc
cdef class ServedSegment:
    """The base of what a Recommender's requests draw from."""

    cdef int count_open(self, Arm arm) except -1 nogil:
        """Count one of this worker's decisions against its arm's cap, until the next sync."""
        return 0
