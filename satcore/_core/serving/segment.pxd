from satcore._core.models.revenue cimport Amounts
from satcore._core.selection.kernel cimport Kernel, Tally
from satcore._core.serving.arms cimport ServedSegment
from satcore._core.serving.grid cimport ThompsonGrid
from satcore._core.serving.live_rule cimport LiveRule
from satcore._core.serving.permutation cimport Permutation, index_of
from satcore._core.serving.stats cimport Row, StoredStats
from satcore._core.serving.table cimport ProbabilityTable
from satcore._core.structures cimport NO_ARM, Arm


cdef enum:
    NEEDS_REBUILD = -2


# The first figures of a row, which a rule learns from. Only a family with amounts has the last two.
cdef enum:
    SEEN, SUM, SALES, SQUARES


cdef class Segment(ServedSegment):
    cdef LiveRule rule
    cdef StoredStats built_from  # or None
    cdef double built_at  # the time to which its tallies have decayed
    cdef object stored_threshold  # that `built_from` had then
    cdef bint unit_rewards
    cdef bint has_learned  # an update that is under way has changed a tally

    # The arms with observations come first in `slots`, and an arm's index there is its slot.
    cdef Permutation slots
    cdef Arm size, capacity
    cdef Kernel kernel  # by slot, or None if there is none. A capped arm is excluded from it.
    cdef double* cap_left  # by slot: the decisions that the arm may still open
    cdef double* synced_cap_left  # the same, as of the last sync
    cdef Arm control  # the arm that the threshold follows, or NO_ARM

    # First the tried arms, then the untried ones that are capped, then the other untried ones.
    cdef Permutation trials  # kept only if the rule or `trial` needs it
    cdef Arm tried, capped
    cdef bint tracks_trials
    cdef Permutation held  # the untried arms that were at their caps at the last sync come first
    cdef Arm held_size

    cdef const Arm[::1] breaking  # the arms that break a limit, the worst first; or None

    cdef double* shares  # by arm, once `user=` has needed them since the last sync; else NULL

    # The Thompson draw among all arms, if the rule makes one: a table for few slots, else a grid.
    cdef ProbabilityTable table
    cdef ThompsonGrid grid

    cdef void bar_if_capped(self, Arm slot, double left) noexcept nogil
    cdef Py_ssize_t update(self, Py_ssize_t start) except -1

    cdef double weight_of(self, Row* row) noexcept nogil
    cdef double figure_of(self, Row* row, Py_ssize_t column) noexcept nogil
    cdef Amounts amounts_of(self, Row* row) noexcept nogil
    cdef int set_held(self, Arm arm, bint held) except -1 nogil
    cdef Tally tally_of(self, Row* row) noexcept nogil
    cdef int build(self, int cells, bint outgrown) except -1
    cdef int take_row(self, Row* row) except -1
    cdef int set_cap(self, Arm arm, Arm slot, Tally tally, double open) except -1 nogil
    cdef int set_trial(self, Arm arm, bint tried, bint capped) except -1 nogil


cdef inline Arm slot_of(Segment segment, Arm arm) noexcept nogil:
    cdef Arm index = index_of(&segment.slots, arm)
    return index if index < segment.size else NO_ARM


cdef inline bint is_untried(Segment segment, Arm slot) noexcept nogil:
    return slot == NO_ARM or segment.kernel.tallies[slot].count < 1


cdef inline bint awaits_trial(Segment segment, Arm arm) noexcept nogil:
    """Whether an arm is untried and under its cap, in a segment that tracks that."""
    return index_of(&segment.trials, arm) >= segment.tried + segment.capped


cdef inline bint is_held(Segment segment, Arm arm) noexcept nogil:
    return index_of(&segment.held, arm) < segment.held_size
