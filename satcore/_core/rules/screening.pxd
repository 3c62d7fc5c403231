from satcore._core.models.family cimport Belief, beta_belief, normal_belief
from satcore._core.models.revenue cimport revenue_belief, untried_belief
from satcore._core.selection.indexed cimport IndexedKernel
from satcore._core.stream cimport bitgen_t
from satcore._core.structures cimport Arm, likely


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
    cdef Belief prior
    cdef double scale
    cdef bint gaussian  # if not, the beliefs are Beta distributions

    # These decide how the stream is used, so they are saved.
    cdef bint tuned
    cdef Cutoff cutoff
    cdef double work_since_tuning  # saved as "debt"

    cdef double* hazards  # a heap of sums; infinite for an arm that is always drawn
    cdef bint built

    cdef Arm pick_largest_draw(self) noexcept nogil


cdef inline Belief belief_of(ScreeningKernel kernel, Arm arm) noexcept nogil:
    cdef double count = kernel.tallies[arm].count, sum = kernel.tallies[arm].sum
    if likely(kernel.bernoulli):
        return beta_belief(kernel.prior, count, sum)
    if kernel.gaussian:
        return normal_belief(kernel.prior, kernel.scale, count, sum)
    return revenue_belief(kernel.prior, kernel.pool, kernel.tallies[arm], kernel.amounts[arm].sales)


cdef inline Belief prior_belief(ScreeningKernel kernel) noexcept nogil:
    return untried_belief(kernel.prior) if kernel.revenue else kernel.prior
