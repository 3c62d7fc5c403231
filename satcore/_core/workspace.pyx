"""The base of a long computation: it owns its memory, and can be interrupted."""

from contextvars import ContextVar

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.stdlib cimport free, realloc

# Signals reach only the main thread. Another thread sets this to a function that says when to stop.
cancellation = ContextVar("cancellation", default=None)


cdef class Workspace:
    def __cinit__(self):
        self.blocks = []

    cdef void* take(self, Py_ssize_t count, size_t size) except NULL:
        # NumPy asks for huge pages, which matter on a large graph.
        cdef unsigned char[::1] block = np.zeros((count + 1) * size, dtype=np.uint8)
        self.blocks.append(block)
        return &block[0]

    cdef Index* indices(self, Py_ssize_t count) except NULL:
        return <Index*>self.take(count, sizeof(Index))

    cdef double* numbers(self, Py_ssize_t count) except NULL:
        return <double*>self.take(count, sizeof(double))

    cdef int poll(self) except -1 nogil:
        self.effort = 0
        with gil:
            PyErr_CheckSignals()
            is_cancelled = cancellation.get()
            if is_cancelled is not None and is_cancelled():
                # It is imported here, since its module would slow `import satcore`.
                from concurrent.futures import CancelledError
                raise CancelledError
        return 0


cdef void* resize(void* block, Py_ssize_t count, size_t size) except NULL nogil:
    """For memory that grows without the GIL. A failure leaves the block as it was."""
    block = realloc(block, (count + 1) * size)
    if block == NULL:
        with gil:
            raise MemoryError(f"no memory for {count:,} entries")
    return block


cdef void release(void* block) noexcept nogil:
    free(block)
