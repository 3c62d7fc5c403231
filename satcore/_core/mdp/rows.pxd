# A sparse row that grows without the GIL.

from satcore._core.workspace cimport Index, release, resize


ctypedef struct Entry:
    double value
    Index state


ctypedef struct Row:  # starts as zeros
    Entry* entries
    Index size, capacity


cdef inline int append(Row* row, Index state, double value) except -1 nogil:
    if row.size == row.capacity:
        row.entries = <Entry*>resize(row.entries, 2 * <Py_ssize_t>row.size + 2, sizeof(Entry))
        row.capacity = 2 * row.size + 2
    row.entries[row.size] = Entry(value, state)
    row.size += 1
    return 0


cdef inline void release_rows(Row* rows, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    if rows != NULL:
        for i in range(count):
            release(rows[i].entries)
        release(rows)
