"""Posterior sampling (Osband, Russo and Van Roy 2013), which may first try to satisfice."""

cimport cython
from libc.float cimport DBL_MIN

from satcore._core.graphs.graph cimport Graph
from satcore._core.mdp.learner cimport LearnerKernel
from satcore._core.mdp.model cimport leave_out
from satcore._core.mdp.pooled cimport POOL, PooledModel
from satcore._core.mdp.rows cimport Row
from satcore._core.stream cimport (
    draw_uniform,
    random_beta,
    random_standard_exponential,
    random_standard_gamma,
)
from satcore._core.workspace cimport Index, spend


cdef enum:
    MOST_UNPOOLED = 64  # states, up to which every row is drawn in full


@cython.final
cdef class PSRLKernel(LearnerKernel):
    cdef double threshold
    cdef bint satisfices
    cdef PooledModel pooled

    def __cinit__(self, n_states, n_actions, *, threshold=None):
        self.satisfices, self.threshold = threshold is not None, threshold or 0
        if n_states > MOST_UNPOOLED:
            self.pooled = PooledModel(n_states, n_actions)

    cdef int plan(self, Index state) except -1 nogil:
        if self.satisfices and self.satisfies(state, self.threshold):
            return 0
        if self.states <= MOST_UNPOOLED:
            self.draw_in_full()
        else:
            self.draw_pool()
            self.draw_sparse_parts()
            if self.pooled.solve():
                return self.follow_scores(self.pooled.scores)
            self.pooled.expand(self.model)
        self.planner.solve(self.model)
        return self.follow_optimum()

    cdef int draw_in_full(self) except -1 nogil:
        cdef Index pair
        self.model.reserve(<Py_ssize_t>self.states * self.states * self.actions)
        for pair in range(self.states * self.actions):
            if self.allowed[pair]:
                self.draw(pair)
            else:
                leave_out(self.model, pair)
            spend(self, 8 * self.states)
        return 0

    cdef void draw(self, Index pair) noexcept nogil:
        cdef Row seen = self.successors[pair]
        cdef Index state, i = 0, start = self.model.rows.offsets[pair]
        cdef double* chances = self.model.rows.weights + start
        cdef double total = 0
        self.model.rewards[pair] = random_beta(
            self.rng, 1 + self.sums[pair], 1 + (self.visits[pair] - self.sums[pair])
        )
        for state in range(self.states):
            if i < seen.size and seen.entries[i].state == state:
                chances[state] = random_standard_gamma(self.rng, 1 + seen.entries[i].value)
                i += 1
            else:
                chances[state] = random_standard_exponential(self.rng) + DBL_MIN
            total += chances[state]
        for state in range(self.states):
            self.model.rows.targets[start + state] = state
            chances[state] /= total
        self.model.rows.offsets[pair + 1] = start + self.states

    cdef int draw_pool(self) except -1 nogil:
        """Draw each row of the pool from the prior."""
        cdef double* pool = self.pooled.pool
        cdef double totals[<int>POOL]
        cdef Py_ssize_t state
        cdef Index row
        for row in range(POOL):
            totals[row] = 0
        for state in range(self.states):
            for row in range(POOL):
                pool[state * POOL + row] = random_standard_exponential(self.rng) + DBL_MIN
                totals[row] += pool[state * POOL + row]
            spend(self, 8 * POOL)
        for state in range(self.states):
            for row in range(POOL):
                pool[state * POOL + row] /= totals[row]
        return 0

    cdef int draw_sparse_parts(self) except -1 nogil:
        """Draw the rewards, and the weights of each pair's seen successors and of its prior.

        Dirichlet(1 + counts) is a Gamma(count) for each seen successor, plus a Gamma(states) times
        a draw from the prior, all normalised. So every row has exactly its posterior, although the
        pairs take their draws from the prior out of the pool, in turn.
        """
        cdef Py_ssize_t entries = 0
        cdef Index pair, i, size = 0, drawn = 0
        cdef double total, prior, wins
        cdef Row seen
        for pair in range(self.states * self.actions):
            entries += self.successors[pair].size
        self.pooled.sparse.reserve(entries)
        cdef Graph rows = self.pooled.sparse.rows
        cdef double* rewards = self.pooled.sparse.rewards
        for pair in range(self.states * self.actions):
            if not self.allowed[pair]:
                leave_out(self.pooled.sparse, pair)
                continue
            seen = self.successors[pair]
            if seen.size == 0:
                rewards[pair], self.pooled.shares[pair] = draw_uniform(self.rng), 1
            else:
                wins = self.sums[pair]
                rewards[pair] = random_beta(self.rng, 1 + wins, 1 + (self.visits[pair] - wins))
                total = prior = random_standard_gamma(self.rng, self.states)
                for i in range(seen.size):
                    rows.targets[size + i] = seen.entries[i].state
                    rows.weights[size + i] = random_standard_gamma(self.rng, seen.entries[i].value)
                    total += rows.weights[size + i]
                for i in range(seen.size):
                    rows.weights[size + i] /= total
                self.pooled.shares[pair], size = prior / total, size + seen.size
            rows.offsets[pair + 1], self.pooled.sources[pair] = size, drawn % POOL
            drawn += 1
            spend(self, 32 + 8 * seen.size)
        return 0
