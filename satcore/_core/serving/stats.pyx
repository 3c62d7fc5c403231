"""A worker's copy of one segment's stored statistics: a row for each arm that has been shown."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, exp2
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memmove, memset

from satcore._core.workspace cimport release, resize

# The widest rows are those of a ContextualCheapest with the most features and limits.
cdef Py_ssize_t WIDEST = 500_000


@cython.final
cdef class RowShape:
    """The places of the columns that compiled code reads. serving/_columns.py names them all.

    The `figures` that a rule learns from begin at `recent`. With a half-life, the columns from
    `shown` on have decayed to the `time` among them. `time` and `watch` are 0 if a row lacks them.
    """

    def __cinit__(self, Py_ssize_t width, Py_ssize_t figures, Py_ssize_t shown, Py_ssize_t recent,
                  Py_ssize_t time, Py_ssize_t watch, double half_life):
        ends = shown + 1, recent + figures, time + 1, watch and watch + WATCH_COLUMNS
        if figures < 2 or min(shown, recent, time, watch) < 0 or not max(ends) <= width <= WIDEST:
            raise ValueError("its columns do not fit a row")
        self.width, self.figures, self.shown, self.recent = width, figures, shown, recent
        self.time, self.watch, self.half_life = time, watch, half_life

    def decay_to(self, rows, now):
        """Decay rows in place, each from its own time until `now`, if there is a half-life."""
        if self.time:
            kept = np.exp2(np.minimum(rows[:, self.time] - now, 0) / self.half_life)[:, None]
            rows[:, self.shown:self.time] *= kept
            rows[:, self.time + 1:] *= kept


cdef void add_figures(RowShape layout, double* figures, const double* change,
                      double latest) noexcept nogil:
    """Add a change to a row. Of their decaying figures, the older decay to the newer's time."""
    cdef Py_ssize_t i, time = layout.time
    cdef bint decays = False
    for i in range(layout.shown if time else layout.width):
        figures[i] += change[i]
    for i in range(layout.shown, layout.width if time else 0):
        decays |= change[i] != 0 and i != time
    if not decays:
        return
    cdef double before = min(figures[time], latest), after = max(before, change[time])
    cdef double kept = exp2((before - after) / layout.half_life)
    cdef double added = exp2((change[time] - after) / layout.half_life)
    for i in range(layout.shown, layout.width):
        figures[i] = figures[i] * kept + change[i] * added
    figures[time] = after


