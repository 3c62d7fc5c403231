from libc.stdint cimport uint32_t, uint64_t

from satcore._core.selection.catalogue cimport Catalogue
from satcore._core.models.contest cimport Contest
from satcore._core.selection.kernel cimport Kernel
from satcore._core.serving.odds cimport Odds
from satcore._core.structures cimport Arm
from satcore._core.workspace cimport Workspace


ctypedef struct Request:
    Arm* memory
    Arm* among       # the eligible arms, ascending; or NULL for all but the barred
    Arm* uncapped    # scratch beside among
    Arm* barred      # the excluded arms and the earlier picks
    Arm barred_size
    Arm eligible, untried  # how many arms are eligible, and how many of those are untried
    bint restricted_odds   # they stand in for the segment's
    double odds_barred     # the share of the odds that barred arms have; 1 until they are known


cdef class Segment(Workspace):
    cdef uint64_t key
    cdef uint32_t revision
    cdef readonly object basis  # what the façade built it from
    cdef Catalogue catalogue
    cdef const uint64_t[::1] arm_keys  # ascending

    cdef Kernel kernel  # in which an arm is hidden while it is capped or barred
    cdef double explore, trial
    cdef double[::1] room  # the decisions that an arm may open before it is capped
    cdef double* chances
    cdef char* is_barred
    cdef Arm* untried
    cdef Arm untried_size
    cdef Contest contest  # or None
    cdef Odds odds, restricted_odds

    # Between opening and closing no Python code may run.
    cdef int open(self, Request* request, list among, list exclude, Py_ssize_t picks) except -1
    cdef Arm draw(self, Request* request, double* propensity) except -1 nogil
    cdef void bar(self, Request* request, Arm arm) noexcept nogil
    cdef void close(self, Request* request) noexcept

    cdef void charge(self, Arm arm) noexcept nogil
    cdef void charge_key(self, uint64_t key) noexcept nogil

    cdef Arm focus(self, Request* request) noexcept nogil
    cdef Arm draw_eligible(self, Request* request) noexcept nogil
    cdef Arm draw_untried(self, Request* request) noexcept nogil
    cdef Arm draw_fallback(self, Request* request) except -1 nogil
    cdef double chance_of(self, Request* request, Arm arm, bint by_rule) except -1 nogil
    cdef int update_odds(self, Request* request) except -1 nogil
