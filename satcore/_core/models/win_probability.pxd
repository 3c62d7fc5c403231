from satcore._core.models.family cimport Family, Posterior


cdef class WinProbability:
    cdef Family family
    cdef double tolerance  # bounds one cell's error; those of neighbouring cells largely cancel
    cdef Posterior* posteriors  # the input of compute(), which the caller fills
    cdef Py_ssize_t capacity

    # Scratch: the posteriors that may win, and a stack of their ln F at points.
    cdef Posterior* contenders
    cdef Py_ssize_t contending
    cdef double* stack
    cdef Py_ssize_t stack_size

    cdef int reserve(self, Py_ssize_t size) except -1 nogil
    # For each of the first `size` posteriors, the chance that one of its copies wins.
    cdef int compute(self, Py_ssize_t size, double* chances) except -1 nogil

    cdef double* push(self, Py_ssize_t depth, double place) except NULL nogil
    cdef int integrate(self, double start, double end, double* gathered) except -1 nogil
