"""The gain and bias of one policy, whose chain may be periodic or have several recurrent classes.

Its strongly connected blocks are solved one at a time, each after those that it leads to.
"""

import numpy as np

from libc.math cimport INFINITY, fabs

from satcore._core.graphs.graph cimport Graph, arc_count
from satcore._core.mdp.model cimport expected
from satcore._core.workspace cimport spend

cdef double TOLERANCE = 1e-13
cdef double NEAR = 1e-6  # of the rewards' size: a gain this close to an anchor takes it
cdef int MOST_ANCHORS = 4  # in one block, since each costs two solutions


cdef class Chain(Workspace):
    def __cinit__(self, Py_ssize_t states):
        self.chain = Model(states, 1)
        self.block_rows = Model(states, 1)
        self.components = Components(states)
        self.eliminator = Eliminator(states)
        self.gain, self.bias = self.numbers(states), self.numbers(states)
        self.fine_gain = <FineGain*>self.take(states, sizeof(FineGain))
        self.block.exits, self.block.x = self.numbers(states), self.numbers(states)
        self.block.sources = self.block_rows.rewards
        self.changes, self.leaks = self.numbers(states), self.numbers(states)
        self.escaped, self.scratch = self.numbers(states), self.numbers(states)

    def gain_of(self, Model model not None, const Index[::1] policy not None):
        """The policy is checked, and private."""
        with nogil:
            self.evaluate(model, &policy[0])
        return np.array(<double[:model.states]>self.gain)

    cdef int evaluate(self, Model model, const Index* policy) except -1 nogil:
        cdef Index component, state
        self.chain.follow(model, policy)
        self.block_rows.reserve(arc_count(&self.chain.rows))
        self.components.find(&self.chain.rows)
        self.measure_rewards()
        for state in range(model.states):
            self.gain[state] = self.bias[state] = 0  # so that `beyond` skips a block's own states
        for component in range(self.components.count):
            self.extract(component)
            if self.block.closed:
                self.evaluate_recurrent()
            else:
                self.evaluate_transient()
        return 0

    cdef int measure_rewards(self) except -1 nogil:
        """Set the scale from the closed blocks. A block leads only to earlier ones."""
        cdef Graph rows = self.chain.rows
        cdef Index component, state, target, start
        cdef double largest
        cdef bint closed
        self.scale = 0
        for component in range(self.components.count):
            start, largest, closed = self.components.starts[component], 0, True
            for state in self.components.nodes[start:self.components.starts[component + 1]]:
                largest = max(largest, fabs(self.chain.rewards[state]))
                for target in rows.targets[rows.offsets[state]:rows.offsets[state + 1]]:
                    closed &= self.components.places[target] >= start
                spend(self, 8 + rows.offsets[state + 1] - rows.offsets[state])
            if closed:
                self.scale = max(self.scale, largest)
        return 0

    cdef int extract(self, Index component) except -1 nogil:
        cdef Graph rows = self.chain.rows, inner = self.block_rows.rows
        cdef Index i, entry, target, size = 0, start = self.components.starts[component]
        self.members = self.components.nodes + start
        inner.size = self.components.starts[component + 1] - start
        self.block.inner, self.block.closed = inner, True
        for i in range(inner.size):
            self.block.exits[i] = 0
            for entry in range(rows.offsets[self.members[i]], rows.offsets[self.members[i] + 1]):
                target = self.components.places[rows.targets[entry]] - start
                if target < 0:
                    self.block.exits[i] += rows.weights[entry]
                    self.block.closed = False
                else:
                    inner.targets[size], inner.weights[size] = target, rows.weights[entry]
                    size += 1
            inner.offsets[i + 1] = size
            spend(self, 16 + size - inner.offsets[i])
        return 0

    cdef int evaluate_recurrent(self) except -1 nogil:
        cdef Index i, first = 0
        for i in range(self.block.inner.size):
            self.block.sources[i] = self.chain.rewards[self.members[i]]
            first = i if self.members[i] < self.members[first] else first
        self.solve_block()
        for i in range(self.block.inner.size):
            self.gain[self.members[i]] = self.block.gain
            self.fine_gain[self.members[i]] = FineGain(self.block.gain, 0, 0)
            self.bias[self.members[i]] = self.block.x[i] - self.block.x[first]
        return 0

    cdef double beyond(self, Index i, const double* values) noexcept nogil:
        return expected(&self.chain.rows, self.members[i], values)

    cdef int evaluate_transient(self) except -1 nogil:
        cdef Graph rows = self.chain.rows
        cdef Index i, state, entry, size = self.block.inner.size
        cdef Index start = self.components.places[self.members[0]]
        cdef double low = INFINITY, high = -INFINITY
        for state in self.members[:size]:
            for entry in range(rows.offsets[state], rows.offsets[state + 1]):
                if self.components.places[rows.targets[entry]] < start:
                    low = min(low, self.gain[rows.targets[entry]])
                    high = max(high, self.gain[rows.targets[entry]])
        if low < high:
            for i in range(size):
                self.block.sources[i] = self.beyond(i, self.gain)
            self.solve_block()
        for i in range(size):
            spend(self, 16)
            state = self.members[i]
            self.gain[state] = min(max(self.block.x[i], low), high) if low < high else low
            self.block.sources[i] = (
                self.chain.rewards[state] - self.gain[state] + self.beyond(i, self.bias)
            )
        self.solve_block()
        for i in range(size):
            self.bias[self.members[i]] = self.block.x[i]
        return self.refine_gains()

    cdef int refine_gains(self) except -1 nogil:
        cdef Graph rows = self.chain.rows
        cdef Index state, target, start = self.components.places[self.members[0]]
        cdef int anchors = 0
        cdef double anchor
        for state in self.members[:self.block.inner.size]:
            self.fine_gain[state] = FineGain(self.gain[state], 0, self.scale)
        for state in self.members[:self.block.inner.size]:
            for target in rows.targets[rows.offsets[state]:rows.offsets[state + 1]]:
                anchor = self.fine_gain[target].anchor
                if (
                    self.components.places[target] < start
                    and self.fine_gain[state].spread == self.scale
                    and fabs(self.gain[state] - anchor) < NEAR * self.scale
                    and anchors < MOST_ANCHORS
                ):
                    anchors += 1
                    self.refine_near(anchor)
        return 0

    cdef int refine_near(self, double anchor) except -1 nogil:
        cdef Graph rows = self.chain.rows
        cdef Index i, state, entry, start = self.components.places[self.members[0]]
        cdef FineGain outside
        cdef FineGain* fine
        cdef bint spreads, mixed
        for spreads in range(2):
            mixed = False
            for i in range(self.block.inner.size):
                state = self.members[i]
                self.block.sources[i] = self.block.x[i] = 0
                for entry in range(rows.offsets[state], rows.offsets[state + 1]):
                    if self.components.places[rows.targets[entry]] < start:
                        outside = rebase(self.fine_gain[rows.targets[entry]], anchor, self.scale)
                        self.block.sources[i] += rows.weights[entry] * (
                            outside.spread if spreads else outside.offset
                        )
                mixed |= self.block.sources[i] != 0
            if mixed:
                self.solve_block()
            for i in range(self.block.inner.size):
                fine = &self.fine_gain[self.members[i]]
                if fabs(self.gain[self.members[i]] - anchor) >= NEAR * self.scale:
                    continue
                if spreads:
                    fine.spread = self.block.x[i]
                else:
                    fine.anchor, fine.offset = anchor, self.block.x[i]
        return 0

    cdef int solve_block(self) except -1 nogil:
        """Elimination is quick on chains that mix slowly, such as lines and grids, and iteration on
        those that fill in. So they take turns, with growing budgets. Iteration
        that has not ended soon is the less likely to, so elimination then gets more."""
        cdef int64_t sweeps = 64, entries = arc_count(&self.block.inner)
        if self.block.inner.size == 1:
            self.block.gain = self.block.sources[0]
            self.block.x[0] = 0 if self.block.closed else self.block.gain / self.block.exits[0]
            return 0
        self.eliminator.load(&self.block)
        while not self.eliminator.solve(
            &self.block, max(min(sweeps // 64, 4) * sweeps * entries + 100_000, 2 * self.last_work)
        ):
            if self.iterate(sweeps):
                self.last_work = 0
                return 0
            sweeps *= 4
        self.last_work = max(self.last_work, self.eliminator.work)
        return 0

    cdef void smooth(self, double* values) noexcept nogil:
        cdef Index i
        for i in range(self.block.inner.size):
            self.scratch[i] = expected(&self.block.inner, i, values)
        for i in range(self.block.inner.size):
            values[i] += step_share() * (self.scratch[i] - values[i])

    cdef bint iterate(self, int64_t sweeps) except -1 nogil:
        """Adds up x's changes until they keep in proportion to the probability that leaks out, or
        in a closed block to time. The proportion gives the rest of the sum (Porteus 1971), so this
        ends once the block has mixed, however slowly it empties."""
        cdef Block* block = &self.block
        cdef Index i, size = block.inner.size
        cdef double ratio, low, high, remaining, scale = 0
        for i in range(size):
            block.x[i] = self.escaped[i] = 0
            self.changes[i] = block.sources[i]
            self.leaks[i] = 1 if block.closed else block.exits[i]
            scale = max(scale, fabs(block.sources[i]))
        for _ in range(sweeps):
            low, high, remaining = INFINITY, -INFINITY, 0
            for i in range(size):
                if self.leaks[i] == 0:
                    low, high, remaining = 0, INFINITY, 1
                    break
                ratio = self.changes[i] / self.leaks[i]
                low, high = min(low, ratio), max(high, ratio)
                remaining = 1 if block.closed else max(remaining, 1 - self.escaped[i])
            ratio = (low + high) / 2
            if high < INFINITY and (high - low) * remaining <= TOLERANCE * (scale + fabs(ratio)):
                block.gain = ratio if block.closed else 0
                for i in range(size):
                    block.x[i] += ratio * (1 - self.escaped[i])
                return True
            for i in range(size):
                block.x[i] += step_share() * self.changes[i]
                self.escaped[i] += step_share() * self.leaks[i]
            self.smooth(self.changes)
            if not block.closed:
                self.smooth(self.leaks)
            spend(self, arc_count(&block.inner))
        return False
