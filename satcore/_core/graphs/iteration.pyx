"""A nearly best cycle, by value iteration."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs

from satcore._core.graphs.cycles cimport CycleFinder
from satcore._core.graphs.graph cimport arc_count, best_arc
from satcore._core.workspace cimport Index, spend


@cython.final
cdef class ValueIteration(CycleFinder):
    """Every greedy cycle is within the span of the values' changes of the best."""

    cdef double* changes

    def __cinit__(self, nodes, arcs):
        self.changes = self.numbers(nodes)

    cdef Index search_part(self) except -1 nogil:
        cdef double* values = self.part_potentials
        cdef double low, high, shift, noise, largest = 0
        cdef Index node, arc
        for arc in range(arc_count(&self.part)):
            largest = max(largest, fabs(self.part.weights[arc]))
        while True:
            low, high, noise = INFINITY, -INFINITY, largest
            for node in range(self.part.size):
                arc = self.choices[node] = best_arc(&self.part, node, values)
                self.changes[node] = (
                    self.part.weights[arc] + values[self.part.targets[arc]] - values[node]
                )
                low, high = min(low, self.changes[node]), max(high, self.changes[node])
                noise = max(noise, fabs(values[node]))
            if high - low <= self.accuracy * largest + 8 * DBL_EPSILON * self.part.size * noise:
                break
            # Half steps amount to a self-loop at every node. Whole ones would circle for ever.
            shift = values[0] + self.changes[0] / 2
            for node in range(self.part.size):
                values[node] += self.changes[node] / 2 - shift
            spend(self, arc_count(&self.part))
        node = 0
        for _ in range(self.part.size):
            node = self.part.targets[self.choices[node]]
        return node
