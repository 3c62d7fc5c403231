from satcore._core.models.family cimport Belief, Tally
from satcore._core.selection.indexed cimport IndexedKernel
from satcore._core.structures cimport Tournament


cdef enum:
    CACHED = 1024  # indices
    FEWEST_CACHING = 100  # arms


ctypedef struct CachedIndex:
    Tally tally
    double index


ctypedef struct Fit:
    Belief prior
    double total  # the total count at the time
    double arms   # how many had been tried


# An index is kept less the threshold, and so is negative.
ctypedef struct Indices:
    Tournament tree  # of the tried arms
    double threshold  # NaN for one that moves
    Fit fit
    double horizon  # the part that all arms share
    double untried  # the index of every untried arm
    CachedIndex* cache  # or NULL. In a large catalogue, most arms share a few tallies


cdef class GittinsKernel(IndexedKernel):
    cdef Indices indices


cdef class ServedGittinsKernel(GittinsKernel):
    cdef double floor

    cdef void fit(self) noexcept nogil
    cdef bint prefers_untried(self) noexcept nogil
    cdef bint is_worth_more(self, double index) noexcept nogil
