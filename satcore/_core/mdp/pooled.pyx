"""Plans in a model whose rows are all full, at the cost of a sparse one."""

cimport cython
from libc.math cimport INFINITY

from satcore._core.graphs.graph cimport Graph, arc_count
from satcore._core.mdp.model cimport expected, leave_out
from satcore._core.workspace cimport spend

cdef double TOLERANCE = 1e-7  # of the gain, for rewards in [0, 1]
cdef double DENSE_SWEEPS = 8  # about what it costs to plan in the expanded model


@cython.final
cdef class PooledModel(Workspace):
    def __cinit__(self, Py_ssize_t states, Py_ssize_t actions):
        self.sparse = Model(states, actions)
        self.shares, self.scores = self.numbers(states * actions), self.numbers(states * actions)
        self.sources = self.indices(states * actions)
        self.pool, self.values = self.numbers(states * POOL), self.numbers(states)

    cdef bint solve(self) except -1 nogil:
        """Run value iteration, and tell whether it ended sooner than a dense plan would.

        It takes a few sweeps while the shares are large, since they make the model mix at once.
        """
        cdef Index state, states = self.sparse.states, pairs = self.sparse.rows.size
        cdef Py_ssize_t cost = <Py_ssize_t>states * POOL + pairs + arc_count(&self.sparse.rows)
        cdef double budget = DENSE_SWEEPS * states * pairs
        for state in range(states):
            self.values[state] = 0
        while budget > 0:
            if self.sweep() < TOLERANCE:
                return True
            budget -= cost
            spend(self, cost)
        return False

    cdef double sweep(self) noexcept nogil:
        """Update the scores and the values, and give the span of the values' changes."""
        cdef Graph rows = self.sparse.rows
        cdef const double* rewards = self.sparse.rewards
        cdef double* values = self.values
        cdef double pooled[<int>POOL]
        cdef double best, low = INFINITY, high = -INFINITY
        cdef Py_ssize_t state
        cdef Index row, pair, actions = self.sparse.actions
        for row in range(POOL):
            pooled[row] = 0
        for state in range(self.sparse.states):
            for row in range(POOL):
                pooled[row] += self.pool[state * POOL + row] * values[state]
        for pair in range(rows.size):
            self.scores[pair] = (
                rewards[pair] + self.shares[pair] * pooled[self.sources[pair]]
                + expected(&rows, pair, values)
            )
        for state in range(self.sparse.states):
            best = -INFINITY
            for pair in range(state * actions, (state + 1) * actions):
                best = max(best, self.scores[pair])
            low, high = min(low, best - values[state]), max(high, best - values[state])
            values[state] = best
        return high - low

    cdef int expand(self, Model dense) except -1 nogil:
        """Write the same model with every row in full."""
        cdef Graph rows = self.sparse.rows
        cdef Index pair, entry, start
        cdef Py_ssize_t state
        dense.reserve(<Py_ssize_t>rows.size * dense.states)
        for pair in range(rows.size):
            if self.sparse.rewards[pair] == -INFINITY:
                leave_out(dense, pair)
                continue
            start = dense.rows.offsets[pair]
            for state in range(dense.states):
                dense.rows.targets[start + state] = <Index>state
                dense.rows.weights[start + state] = (
                    self.shares[pair] * self.pool[state * POOL + self.sources[pair]]
                )
            for entry in range(rows.offsets[pair], rows.offsets[pair + 1]):
                dense.rows.weights[start + rows.targets[entry]] += rows.weights[entry]
            dense.rows.offsets[pair + 1] = start + dense.states
            dense.rewards[pair] = self.sparse.rewards[pair]
            spend(self, dense.states)
        return 0
