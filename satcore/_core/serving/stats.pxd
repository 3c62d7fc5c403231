from libc.stdint cimport int64_t, uint32_t


cdef class RowShape:
    cdef Py_ssize_t width, figures, shown, recent, time, watch
    cdef double half_life


# The start of a row. Its figures follow.
ctypedef struct Row:
    uint32_t id
    uint32_t changed  # since the served segment last took it in


cdef enum:
    OPEN = 0  # the column of the open decisions
    # The change detector's columns, from `watch` on. In an arm's row they are the forgotten count,
    # sum, sales and squares, and then a Watch. In the row of the totals they begin with the fields
    # of RecentBatches, in serving/_accumulators/changes.py.
    WATCH_COLUMNS = 10


cdef class StoredStats:
    cdef RowShape layout
    cdef char* block  # the rows, by ascending id
    cdef readonly Py_ssize_t size
    cdef Py_ssize_t capacity

    cdef public object name, threshold, test, last_change
    cdef public tuple warm_starts
    cdef public bint unit_rewards
    cdef public int64_t created_in, since

    cdef Py_ssize_t first_from(self, int64_t id) noexcept nogil
    cdef Py_ssize_t add_rows(self, const uint32_t* ids, const double* changes, Py_ssize_t size,
                             double latest) except -1


cdef inline Row* row_at(StoredStats stats, Py_ssize_t index) noexcept nogil:
    return <Row*>(stats.block + index * (stats.layout.width + 1) * sizeof(double))


cdef inline double* figures_of(Row* row) noexcept nogil:
    return <double*>row + 1
