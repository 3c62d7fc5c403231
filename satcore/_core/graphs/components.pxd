from satcore._core.graphs.graph cimport Graph
from satcore._core.workspace cimport Index, Workspace


ctypedef struct Visit:
    Index node, rank, next_arc


cdef class Components(Workspace):
    # Component c is nodes[starts[c]:starts[c + 1]]. Arcs never lead to a later component.
    cdef Index count
    cdef Index* starts
    cdef Index* nodes
    cdef Index* places  # each node's position in `nodes`

    cdef Index* waiting
    cdef Visit* path

    cdef int find(self, const Graph* graph) except -1 nogil
