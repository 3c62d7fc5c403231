from libc.stdint cimport uint64_t

from satcore._core.contextual.model cimport Model
from satcore._core.contextual.rule cimport Rule
from satcore._core.contextual.scores cimport Scores
from satcore._core.serving.arms cimport ServedSegment
from satcore._core.stream cimport bitgen_t
from satcore._core.structures cimport Arm


cdef class ModelSegment(ServedSegment):
    cdef readonly Model model
    cdef readonly object threshold, spec
    cdef Rule rule
    cdef double explore, trial
    # By position: the closed decisions, and how many more may be open; now and at the last sync.
    cdef const double[::1] closed, synced_cap_left
    cdef double[::1] cap_left

    # Each gives a candidate's place. At least one must remain.
    cdef Arm draw(self, Scores scores, bitgen_t* rng, double* propensity) noexcept nogil
    cdef Arm draw_for_user(self, Scores scores, uint64_t user, double* propensity) noexcept nogil
