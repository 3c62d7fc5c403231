"""The search for a maximum mean cycle, one strongly connected component at a time."""

import numpy as np

from libc.math cimport INFINITY, fabs
from libc.string cimport memset

from satcore._core.graphs.graph cimport make_room


cdef inline double coarsen(double weight) noexcept nogil:
    """To 45 bits (Veltkamp's split), so that the rounding of a change of scale decides no tie."""
    cdef double spread = 257 * weight
    return spread - (spread - weight)


cdef class CycleFinder(Workspace):
    """For graphs of up to that many nodes and arcs. A subclass gives the method."""

    def __cinit__(self, Py_ssize_t nodes, Py_ssize_t arcs):
        self.most_nodes, self.most_arcs = nodes, arcs
        make_room(&self.graph, self, nodes, arcs)
        make_room(&self.part, self, nodes, arcs)
        self.potentials = self.numbers(nodes)
        self.part_potentials = self.numbers(nodes)
        self.cycle = self.indices(nodes)
        self.choices = self.indices(nodes)
        self.whole_arcs = self.indices(arcs)
        self.components = Components(nodes)

    def best_cycle(self, const Index[::1] sources, const Index[::1] targets,
                   const double[::1] weights):
        """The positions of its arcs. The arrays are checked, and private."""
        cdef Index[::1] origins = np.empty(self.most_arcs, dtype=np.int32)
        cdef Index* offsets = self.graph.offsets
        cdef Index arc, node, place, arcs = <Index>self.most_arcs
        cdef double largest = 0
        with nogil:
            self.graph.size = <Index>self.most_nodes
            memset(offsets, 0, (self.graph.size + 1) * sizeof(Index))
            for arc in range(arcs):
                offsets[sources[arc]] += 1
                largest = max(largest, fabs(weights[arc]))
            for node in range(self.graph.size):
                offsets[node + 1] += offsets[node]
            for arc in range(arcs - 1, -1, -1):
                offsets[sources[arc]] -= 1
                origins[offsets[sources[arc]]] = arc
            for place in range(arcs):
                arc = origins[place]
                self.graph.targets[place] = targets[arc]
                self.graph.weights[place] = coarsen(weights[arc] / largest) if largest else 0
            self.search()
        return [origins[arc] for arc in self.cycle[:self.length]]

    cdef int search(self) except -1 nogil:
        cdef Index component, start, i, node, arc
        cdef double mean
        self.length, self.mean = 0, -INFINITY
        self.components.find(&self.graph)
        for component in range(self.components.count):
            start = self.components.starts[component]
            self.extract(start, self.components.starts[component + 1])
            if self.part.offsets[1] == 0:  # a lone node without a loop
                continue
            node = self.search_part()
            for i in range(self.part.size):
                self.potentials[self.components.nodes[start + i]] = self.part_potentials[i]
            mean = self.mean_around(node)
            if mean > self.mean:
                self.length, self.mean, i = 0, mean, node
                while self.length == 0 or i != node:
                    arc = self.choices[i]
                    self.cycle[self.length] = self.whole_arcs[arc]
                    self.length += 1
                    i = self.part.targets[arc]
        return 0

    cdef Index search_part(self) except -1 nogil:
        with gil:
            raise NotImplementedError

    cdef void extract(self, Index start, Index stop) noexcept nogil:
        cdef Graph graph = self.graph, part = self.part
        cdef const Index* places = self.components.places
        cdef Index i, node, arc, target, arcs = 0
        self.part.size = stop - start
        for i in range(stop - start):
            node = self.components.nodes[start + i]
            self.part_potentials[i] = self.potentials[node]
            for arc in range(graph.offsets[node], graph.offsets[node + 1]):
                target = places[graph.targets[arc]] - start
                part.targets[arcs], part.weights[arcs] = target, graph.weights[arc]
                self.whole_arcs[arcs] = arc
                arcs += target >= 0
            part.offsets[i + 1] = arcs

    cdef double mean_around(self, Index node) noexcept nogil:
        cdef Wide total = Wide(0, 0)
        cdef Index i = node, length = 0
        while length == 0 or i != node:
            total = widely_add(total, self.part.weights[self.choices[i]])
            i = self.part.targets[self.choices[i]]
            length += 1
        return (total.high + total.low) / length