@cython.final
@cython.no_gc
cdef class StoredStats:
    """The rows are sorted by the arms' ids. The id 0 has the totals of all the decisions.

    Attributes:
        name: The segment's, or None if a version 1 store knew it only from rewards.
        threshold: The one that `set_threshold` stored, as JSON holds it, or None.
        test: The plan of the test that this segment is, or None.
        last_change: The last one that was detected, or None. It has an id for each arm.
        warm_starts: The keys of those that have been applied.
        unit_rewards: Whether no reward has left [0, 1].
        created_in: The number of the journal entry that created the segment.
        since: Decisions up to this time belong to a deleted segment of the same name.
    """

    def __cinit__(self, RowShape layout not None):
        self.layout, self.warm_starts, self.unit_rewards = layout, (), True
        self.since = -(<int64_t>1 << 62)

    def __dealloc__(self):
        release(self.block)

    cdef Py_ssize_t first_from(self, int64_t id) noexcept nogil:
        cdef Py_ssize_t middle, low = 0, high = self.size
        while low < high:
            middle = (low + high) // 2
            if row_at(self, middle).id < id:
                low = middle + 1
            else:
                high = middle
        return low

    cdef Py_ssize_t add_rows(self, const uint32_t* ids, const double* changes, Py_ssize_t size,
                             double latest) except -1:
        """Add changes, by ascending id, and return the number of new rows.

        A row that has decayed to a time after `latest` is taken to have decayed only to that.
        """
        cdef Py_ssize_t width = self.layout.width, row_bytes = (width + 1) * sizeof(double)
        cdef Py_ssize_t i, place, new = 0, end = self.size
        cdef Row* row
        for i in range(size):
            if i and ids[i] <= ids[i - 1]:
                raise ValueError("its arms are out of order")
            place = self.first_from(ids[i])
            new += place == self.size or row_at(self, place).id != ids[i]
        if self.size + new > self.capacity:
            place = self.size + new + self.size // 8
            self.block = <char*>resize(self.block, place - 1, row_bytes)
            self.capacity = place
        # From the end, so that each old row moves only once. `self.size` bounds those yet to move.
        cdef Py_ssize_t shift = new
        for i in range(size - 1, -1, -1):
            place = self.first_from(<int64_t>ids[i] + 1)
            if shift:
                memmove(
                    row_at(self, place + shift), row_at(self, place),
                    (self.size - place) * row_bytes,
                )
            self.size = place
            if place and row_at(self, place - 1).id == ids[i]:
                row = row_at(self, place - 1)
            else:
                shift -= 1
                row = row_at(self, place + shift)
                memset(row, 0, row_bytes)
                row.id = ids[i]
                if self.layout.time:
                    figures_of(row)[self.layout.time] = -9e15  # before any clock's time
            row.changed = True
            add_figures(self.layout, figures_of(row), changes + i * width, latest)
        self.size = end + new
        return new

    def add(self, const uint32_t[::1] ids not None, const double[:, ::1] changes not None):
        """Add figures to the rows with these ascending ids, and return the number of new rows."""
        if changes.shape[0] != ids.shape[0] or changes.shape[1] != self.layout.width:
            raise ValueError("its figures do not fit its arms")
        return self.add_rows(&ids[0], &changes[0, 0], len(ids), INFINITY) if len(ids) else 0

    def total(self, Py_ssize_t column):
        """Give one figure of the row of the totals, which is 0 if there is none."""
        if not 0 <= column < self.layout.width:
            raise IndexError(f"a row has no column {column}")
        has_totals = self.size and row_at(self, 0).id == 0
        return figures_of(row_at(self, 0))[column] if has_totals else 0.0

    def rows(self, int64_t first=0, int64_t end=1 << 32):
        """Copy the ids and the figures of the rows with ids from `first` up to `end`."""
        cdef Py_ssize_t i, start = self.first_from(first)
        cdef Py_ssize_t size = max(0, self.first_from(end) - start), width = self.layout.width
        ids, figures = np.empty(size, np.uint32), np.empty((size, width))
        cdef uint32_t[::1] id_view = ids
        cdef double[:, ::1] figure_view = figures
        for i in range(size):
            id_view[i] = row_at(self, start + i).id
            memcpy(&figure_view[i, 0], figures_of(row_at(self, start + i)), width * sizeof(double))
        return ids, figures

    def rows_at(self, const uint32_t[::1] ids not None, double now):
        """Copy the figures of those ids, decayed to that time. An id without a row has zeros."""
        cdef Py_ssize_t i, place, width = self.layout.width
        figures = np.zeros((ids.shape[0], width))
        cdef double[:, ::1] view = figures
        for i in range(ids.shape[0]):
            place = self.first_from(ids[i])
            if place < self.size and row_at(self, place).id == ids[i]:
                memcpy(&view[i, 0], figures_of(row_at(self, place)), width * sizeof(double))
        self.layout.decay_to(figures, now)
        return figures

    def keep_only(self, const uint32_t[::1] living not None):
        """Drop the rows of arms whose ids are not among these ascending ones, and list the ids."""
        cdef Py_ssize_t i, middle, low, high, kept = 0
        cdef uint32_t id
        cdef list dropped = []
        for i in range(self.size):
            id, low, high = row_at(self, i).id, 0, len(living)
            while low < high:
                middle = (low + high) // 2
                if living[middle] < id:
                    low = middle + 1
                else:
                    high = middle
            if id and (low == len(living) or living[low] != id):
                dropped.append(id)
                continue
            memmove(row_at(self, kept), row_at(self, i), (self.layout.width + 1) * sizeof(double))
            kept += 1
        self.size = kept
        return dropped


def sum_runs(const double[:, ::1] rows not None, const Py_ssize_t[::1] starts not None):
    """Add up the rows from each start to the next. numpy.add.reduceat would hold the GIL."""
    found = np.zeros((starts.shape[0], rows.shape[1]))
    cdef double[:, ::1] sums = found
    cdef Py_ssize_t row, column, run = -1
    with nogil:
        for row in range(rows.shape[0]):
            run += run + 1 < starts.shape[0] and starts[run + 1] == row
            for column in range(rows.shape[1] if run >= 0 else 0):
                sums[run, column] += rows[row, column]
    return found


def apply_changes(dict segments not None, const uint64_t[:, ::1] pages not None,
                  const uint32_t[::1] ids not None, const double[:, ::1] changes not None,
                  int64_t entry, double latest, dict saved_at not None, dict unsaved not None,
                  set touched not None):
    """Add one journal entry's changes to the segments, and return the number of new rows.

    A row of `pages` is a segment's key, a page's number, and the end of its changes. Each page that
    changes goes into `unsaved`, and its segment's key into `touched`, even if it is unknown. A page
    that was saved after this entry, as `saved_at` tells, has the changes already.
    """
    cdef Py_ssize_t i, start, end = 0, new = 0
    cdef StoredStats stats
    if pages.shape[1] != 3 or changes.shape[0] != ids.shape[0]:
        raise ValueError("its figures do not fit its arms")
    for i in range(pages.shape[0]):
        start, end = end, <Py_ssize_t>pages[i, 2]
        if not start < end <= ids.shape[0]:
            raise ValueError("its pages do not fit its arms")
        if i % 64 == 63:
            with nogil:  # gives waiting requests a turn
                pass
        key = pages[i, 0]
        page = key, pages[i, 1]
        touched.add(key)
        stats = segments.get(key)
        if stats is None or entry < stats.created_in or saved_at.get(page, 0) >= entry:
            continue
        if changes.shape[1] != stats.layout.width:
            raise ValueError("its figures do not fit its arms")
        new += stats.add_rows(&ids[start], &changes[start, 0], end - start, latest)
        unsaved.setdefault(page, entry)
    return new
