from satcore._core.structures cimport Arm


ctypedef struct Entrant:
    double first, second  # (alpha, beta), or (mean, standard deviation)
    double low, high      # its draws all but never fall outside these
    double copies         # the arms that share this posterior
    double constant       # whatever the family can compute ahead


cdef class Contest:
    cdef Entrant* entrants
    cdef Arm size
    cdef double tolerance  # bounds one cell's error; those of neighbouring cells largely cancel

    # Scratch of weigh: the entrants that may win, and a stack of their ln F at points.
    cdef Entrant* contenders
    cdef Arm contending
    cdef double* stack
    cdef Py_ssize_t stack_size

    # Fills `chances` in the order of `arms`, or for every entrant if that is NULL.
    cdef int weigh(self, const Arm* arms, Arm size, double* chances) except -1 nogil

    # A family overrides these two.
    cdef void describe(self, Entrant* entrant) noexcept nogil
    cdef int log_cdfs(self, double x, double* logs) except -1 nogil

    cdef double* push(self, Py_ssize_t depth, double x) except NULL nogil
    cdef int integrate(self, double start, double end, double* gathered) except -1 nogil
