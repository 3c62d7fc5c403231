from satcore._core.mdp.chain cimport Chain
from satcore._core.mdp.model cimport Model
from satcore._core.stream cimport bitgen_t
from satcore._core.workspace cimport Index, Workspace


ctypedef struct Merit:  # of an action, against its state's gain and bias
    double drift        # the change of gain that it leads to, or 0 if that is within rounding
    double advantage
    double noise        # an advantage up to this may be rounding


cdef class Planner(Workspace):
    # The answer, by state. The gain and bias are the chain's.
    cdef Index* policy
    cdef Chain chain
    cdef double scale  # the size of the policy's rewards, to which tolerances are relative

    cdef int solve(self, Model model) except -1 nogil
    cdef void break_ties(self, Model model, bitgen_t* rng) noexcept nogil

    cdef double* changes
    cdef bint iterate_values(self, Model model) except -1 nogil
    cdef void find_greedy_changes(self, Model model) noexcept nogil
    cdef void apply_changes(self, Index states) noexcept nogil
    cdef int iterate_policies(self, Model model) except -1 nogil
    cdef void measure_rewards(self, Model model) noexcept nogil
    cdef Merit merit(self, Model model, Index state, Index action) noexcept nogil


cdef inline bint reaches(double gain, double threshold) noexcept nogil:
    """A computed gain is good to about twelve digits, and one equal to the threshold reaches it."""
    return gain >= threshold - 1e-10 * (threshold if threshold > 0 else -threshold) - 1e-12
