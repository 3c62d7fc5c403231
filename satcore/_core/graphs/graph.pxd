from satcore._core.workspace cimport Index, Workspace


ctypedef struct Graph:
    Index size
    Index* offsets  # node v's arcs are offsets[v] to offsets[v + 1] - 1
    Index* targets
    double* weights


cdef inline int make_room(Graph* graph, Workspace owner, Py_ssize_t nodes,
                          Py_ssize_t arcs) except -1:
    graph.offsets = owner.indices(nodes + 1)
    graph.targets = owner.indices(arcs)
    graph.weights = owner.numbers(arcs)
    return 0


cdef inline Index arc_count(const Graph* graph) noexcept nogil:
    return graph.offsets[graph.size]


cdef inline Index best_arc(const Graph* graph, Index node, const double* values) noexcept nogil:
    """The first with the largest weight plus value of its target. The node has an arc."""
    cdef Index arc, best = graph.offsets[node]
    cdef double value, largest = graph.weights[best] + values[graph.targets[best]]
    for arc in range(best + 1, graph.offsets[node + 1]):
        value = graph.weights[arc] + values[graph.targets[arc]]
        best = arc if value > largest else best
        largest = max(value, largest)
    return best
