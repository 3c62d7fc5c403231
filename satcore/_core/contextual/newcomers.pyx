"""Counts the categories that have no weight of their own, in bounded memory.

When the counters are full, each loses 1 (Misra and Gries 1982), so ids fall out and frequent
categories stay. A category may be personal data, so its text is kept only once it is frequent.
"""

from zlib import crc32

cimport cython
from cpython.exc cimport PyErr_CheckSignals

from satcore._core.contextual.encoding cimport folded

cdef Py_ssize_t FEWEST_SIGHTINGS = 10
cdef Py_ssize_t MOST_COUNTERS = 500
cdef Py_ssize_t LONGEST_CATEGORY = 200


@cython.final
cdef class Newcomers:
    """A category is *due* to be considered after 10 sightings, and again each time they double."""

    def __cinit__(self):
        self.counts, self.frequent = {}, {}

    cpdef bint note(self, unknown) except -1:
        """Count these pairs of a feature and a category once, and tell whether any is due."""
        for name, category in unknown:
            self.add(name, category, 1)
        return len(self.frequent) > 0

    cpdef Py_ssize_t add(self, str name, str category, Py_ssize_t count) except -1:
        """Count a category that many times more, and give its count."""
        if len(category) > LONGEST_CATEGORY:
            return 0
        key = crc32(f"{name}={folded(category)}".encode(errors="replace")) >> 8
        cdef Py_ssize_t before = self.counts.get(key, 0), due_at = FEWEST_SIGHTINGS
        while due_at <= before < 1 << 29:
            due_at *= 2
        count = min(max(before, 0) + max(count, 0), 1 << 29)
        if before < due_at <= count and len(self.frequent) < MOST_COUNTERS:
            self.frequent[name, category] = count
        self.counts[key] = count
        if len(self.counts) > MOST_COUNTERS:
            self.counts = {key: each - 1 for key, each in self.counts.copy().items() if each > 1}
        return count

    def add_all(self, dict counts not None):
        """Count a batch, whose counts are by feature and category. The frequent ones go first."""
        for name, category in sorted(counts, key=counts.get, reverse=True):
            self.add(name, category, counts[name, category])
            PyErr_CheckSignals()

    def due(self):
        return self.frequent.copy()

    def settle(self, due):
        """Note that these have been considered."""
        for each in due:
            self.frequent.pop(each, None)
