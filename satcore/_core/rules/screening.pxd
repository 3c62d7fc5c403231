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

    # A rule overrides this, so that a simulation can leap over its draws. It gives the mean up to
    # which an arm gives the rule no cause to do anything but draw, however its count grows; or NaN
    # if the arm gives it cause now.
    cdef double draws_up_to(self, Arm arm) noexcept nogil


# For a simulation that draws the leader and one rival itself.
cdef void screen_rivals(ScreeningKernel kernel, Arm leader) noexcept nogil
cdef void screen_arm(ScreeningKernel kernel, Arm arm, bint is_screened) noexcept nogil
cdef bint is_beaten(ScreeningKernel kernel, Arm rival, double value) noexcept nogil


cdef inline void set_in_heap(double* sums, size_t node, double value) noexcept nogil:
    """Set a leaf of a heap of sums, and the sums above it."""
    while node and sums[node] != value:
        sums[node] = value
        if node > 1:
            value += sums[node ^ 1]
        node >>= 1


cdef inline void sum_heap(double* sums, Py_ssize_t leaves) noexcept nogil:
    """Compute all the sums of a heap from its leaves."""
    cdef Py_ssize_t node
    for node in range(leaves - 1, 0, -1):
        sums[node] = sums[2 * node] + sums[2 * node + 1]
