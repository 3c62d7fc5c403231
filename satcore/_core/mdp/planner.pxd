from satcore._core.mdp.chain cimport Chain
from satcore._core.mdp.model cimport Model
from satcore._core.mdp.propagation cimport Propagator
from satcore._core.stream cimport bitgen_t
from satcore._core.workspace cimport Index, Workspace


cdef enum Improvement:
    NO_IMPROVEMENT
    OF_BIAS
    OF_GAIN


cdef class Planner(Workspace):
    # The answer, by state. The gain and bias are the chain's.
    cdef Index* policy
    cdef Chain chain

    cdef int solve(self, Model model) except -1 nogil
    cdef int break_ties(self, Model model, bitgen_t* rng) except -1 nogil

    cdef double* changes
    cdef Propagator propagator
    cdef bint iterate_values(self, Model model) except -1 nogil
    cdef int find_greedy_changes(self, Model model) except -1 nogil
    cdef void apply_changes(self, Index states) noexcept nogil
    cdef int iterate_policies(self, Model model) except -1 nogil
    cdef int improve_policy(self, Model model, Improvement* found) except -1 nogil
    cdef double largest_reward(self, Model model) noexcept nogil


cdef inline bint reaches(double gain, double threshold) noexcept nogil:
    """A computed gain is good to about twelve digits, and one equal to the threshold reaches it."""
    return gain >= threshold - 1e-10 * (threshold if threshold > 0 else -threshold) - 1e-12
