"""Karp's algorithm (Karp 1978), in O(n m) time and O(n sqrt(n)) memory.

Row k of its table holds the heaviest walk of k arcs from each node. The best mean is the largest,
over nodes v, of the smallest (D[n, v] - D[k, v]) / (n - k); every cycle on that node's walk of n
arcs has it (Chaturvedi and McConnell 2017). Only every sqrt(n)-th row is kept: computing a row
again costs about as much as fetching it from a table too large for the cache.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset

from satcore._core.graphs.cycles cimport CycleFinder
from satcore._core.graphs.graph cimport Graph, arc_count, best_arc, make_room
from satcore._core.workspace cimport NONE, Index, release, resize, spend


cdef enum:
    MOST_NODES = 1 << 16  # in one component; a sparse one of this size takes about a minute
    DEGREES = 16  # larger ones need not be told apart


@cython.final
cdef class Karp(CycleFinder):
    # The part's arcs, with the nodes of one degree together, so that loops are predictable.
    cdef Graph sorted
    cdef Index* sorted_nodes

    cdef Index stride
    cdef double* table  # the kept rows, then the rows that follow one of them
    cdef Py_ssize_t table_size
    cdef double* last_row
    cdef double* ratios

    def __cinit__(self, nodes, arcs):
        make_room(&self.sorted, self, nodes, arcs)
        self.sorted_nodes = self.indices(nodes)
        self.last_row = self.numbers(nodes)
        self.ratios = self.numbers(nodes)

    def __dealloc__(self):
        release(self.table)

    cdef Index search_part(self) except -1 nogil:
        self.make_table()
        self.sort_by_degree()
        self.fill_kept_rows()
        return self.trace(self.critical_node())

    cdef int make_table(self) except -1 nogil:
        cdef Index component, size
        cdef const Index* starts = self.components.starts
        if self.table == NULL:  # so the first part refuses on behalf of all
            for component in range(self.components.count):
                size = starts[component + 1] - starts[component]
                if size > MOST_NODES:
                    with gil:
                        raise ValueError(
                            f"{size:,} nodes are strongly connected, which is too many for Karp's "
                            f"table of {<object>size ** 2:,} entries: use Howard's method, 'howard'"
                        )
        self.stride = <Index>sqrt(self.part.size) + 1
        cdef Py_ssize_t needed = <Py_ssize_t>(2 * self.stride + 1) * self.part.size
        if needed > self.table_size:
            self.table = <double*>resize(self.table, needed, sizeof(double))
            self.table_size = needed
        return 0

    cdef inline double* row(self, Index number) noexcept nogil:
        return self.table + <Py_ssize_t>number * self.part.size

    cdef void sort_by_degree(self) noexcept nogil:
        cdef Graph part = self.part
        cdef Index degree, node, arc, nodes = 0, arcs = 0
        for degree in range(1, DEGREES + 1):
            for node in range(part.size):
                if min(part.offsets[node + 1] - part.offsets[node], <Index>DEGREES) == degree:
                    for arc in range(part.offsets[node], part.offsets[node + 1]):
                        self.sorted.targets[arcs] = part.targets[arc]
                        self.sorted.weights[arcs] = part.weights[arc]
                        arcs += 1
                    self.sorted_nodes[nodes] = node
                    nodes += 1
                    self.sorted.offsets[nodes] = arcs
            if nodes == part.size:
                break

    cdef int extend(self, const double* shorter, double* longer) except -1 nogil:
        cdef Graph graph = self.sorted
        cdef const Index* nodes = self.sorted_nodes
        cdef Py_ssize_t i, arc = 0, stop
        cdef double value, best
        for i in range(self.part.size):
            best, stop = graph.weights[arc] + shorter[graph.targets[arc]], graph.offsets[i + 1]
            arc += 1
            while arc < stop:
                value = graph.weights[arc] + shorter[graph.targets[arc]]
                best = best if best > value else value
                arc += 1
            longer[nodes[i]] = best
        return spend(self, arc_count(&self.part))

    cdef int fill_kept_rows(self) except -1 nogil:
        """Rows 0, stride, 2 stride and so on, and row n."""
        cdef size_t row_bytes = self.part.size * sizeof(double)
        cdef double* current = self.row(self.stride)
        cdef double* following = self.row(self.stride + 1)
        cdef Index k
        memset(current, 0, row_bytes)
        for k in range(self.part.size):
            if k % self.stride == 0:
                memcpy(self.row(k // self.stride), current, row_bytes)
            self.extend(current, following)
            current, following = following, current
        memcpy(self.last_row, current, row_bytes)
        return 0

    cdef Index critical_node(self) except -1 nogil:
        cdef Index k, node, best = 0, size = self.part.size
        cdef double* current = self.row(self.stride)
        cdef double* following = self.row(self.stride + 1)
        cdef double* ratios = self.ratios
        cdef const double* last = self.last_row
        cdef double ratio, share
        memset(current, 0, size * sizeof(double))
        for node in range(size):
            ratios[node] = INFINITY
        for k in range(size):
            share = 1.0 / (size - k)
            for node in range(size):
                ratio = (last[node] - current[node]) * share
                ratios[node] = ratios[node] if ratios[node] < ratio else ratio
            self.extend(current, following)
            current, following = following, current
        for node in range(size):
            best = node if ratios[node] > ratios[best] else best
        return best

    cdef Index trace(self, Index node) except -1 nogil:
        """Follow the node's heaviest walk until it meets itself, as n arcs must."""
        cdef Index i, k = self.part.size - 1, stride = self.stride
        for i in range(self.part.size):
            self.choices[i] = NONE
        while self.choices[node] == NONE:
            if k == self.part.size - 1 or k % stride == stride - 1:
                memcpy(self.row(stride), self.row(k // stride), self.part.size * sizeof(double))
                for i in range(stride, stride + k % stride):
                    self.extend(self.row(i), self.row(i + 1))
            self.choices[node] = best_arc(&self.part, node, self.row(stride + k % stride))
            node = self.part.targets[self.choices[node]]
            k -= 1
        return node
