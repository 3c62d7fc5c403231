from libc.stdint cimport int64_t

from satcore._core.graphs.graph cimport Graph
from satcore._core.mdp.rows cimport Row
from satcore._core.structures cimport Tournament
from satcore._core.workspace cimport Index, Workspace


# The equations x = sources - gain + P x on one strongly connected set of a chain's states. In a
# closed block the gain is unknown, and x is fixed only up to a constant. In any other it is 0.
ctypedef struct Block:
    Graph inner      # P, the transitions that stay in the block
    double* exits    # each state's probability of leaving the block
    double* sources
    double* x
    double gain
    bint closed


ctypedef struct State:
    double exit, source
    double time   # the steps that one of its reduced transitions stands for
    double onward  # the sum of its row
    Index feeders  # the remaining states that lead to it, or NONE once it is eliminated


cdef class Eliminator(Workspace):
    cdef Py_ssize_t most_states
    cdef State* states
    cdef Row* successors
    cdef Row* predecessors  # may include eliminated states
    cdef Index* order
    cdef Index* places   # by state: its place in the row at hand, or NONE
    cdef Index* reached  # by such a place: the last feeder that was found to lead there already
    cdef Tournament queue
    cdef char* queue_memory

    cdef Index eliminated
    cdef int64_t work  # since the block was loaded
    cdef double* matrix  # of the states that remain, once their rows are nearly full

    cdef int load(self, const Block* block) except -1 nogil
    cdef bint solve(self, Block* block, int64_t budget) except -1 nogil
    cdef int eliminate_densely(self, Index size, bint closed) except -1 nogil
    cdef int add(self, Index state, Index target, double chance) except -1 nogil
    cdef void rank(self, Index state) noexcept nogil
    cdef int64_t eliminate(self, Index state) except -1 nogil
    cdef int bypass(self, Index state, Index feeder) except -1 nogil
