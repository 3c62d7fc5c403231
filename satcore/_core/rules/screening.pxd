from satcore._core.models.family cimport Belief
from satcore._core.selection.indexed cimport IndexedKernel
from satcore._core.stream cimport bitgen_t
from satcore._core.structures cimport Arm


cdef extern from "satcore/posterior.h" nogil:
    ctypedef struct Cutoff "sat_cutoff":
        double level

    double sat_draw_beta(bitgen_t* rng, Belief belief)
    Cutoff sat_beta_cutoff(double level)
    double sat_beta_decay(Belief belief, Cutoff cutoff)
    double sat_beta_tail(Belief belief, Cutoff cutoff)
    double sat_beta_shortfall(Belief belief, Cutoff cutoff, double past)
    double sat_normal_tail(Belief belief, double level)


cdef class ScreeningKernel(IndexedKernel):
    # These decide how the stream is used, so they are saved.
    cdef bint tuned
    cdef Cutoff cutoff
    cdef double work_since_tuning  # saved as "debt"

    cdef double* hazards  # a heap of sums; infinite for an arm that is always drawn
    cdef bint built
