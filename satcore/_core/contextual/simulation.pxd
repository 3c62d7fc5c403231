from libc.stdint cimport int64_t

from satcore._core.stream cimport Stream
from satcore._core.structures cimport Arm


cdef enum:
    MEASURES = 3
    COST = 3  # with costs, this measure and the mean reward follow the regrets
    MEAN_REWARD = 4


ctypedef struct Feedback:
    int64_t row
    double reward
    Arm arm


cdef class RowRun:
    cdef const double[:, ::1] means, measured, costs, levels
    cdef bint is_bernoulli
    cdef double noise
    cdef const int64_t[::1] checkpoints
    cdef int64_t horizon, delay
    cdef Stream stream
    cdef readonly int64_t step

    cdef int64_t[::1] order  # this pass's rows so far, and then the others
    cdef int64_t[::1] pulls
    cdef double regret[MEAN_REWARD + 1]
    cdef double[:, ::1] recorded  # by measure and checkpoint
    cdef Py_ssize_t checkpoints_passed
    cdef unsigned char[::1] waiting  # a ring of Feedback; empty if none is seen by the horizon

    cdef int64_t next_row(self) noexcept nogil
    cdef bint play(self, Feedback* feedback) noexcept nogil
