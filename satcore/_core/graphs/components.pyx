"""Strongly connected components (Tarjan 1972), without recursion."""

from libc.stdint cimport INT32_MAX
from libc.string cimport memset

from satcore._core.workspace cimport spend


cdef class Components(Workspace):
    def __cinit__(self, Py_ssize_t nodes):
        self.starts = self.indices(nodes + 1)
        self.nodes = self.indices(nodes)
        self.places = self.indices(nodes)
        self.waiting = self.indices(nodes)
        self.path = <Visit*>self.take(nodes, sizeof(Visit))

    cdef int find(self, const Graph* graph) except -1 nogil:
        cdef Index* lowest = self.places  # for now: 0 if unseen, and INT32_MAX once placed
        cdef Index root, node, arc, low, depth, seen = 0, waiting = 0, placed = 0
        cdef Visit* visit
        memset(lowest, 0, graph.size * sizeof(Index))
        self.count = 0
        for root in range(graph.size):
            node, depth = root, 0
            while depth or not lowest[node]:
                if not lowest[node]:
                    seen += 1
                    lowest[node] = seen
                    self.path[depth] = Visit(node, seen, graph.offsets[node])
                    self.waiting[waiting] = node
                    waiting += 1
                    depth += 1
                    spend(self, 16 + graph.offsets[node + 1] - graph.offsets[node])
                visit = &self.path[depth - 1]
                arc, low = visit.next_arc, lowest[visit.node]
                while arc < graph.offsets[visit.node + 1] and lowest[graph.targets[arc]]:
                    low = min(low, lowest[graph.targets[arc]])
                    arc += 1
                visit.next_arc, lowest[visit.node] = arc, low
                if arc < graph.offsets[visit.node + 1]:
                    node = graph.targets[arc]  # and this arc is read again on the way back
                    continue
                depth -= 1
                if low == visit.rank:
                    while lowest[visit.node] != INT32_MAX:
                        waiting -= 1
                        lowest[self.waiting[waiting]] = INT32_MAX
                        self.nodes[placed] = self.waiting[waiting]
                        placed += 1
                    self.count += 1
                    self.starts[self.count] = placed
        for placed in range(graph.size):
            self.places[self.nodes[placed]] = placed
        return 0
