from satcore._core.rules.screening cimport ScreeningKernel
from satcore._core.structures cimport Arm, Tournament


cdef class RelativeKernel(ScreeningKernel):
    cdef double slack, margin  # one of the two is NaN
    cdef bint samples  # if it has not settled; a served kernel leaves that to its segment

    cdef Tournament candidates, rivals
    cdef Arm set_aside  # the last leader, which is left out of `rivals`
    cdef double* successes  # by arm, rounded down, so that their sum is exact
    cdef double total_successes
    cdef double deviations, deviations_at  # a cache: the caution at that total

    cdef Arm settled_arm(self) noexcept nogil
    cdef double best_rival(self, Arm leader, double deviations) noexcept nogil
