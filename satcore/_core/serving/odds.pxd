from satcore._core.models.contest cimport Contest
from satcore._core.stream cimport bitgen_t
from satcore._core.structures cimport Arm


cdef class Odds:
    cdef Arm* arms       # ascending; only those with a chance
    cdef double* chances
    cdef double* passed  # the chances up to and including each
    cdef Arm size, capacity

    cdef int reserve(self, Arm size) except -1 nogil
    # Requires that self.arms lists that many arms.
    cdef int weigh(self, Contest contest, Arm size) except -1 nogil
    cdef double chance(self, Arm arm) noexcept nogil
    cdef Arm draw(self, bitgen_t* rng) noexcept nogil
