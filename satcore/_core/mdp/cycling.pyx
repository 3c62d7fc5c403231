"""Michel 2024, Algorithm 4: satisficing where transitions are deterministic."""

import numpy as np

from satcore._core.graphs.howard import Howard
from satcore._core.graphs.iteration import ValueIteration
from satcore._core.graphs.karp import Karp

cimport cython
from libc.math cimport sqrt

from satcore._core.graphs.cycles cimport CycleFinder
from satcore._core.graphs.graph cimport Graph
from satcore._core.mdp.learner cimport FOLLOWING, SAMPLING, UNPLANNED, LearnerKernel
from satcore._core.mdp.planner cimport reaches
from satcore._core.stream cimport draw_below
from satcore._core.workspace cimport NONE, Index, spend


@cython.final
cdef class SatCycleKernel(LearnerKernel):
    """In a sweep, `policy` holds the rest of the way to the nearest pair that is due."""

    cdef double threshold
    cdef CycleFinder finder
    cdef Index* due          # by pair: whether the sweep has yet to sample it
    cdef Index* steps_left   # of an episode that follows a cycle
    cdef double* potentials  # by state: the last solution

    # A search over the known transitions.
    cdef Index* queue        # the states reached, nearest first
    cdef Index reached
    cdef Index* places       # by state: in the queue, or NONE
    cdef Index* arrivals     # by state: the pair that reached it
    cdef Index* shuffled     # the allowed pairs of each state in the queue, in random order
    cdef Index* firsts       # by place in the queue: where its pairs start in `shuffled`

    def __cinit__(self, n_states, n_actions, *, double threshold, planner):
        cdef Index state, pairs = self.states * self.actions
        self.threshold = threshold
        self.deterministic = True
        finders = {"howard": Howard, "karp": Karp, "value_iteration": ValueIteration}
        self.finder = finders[planner](self.states, pairs)
        self.due = <Index*>self.remember("due", np.int32, pairs, 0, 1)
        self.steps_left = <Index*>self.remember("steps_left", np.int32, 1, 0, n_states)
        self.potentials = <double*>self.remember("potentials", np.float64, n_states, -1e250, 1e250)
        self.queue, self.places = self.indices(self.states), self.indices(self.states)
        self.arrivals, self.shuffled = self.indices(self.states), self.indices(pairs)
        self.firsts = self.indices(self.states + 1)
        for state in range(self.states):
            self.places[state] = NONE

    cdef int record(self, Index state, Index action, double reward,
                    Index next_state) except -1 nogil:
        LearnerKernel.record(self, state, action, reward, next_state)
        self.due[state * self.actions + action] = False
        if self.phase[0] == SAMPLING:
            self.policy[state] = NONE
        elif self.steps_left[0] > 1:
            self.steps_left[0] -= 1
        else:
            self.phase[0] = UNPLANNED
        return 0

    cdef Index choose(self, Index state) except -1 nogil:
        if self.phase[0] == UNPLANNED or self.policy[state] == NONE:
            spend(self, self.reached * self.actions)
            if self.phase[0] != SAMPLING or not self.head_for_due(state):
                self.phase[0] = UNPLANNED
                self.plan(state)
        return self.policy[state]

    cdef int plan(self, Index state) except -1 nogil:
        cdef Index i
        for i in range(self.states):
            self.policy[i] = NONE
        for i in range(self.states * self.actions):
            self.due[i] = False
        if not self.head_for_due(state):  # so the search has reached all that it can
            self.find_best_cycle()
            if reaches(self.finder.mean, self.threshold):
                self.head_for_cycle(state)
                self.begin_episode(FOLLOWING)
                return 0
            for i in range(self.states * self.actions):
                self.due[i] = True
            self.head_for_due(state)
        self.begin_episode(SAMPLING)
        return 0

    cdef inline Index successor(self, Index pair) noexcept nogil:
        return self.successors[pair].entries[0].state

    cdef bint head_for_due(self, Index start) noexcept nogil:
        """Breadth first, to a pair that is due or untried. Returns whether there is one."""
        cdef Index size, j, pair, state, place = 0
        cdef Index* pairs
        for state in self.queue[:self.reached]:
            self.places[state] = NONE
        self.queue[0], self.places[start], self.reached = start, 0, 1
        while place < self.reached:
            pairs, size, state = self.shuffled + self.firsts[place], 0, self.queue[place]
            for pair in range(state * self.actions, (state + 1) * self.actions):
                if self.allowed[pair]:
                    j = <Index>draw_below(self.rng, size + 1)
                    pairs[size] = pairs[j]
                    pairs[j] = pair
                    size += 1
            self.firsts[place + 1] = self.firsts[place] + size
            for pair in pairs[:size]:
                if self.due[pair] or self.visits[pair] == 0:
                    self.lay_path(start, pair)
                    return True
                state = self.successor(pair)
                if self.places[state] == NONE:
                    self.queue[self.reached], self.places[state] = state, self.reached
                    self.arrivals[state] = pair
                    self.reached += 1
            place += 1
        return False

    cdef void lay_path(self, Index start, Index pair) noexcept nogil:
        """The search's path from its start, up to and including that pair."""
        while True:
            self.policy[pair // self.actions] = pair % self.actions
            if pair // self.actions == start:
                return
            pair = self.arrivals[pair // self.actions]

    cdef int find_best_cycle(self) except -1 nogil:
        """Its nodes are places in the queue, and its arcs places in `shuffled`."""
        cdef Graph* graph = &self.finder.graph
        cdef Index place, arc, pair
        graph.size = self.reached
        for place in range(self.reached):
            graph.offsets[place + 1] = self.firsts[place + 1]
            self.finder.potentials[place] = self.potentials[self.queue[place]]
        for arc in range(self.firsts[self.reached]):
            pair = self.shuffled[arc]
            graph.targets[arc] = self.places[self.successor(pair)]
            graph.weights[arc] = self.sums[pair] / self.visits[pair]
        self.finder.accuracy = 0.1 / sqrt(self.steps)
        self.finder.search()
        for place in range(self.reached):
            self.potentials[self.queue[place]] = self.finder.potentials[place]
        return 0

    cdef void head_for_cycle(self, Index start) noexcept nogil:
        cdef Index arc, nearest = self.finder.cycle[0]
        for arc in self.finder.cycle[:self.finder.length]:
            self.policy[self.shuffled[arc] // self.actions] = self.shuffled[arc] % self.actions
            nearest = min(nearest, arc)
        self.lay_path(start, self.shuffled[nearest])
        self.steps_left[0] = self.states
