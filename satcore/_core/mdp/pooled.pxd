from satcore._core.mdp.model cimport Model
from satcore._core.workspace cimport Index, Workspace


cdef enum:
    POOL = 16  # the rows over all the states, which the pairs share


# A model whose every row is a sparse part plus a multiple of one row of a small pool.
cdef class PooledModel(Workspace):
    # The caller fills these.
    cdef Model sparse    # the rewards, and the sparse parts, which add up to less than 1
    cdef double* shares  # by pair: the rest of its probability
    cdef Index* sources  # by pair: the row of the pool by which that is spread
    cdef double* pool    # by state, and then by row

    cdef double* scores  # by pair: its reward and the value of what follows, once it is solved
    cdef double* values
    cdef bint solve(self) except -1 nogil
    cdef double sweep(self) noexcept nogil
    cdef int expand(self, Model dense) except -1 nogil
