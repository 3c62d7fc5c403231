from libc.stdint cimport int64_t, uint64_t

from satcore._core.serving.arms cimport ServedSegment
from satcore._core.serving.queue cimport QueuedDecision
from satcore._core.serving.shares cimport scramble
from satcore._core.serving.slots cimport Slots, position_of
from satcore._core.serving.tickets cimport DecisionId
from satcore._core.serving.worker cimport WorkerCore
from satcore._core.structures cimport Arm


ctypedef struct Pick:
    QueuedDecision decision
    Arm arm, pair_row
    double propensity
    bint restricted


# What all of one request's picks have in common, and how far they have come.
ctypedef struct Demand:
    int64_t now
    const uint64_t* user
    Slots slots
    double* context       # encoded, if the policy is contextual
    Py_ssize_t first      # the picks that the slate has already...
    Py_ssize_t wanted     # ...and those that are to be drawn now
    Py_ssize_t eligible   # the arms to draw them from, which draw_picks() counts
    int64_t effort        # that drawing them took


cdef class CatalogueCore(WorkerCore):
    cdef readonly object new_segment  # makes one that has learned nothing, from its name

    # A subclass overrides these three.
    # Check and encode a request's context, and give whatever the other two need of it.
    cdef object read_context(self, double* encoded, object context, object pairs, object among)
    # Draw and queue decisions, and return their number. It may stop early, to look for Ctrl-C.
    # The caller holds the critical section of `guard`.
    cdef Py_ssize_t draw_picks(self, ServedSegment segment, Demand* demand, Pick* picks, list among,
                               list exclude, object context) except -1
    cdef int add_context(self, object decision, const Pick* pick, object context) except -1

    cdef list serve(self, Py_ssize_t size, object segment, object among, object exclude,
                    object user, object context, object pairs)
    cdef int64_t decide_at(self, str name, int64_t now, object context, Pick* pick) except -1
    cdef int open_segment(self, str name) except -1
    cdef ServedSegment enter(self, str name)
    cdef int extend(self, list decisions, Py_ssize_t size, Demand* demand, str name, list among,
                    list exclude, object context, int64_t reading) except -1


cdef inline void name_pick(Pick* pick, Demand* demand, ServedSegment segment,
                           Py_ssize_t made) noexcept:
    """Give a pick its id and its slot, once it has its arm. `made` picks have come before it."""
    pick.restricted = demand.eligible - made < segment.arms.size
    pick.decision.id = DecisionId(
        0, 0, demand.now, segment.key, segment.arms.keys[pick.arm], segment.arms.revision
    )
    pick.decision.position = position_of(
        &demand.slots, demand.first + made, min(demand.wanted, demand.eligible) - made
    )


cdef inline uint64_t racer(const Demand* demand, Py_ssize_t made) noexcept:
    """Give the user's hash for a pick. Each has a race of its own, so that they are independent."""
    return demand.user[0] ^ scramble(demand.first + made)
