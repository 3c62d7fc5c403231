from satcore._core.graphs.components cimport Components
from satcore._core.graphs.graph cimport Graph
from satcore._core.workspace cimport Index, Workspace


cdef class CycleFinder(Workspace):
    # The caller fills these two. The potentials start the search, and it leaves better ones.
    cdef Graph graph
    cdef double* potentials
    cdef double accuracy  # relative to the largest weight, for a method that only approximates

    # The answer: its arcs in order, of which there are none if the graph is acyclic.
    cdef Index* cycle
    cdef Index length
    cdef double mean

    cdef int search(self) except -1 nogil

    # One strongly connected component, renumbered, which is all that a method sees.
    cdef Graph part
    cdef double* part_potentials
    cdef Index* choices  # an arc of each node
    # Sets the choices along a best cycle of the part, and returns a node of it.
    cdef Index search_part(self) except -1 nogil

    cdef Py_ssize_t most_nodes, most_arcs
    cdef Components components
    cdef Index* whole_arcs  # by arc of the part
    cdef void extract(self, Index start, Index stop) noexcept nogil
    cdef double mean_around(self, Index node) noexcept nogil


ctypedef struct Wide:  # high + low, with twice a double's precision
    double high, low


cdef inline Wide widely_add(Wide wide, double value) noexcept nogil:
    """Knuth's two-sum keeps what rounding drops."""
    cdef double high = wide.high + value, kept = high - wide.high
    return Wide(high, wide.low + ((wide.high - (high - kept)) + (value - kept)))
