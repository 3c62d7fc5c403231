from satcore._core.contextual.chances cimport Accuracy, Draw
from satcore._core.contextual.model cimport Model
from satcore._core.contextual.scores cimport Scores
from satcore._core.stream cimport bitgen_t
from satcore._core.structures cimport Arm


ctypedef struct Rule:
    double level  # the score that is good enough; above any score for a baseline
    double slack, margin  # of a threshold that follows the best arm or the control, or else NaN
    Arm control
    double alpha  # the deviations in an upper bound, or below 0 for a draw
    Draw draw


cdef Rule rule_of(Model model, object terms) except *
cdef double level_of(Model model, double threshold) noexcept nogil

# Each needs at least one candidate that has not been dropped.
cdef Arm choose(Scores scores, Rule rule, bitgen_t* rng) noexcept nogil
cdef void list_chances(Scores scores, Rule rule, Accuracy accuracy) noexcept nogil
cdef double level_for(Scores scores, Rule rule) noexcept nogil
cdef bint list_satisfying(Scores scores, double level) noexcept nogil
cdef void list_unsettled(Scores scores, Rule rule, Accuracy accuracy) noexcept nogil
cdef void share_evenly(Scores scores) noexcept nogil
cdef double bound_deviations(Model model, double alpha) noexcept nogil
