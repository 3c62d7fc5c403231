from libc.stdint cimport int64_t

from satcore._core.models.win_probability cimport WinProbability
from satcore._core.selection.eligibility cimport Eligibility
from satcore._core.serving.grid cimport CellChances
from satcore._core.serving.segment cimport Segment
from satcore._core.serving.table cimport ProbabilityTable
from satcore._core.stream cimport bitgen_t
from satcore._core.structures cimport Arm


cdef class Request:
    cdef Segment segment
    cdef bitgen_t* rng
    cdef Eligibility eligible
    cdef Arm untried, awaiting  # eligible arms that are untried; and those of them under their caps
    cdef int64_t effort

    # The Thompson draw: from `cells` if that is set, or else from `table`.
    cdef Arm weighed_at  # the number of excluded arms when they were last set, or -1
    cdef const CellChances* cells
    cdef const ProbabilityTable* table
    cdef double ruled_out  # the share of the table that excluded arms hold
    cdef Arm slotless  # eligible arms without a slot
    cdef Arm excluded_from_grid  # how many of the excluded arms have been taken out of the grid

    # Scratch.
    cdef WinProbability calculator
    cdef ProbabilityTable own_table
    cdef Arm* uncapped
    cdef double* chances
    cdef Py_ssize_t capacity

    # From opening to closing, no Python code may run.
    cdef int open(self, Segment segment, list among, list exclude, Py_ssize_t picks,
                  bint listed) except -1
    cdef Arm draw(self, double* propensity) except -1 nogil
    cdef void drop(self, Arm arm) noexcept nogil
    cdef void drop_breaking(self) noexcept nogil
    cdef void close(self) noexcept

    cdef int reserve(self, Py_ssize_t size) except -1
    cdef void count(self, Arm arm, int sign) noexcept nogil
    cdef void exclude(self, Arm arm) noexcept nogil
    cdef bint prefers_untried(self, const double* cap_left) noexcept nogil
    cdef bint offer_uncapped(self, const double* cap_left) noexcept nogil
    cdef Arm draw_uniform_arm(self, int kind) noexcept nogil
    cdef double chance_by_rule(self, Arm slot) noexcept nogil
    cdef int weigh(self) except -1 nogil
    cdef int weigh_table(self) except -1 nogil
    cdef Arm draw_thompson(self) except -1 nogil
    cdef double chance_by_thompson(self, Arm slot) except -1 nogil
