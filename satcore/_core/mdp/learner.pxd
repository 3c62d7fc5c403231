from libc.stdint cimport int64_t

from satcore._core.mdp.model cimport Model
from satcore._core.mdp.planner cimport Planner
from satcore._core.mdp.rows cimport Row
from satcore._core.stream cimport Stream, bitgen_t, draw_below
from satcore._core.workspace cimport NONE, Index, Workspace


cdef enum Phase:
    UNPLANNED  # the next choice starts an episode
    FOLLOWING  # the episode plays `policy`
    SAMPLING   # the episode gathers samples, and has no gain of its own


cdef class LearnerKernel(Workspace):
    cdef readonly Index states, actions
    cdef readonly bint deterministic  # it takes any reward, but no second successor of a pair
    cdef Stream stream
    cdef bitgen_t* rng

    # What is saved: the successors, and the arrays that were asked for with `remember`.
    cdef Row* successors  # by pair: counts, in the order of the states
    cdef dict memory
    cdef double* visits   # by pair
    cdef double* sums
    cdef double* limits   # the visits at which an episode ends on doubling
    cdef Index* policy    # by state, or NONE
    cdef Index* phase
    cdef Index* allowed   # by pair: whether it may be played. Each state has one that may.

    cdef double steps      # the sum of the visits
    cdef Index allowed_pairs
    cdef int64_t episodes  # since it was loaded: tells a simulation when the policy may change
    cdef Model model       # scratch, as is the planner
    cdef Planner planner

    cdef void* remember(self, str name, object dtype, Py_ssize_t size, low, high) except NULL

    # Replace the flags of a run of states. A change ends the episode.
    cdef bint allow(self, Index first_state, const unsigned char[:, ::1] flags) except -1

    # If this is interrupted, the phase is UNPLANNED.
    cdef Index choose(self, Index state) except -1 nogil
    cdef int plan(self, Index state) except -1 nogil
    # A failure changes nothing.
    cdef int record(self, Index state, Index action, double reward,
                    Index next_state) except -1 nogil

    cdef void begin_episode(self, Phase phase) noexcept nogil
    cdef int estimate(self) except -1 nogil
    cdef int follow_optimum(self) except -1 nogil
    cdef int follow_scores(self, const double* scores) except -1 nogil
    cdef bint satisfies(self, Index state, double threshold) except -1 nogil


cdef inline bint continues(LearnerKernel kernel, Index state) noexcept nogil:
    """Whether the episode has an action here that it may play again before doubling."""
    cdef Index pair = state * kernel.actions + kernel.policy[state]
    return (
        kernel.phase[0] != UNPLANNED
        and kernel.policy[state] != NONE
        and kernel.visits[pair] < kernel.limits[pair]
    )


cdef inline Index draw_best(const double* scores, Index size, bitgen_t* rng) noexcept nogil:
    """Uniform among the scores that only rounding sets apart from the largest."""
    cdef double best = scores[0]
    cdef Index i, ties = 0
    for i in range(size):
        best = max(best, scores[i])
    best -= 1e-13 * (best if best > 0 else -best)
    for i in range(size):
        ties += scores[i] >= best
    ties = <Index>draw_below(rng, ties) if ties else 0
    for i in range(size):
        ties -= scores[i] >= best
        if ties < 0:
            return i
    return 0
