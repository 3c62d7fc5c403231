from satcore._core.selection.indexed cimport IndexedKernel
from satcore._core.structures cimport Arm, RankSet


cdef class CandidateSatKernel(IndexedKernel):
    cdef RankSet candidates
    cdef double threshold, scale
    cdef Arm unswept  # the arms at the end of the catalogue that the sweep has yet to pass

    cdef Arm sweep_from(self, Arm start) noexcept nogil
