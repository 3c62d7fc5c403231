from satcore._core.mdp.chain cimport Chain
from satcore._core.mdp.model cimport Model
from satcore._core.workspace cimport Index, Workspace


cdef class Propagator(Workspace):
    cdef Index* offsets  # by state: where its entries of `feeders` start
    cdef Index* feeders  # the pairs that can lead to each state
    cdef Index* order
    cdef char* marked    # by state
    cdef char* usable    # by pair
    cdef int short_orders

    cdef int load(self, Model model) except -1 nogil
    # Both improve a policy further, whose last evaluation the chain has.
    cdef int spread_gains(self, Chain chain, Model model, Index* policy) except -1 nogil
    cdef int spread_values(self, Chain chain, Model model, Index* policy) except -1 nogil

    cdef Index order_from(self, Model model, Index source) except -1 nogil
    cdef bint improve(self, Chain chain, Model model, Index state, Index* action) noexcept nogil
