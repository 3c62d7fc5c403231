from libc.stdint cimport int64_t

from satcore._core.graphs.components cimport Components
from satcore._core.mdp.elimination cimport Block, Eliminator
from satcore._core.mdp.model cimport Model
from satcore._core.workspace cimport Index, Workspace


# A gain as anchor + offset. A state that all but surely ends at one gain has that as its anchor, so
# that its offset keeps a chance of ending elsewhere, however small.
ctypedef struct FineGain:
    double anchor, offset
    double spread  # the offset, if none of its terms cancelled


cdef class Chain(Workspace):
    cdef Model chain
    cdef double* gain  # by state, as is the bias, which is 0 at each recurrent class's first state
    cdef double* bias
    cdef FineGain* fine_gain
    cdef double scale  # the size of the largest reward that recurs, and so can be in a gain
    cdef int64_t last_work  # of the longest elimination so far: the next gets as much at once
    cdef int evaluate(self, Model model, const Index* policy) except -1 nogil

    cdef Components components
    cdef Eliminator eliminator
    cdef Model block_rows
    cdef Block block
    cdef const Index* members  # the block's states
    cdef double* changes
    cdef double* leaks
    cdef double* escaped
    cdef double* scratch

    cdef int measure_rewards(self) except -1 nogil
    cdef int extract(self, Index component) except -1 nogil
    cdef int evaluate_recurrent(self) except -1 nogil
    cdef int evaluate_transient(self) except -1 nogil
    cdef int refine_gains(self) except -1 nogil
    cdef int refine_near(self, double anchor) except -1 nogil
    cdef double beyond(self, Index i, const double* values) noexcept nogil
    cdef int solve_block(self) except -1 nogil
    cdef void smooth(self, double* values) noexcept nogil
    cdef bint iterate(self, int64_t sweeps) except -1 nogil


cdef inline FineGain rebase(FineGain gain, double anchor, double scale) noexcept nogil:
    """Anchors that agree to 12 digits are taken for equal."""
    cdef double shift = gain.anchor - anchor
    if -1e-12 * scale <= shift <= 1e-12 * scale:
        return FineGain(anchor, gain.offset, gain.spread)
    return FineGain(anchor, shift + gain.offset, scale)


# Iterations take this share of each step. The rest is a self-loop, which ends periodicity.
cdef inline double step_share() noexcept nogil:
    return 0.9
