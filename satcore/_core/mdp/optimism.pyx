"""UCRL2 (Jaksch, Ortner and Auer 2010), which may first try to satisfice."""

cimport cython
from libc.math cimport INFINITY, log, sqrt

from satcore._core.graphs.graph cimport Graph, arc_count
from satcore._core.mdp.learner cimport LearnerKernel
from satcore._core.workspace cimport Index, spend


@cython.final
cdef class UCRL2Kernel(LearnerKernel):
    cdef double threshold, delta
    cdef bint satisfices
    cdef double* moves   # by pair: the probability that optimism moves to the best state
    cdef double* scores  # by pair
    cdef double* values

    def __cinit__(self, n_states, n_actions, *, double delta, threshold=None):
        self.delta = delta
        self.satisfices, self.threshold = threshold is not None, threshold or 0
        self.moves = self.numbers(self.states * self.actions)
        self.scores = self.numbers(self.states * self.actions)
        self.values = self.numbers(self.states)

    cdef int plan(self, Index state) except -1 nogil:
        if self.satisfices and self.satisfies(state, self.threshold):
            return 0
        self.estimate()
        self.widen()
        self.iterate(1 / sqrt(1 + self.steps))
        return self.follow_scores(self.scores)

    cdef void widen(self) noexcept nogil:
        cdef double actions = <double>self.allowed_pairs / self.states
        cdef double visits, events = 2 * (1 + self.steps) * actions / self.delta
        cdef double of_rewards = 3.5 * log(events * self.states)
        cdef double of_rows = 14.0 * self.states * log(events)
        cdef Index pair
        for pair in range(self.states * self.actions):
            visits = max(1.0, self.visits[pair])
            self.model.rewards[pair] = min(
                1.0, self.model.rewards[pair] + sqrt(of_rewards / visits)
            )
            self.moves[pair] = min(1.0, sqrt(of_rows / visits) / 2)

    cdef int iterate(self, double tolerance) except -1 nogil:
        """Extended value iteration. The values are shifted to keep the largest at 0."""
        cdef double low, high, best, top
        cdef Index state, pair
        for state in range(self.states):
            self.values[state] = 0
        while True:
            for pair in range(self.states * self.actions):
                self.scores[pair] = self.model.rewards[pair] + self.optimistic_value(pair)
            low, high, top = INFINITY, -INFINITY, -INFINITY
            for state in range(self.states):
                best = -INFINITY
                for pair in range(state * self.actions, (state + 1) * self.actions):
                    best = max(best, self.scores[pair])
                low = min(low, best - self.values[state])
                high = max(high, best - self.values[state])
                self.values[state], top = best, max(top, best)
            if high - low < tolerance:
                return 0
            for state in range(self.states):
                self.values[state] -= top
            spend(self, 2 * <Py_ssize_t>arc_count(&self.model.rows))

    cdef inline double optimistic_value(self, Index pair) noexcept nogil:
        """What is moved comes from the worst successors, and lands on a value of 0."""
        cdef Graph rows = self.model.rows
        cdef double kept, keep = 1 - self.moves[pair], total = 0
        cdef Index entry, start = rows.offsets[pair], stop = rows.offsets[pair + 1]
        if keep == 0:
            return 0
        sort_best_first(&rows, start, stop, self.values)
        for entry in range(start, stop):
            kept = min(keep, rows.weights[entry])
            total += kept * self.values[rows.targets[entry]]
            keep -= kept
        return total


cdef inline void sort_best_first(Graph* rows, Index start, Index stop,
                                 const double* values) noexcept nogil:
    """By insertion, since a row is nearly sorted from the last iteration."""
    cdef Index entry, i
    for entry in range(start + 1, stop):
        i = entry
        while i > start and values[rows.targets[i - 1]] < values[rows.targets[i]]:
            rows.targets[i - 1], rows.targets[i] = rows.targets[i], rows.targets[i - 1]
            rows.weights[i - 1], rows.weights[i] = rows.weights[i], rows.weights[i - 1]
            i -= 1
