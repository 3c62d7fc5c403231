"""Howard's policy iteration (Howard 1960; Cochet-Terrasson et al. 1998).

Each node chooses one arc. A round leads every node to the best chosen cycle, values it by the
weight of its path there less that cycle's mean, and lets it switch to an arc that is worth more.

It always stops. A switch must gain more than rounding can explain, and values have twice a double's
precision, so a round raises a value or closes a better cycle; and no set of choices is tried
for ever.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs
from libc.string cimport memset

from satcore._core.graphs.cycles cimport CycleFinder, Wide, widely_add
from satcore._core.graphs.graph cimport Graph, arc_count, best_arc
from satcore._core.graphs.repeats cimport History, repeats
from satcore._core.workspace cimport NONE, Index, spend


ctypedef struct Step:  # a node's chosen arc, copied so that following it takes one memory access
    double weight
    Index target
    Index feeders  # the nodes that step to this one and are not yet ordered


ctypedef struct Inbound:
    Index source, arc


@cython.final
cdef class Howard(CycleFinder):
    cdef Step* steps
    cdef Wide* values
    cdef Index* order  # nodes on no chosen cycle, each before its target; then one of each cycle
    cdef Index tree_size, cycle_count
    cdef Index anchor  # the node of the best cycle that has the value 0
    cdef double level  # just above that cycle's mean, so that an equal cycle is no gain

    cdef bint backwards  # the direction of the last sweep

    # The arcs by target, listed only if some node must be led to another cycle.
    cdef bint reversed
    cdef Index* inbound_offsets
    cdef Inbound* inbound
    cdef Index* routes
    cdef Index* queue

    def __cinit__(self, nodes, arcs):
        self.steps = <Step*>self.take(nodes, sizeof(Step))
        self.values = <Wide*>self.take(nodes, sizeof(Wide))
        self.order = self.indices(nodes)
        self.inbound_offsets = self.indices(nodes + 1)
        self.inbound = <Inbound*>self.take(arcs, sizeof(Inbound))
        self.routes = self.indices(nodes)
        self.queue = self.indices(nodes)

    cdef Index search_part(self) except -1 nogil:
        cdef Index node
        cdef History history = History(0, 0)
        self.reversed, self.backwards = False, True
        for node in range(self.part.size):
            self.choose(node, best_arc(&self.part, node, self.part_potentials))
        while True:
            spend(self, arc_count(&self.part))
            self.order_nodes()
            self.anchor_best_cycle()
            spend(self, arc_count(&self.part))
            if self.cycle_count > 1:
                self.lead_to_anchor()
                spend(self, arc_count(&self.part))
                self.order_nodes()
            self.evaluate()
            spend(self, arc_count(&self.part))
            if repeats(&history, self.choices, self.part.size) or not self.improve():
                break
        for node in range(self.part.size):
            self.part_potentials[node] = self.values[node].high
        return self.anchor

    cdef inline void choose(self, Index node, Index arc) noexcept nogil:
        self.choices[node] = arc
        self.steps[node].weight = self.part.weights[arc]
        self.steps[node].target = self.part.targets[arc]

    cdef void order_nodes(self) noexcept nogil:
        """Peels off leaves. Unlike a walk along the steps, its cache misses can overlap."""
        cdef Step* steps = self.steps
        cdef Index* order = self.order
        cdef Index node, i = 0, size = 0
        for node in range(self.part.size):
            steps[node].feeders = 0
        for node in range(self.part.size):
            steps[steps[node].target].feeders += 1
        for node in range(self.part.size):
            order[size] = node
            size += steps[node].feeders == 0
        while i < size:
            node = steps[order[i]].target
            steps[node].feeders -= 1
            order[size] = node
            size += steps[node].feeders == 0
            i += 1
        self.tree_size = size
        for i in range(self.part.size):
            if steps[i].feeders:
                order[size], node = i, i
                size += 1
                while steps[node].feeders:
                    steps[node].feeders = 0
                    node = steps[node].target
        self.cycle_count = size - self.tree_size

    cdef void anchor_best_cycle(self) noexcept nogil:
        cdef double mean, best = -INFINITY
        cdef Index node
        for node in self.order[self.tree_size:self.tree_size + self.cycle_count]:
            mean = self.mean_around(node)
            if mean > best:
                best, self.anchor = mean, node
        self.level = best + 4 * DBL_EPSILON * fabs(best)

    cdef void reverse_arcs(self) noexcept nogil:
        cdef Graph part = self.part
        cdef Index* offsets = self.inbound_offsets
        cdef Index node, arc
        memset(offsets, 0, (part.size + 1) * sizeof(Index))
        for arc in range(arc_count(&part)):
            offsets[part.targets[arc]] += 1
        for node in range(part.size):
            offsets[node + 1] += offsets[node]
        for node in range(part.size):
            for arc in range(part.offsets[node], part.offsets[node + 1]):
                offsets[part.targets[arc]] -= 1
                self.inbound[offsets[part.targets[arc]]] = Inbound(node, arc)
        self.reversed = True

    cdef void lead_to_anchor(self) noexcept nogil:
        """Break each other cycle by a shortest path to the best. Most choices survive that."""
        cdef Index* routes = self.routes
        cdef Index* queue = self.queue
        cdef const Index* roots = self.order + self.tree_size
        cdef Index node, place, arc, i = 0, size = 0, routed = 0
        cdef Inbound inbound
        if not self.reversed:
            self.reverse_arcs()
        for node in range(self.part.size):
            routes[node] = NONE
        node = self.anchor
        while routes[node] == NONE:
            routes[node], queue[size] = self.choices[node], node
            size += 1
            node = self.steps[node].target
        while routed < self.cycle_count:
            if routes[roots[routed]] != NONE:
                routed += 1
                continue
            for place in range(self.inbound_offsets[queue[i]], self.inbound_offsets[queue[i] + 1]):
                inbound = self.inbound[place]
                if routes[inbound.source] == NONE:
                    routes[inbound.source], queue[size] = inbound.arc, inbound.source
                    size += 1
            i += 1
        for node in roots[:self.cycle_count]:
            while routes[node] != NONE:
                arc, routes[node] = routes[node], NONE
                self.choose(node, arc)
                node = self.steps[node].target

    cdef void evaluate(self) noexcept nogil:
        cdef Wide* values = self.values
        cdef Index i, node = self.steps[self.anchor].target, size = self.tree_size
        cdef Step step
        while node != self.anchor:
            self.order[size] = node
            size += 1
            node = self.steps[node].target
        values[node] = Wide(0, 0)
        for i in range(size - 1, -1, -1):
            step = self.steps[self.order[i]]
            values[self.order[i]] = widely_add(values[step.target], step.weight - self.level)

    cdef bint improve(self) noexcept nogil:
        """Later nodes see the gains of earlier ones. Sweeps alternate, to spread them both ways."""
        cdef Graph part = self.part
        cdef Wide* values = self.values
        cdef Wide own, other
        cdef double rise, gain, level = self.level
        cdef Index i, node, arc
        cdef bint improved = False
        self.backwards = not self.backwards
        for i in range(part.size):
            node = part.size - 1 - i if self.backwards else i
            own = values[node]
            for arc in range(part.offsets[node], part.offsets[node + 1]):
                other = values[part.targets[arc]]
                rise = other.high - own.high
                gain = (rise + (part.weights[arc] - level)) + (other.low - own.low)
                if gain > 4 * DBL_EPSILON * (fabs(rise) + fabs(level) + fabs(own.low)):
                    own = values[node] = widely_add(other, part.weights[arc] - level)
                    if arc != self.choices[node]:
                        self.choose(node, arc)
                        improved = True
        return improved
