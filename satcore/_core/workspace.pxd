from libc.stdint cimport int32_t, int64_t

ctypedef int32_t Index  # a node, an arc, a state, an action or a pair of those two


cdef enum:
    NONE = -1
    # Work, in units of about one memory access, after which a long computation looks for Ctrl-C.
    POLL_EFFORT = 1 << 21


cdef class Workspace:
    cdef list blocks
    cdef int64_t effort

    # These give zeroed memory that lives as long as the workspace.
    cdef void* take(self, Py_ssize_t count, size_t size) except NULL
    cdef Index* indices(self, Py_ssize_t count) except NULL
    cdef double* numbers(self, Py_ssize_t count) except NULL

    cdef int poll(self) except -1 nogil


cdef void* resize(void* block, Py_ssize_t count, size_t size) except NULL nogil
cdef void release(void* block) noexcept nogil


cdef inline int spend(Workspace workspace, int64_t effort) except -1 nogil:
    workspace.effort += effort
    return workspace.poll() if workspace.effort > POLL_EFFORT else 0
