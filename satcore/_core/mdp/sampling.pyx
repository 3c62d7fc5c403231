"""GOSPRL (Tarbouriech et al. 2021), and SatRL, which explores with it."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, log, sqrt

from satcore._core.graphs.graph cimport Graph
from satcore._core.mdp.learner cimport (
    FOLLOWING,
    SAMPLING,
    UNPLANNED,
    LearnerKernel,
    continues,
    draw_best,
)
from satcore._core.mdp.rows cimport Entry
from satcore._core.stream cimport draw_below
from satcore._core.workspace cimport NONE, Index, spend

cdef double TOLERANCE = 1e-6  # in steps to a goal


cdef class SamplingKernel(LearnerKernel):
    """Brings every pair to its target. A goal is a state with an action that is short of it."""

    cdef double delta
    cdef double* targets  # by pair
    cdef Index short_pairs

    cdef double* distances  # by state
    cdef Index* nearest     # the states, by distance
    cdef double* rooms      # by state: how much more probability the row at hand allows there
    cdef double* levels     # by pair: l / N+
    cdef double* scores     # by pair: minus the steps that remain after it

    def __cinit__(self, n_states, n_actions, *, double delta, **_options):
        cdef Index pairs = self.states * self.actions
        self.delta = delta
        self.targets = self.numbers(pairs)
        self.short_pairs = NONE
        self.distances, self.rooms = self.numbers(self.states), self.numbers(self.states)
        self.nearest = self.indices(self.states)
        self.levels, self.scores = self.numbers(pairs), self.numbers(pairs)

    cdef bint allow(self, Index first_state, const unsigned char[:, ::1] flags) except -1:
        cdef bint changed = LearnerKernel.allow(self, first_state, flags)
        if changed:
            self.short_pairs = NONE
        return changed

    @cython.final
    cdef inline bint is_short(self, Index pair) noexcept nogil:
        return (self.visits[pair] < self.targets[pair]) & self.allowed[pair]

    cdef Index count_short(self, Index start, Index stop) noexcept nogil:
        cdef Index pair, count = 0
        for pair in range(start, stop):
            count += self.is_short(pair)
        return count

    cdef bint finished(self) noexcept nogil:
        if self.short_pairs == NONE:
            self.short_pairs = self.count_short(0, self.states * self.actions)
        return self.short_pairs == 0

    cdef int record(self, Index state, Index action, double reward,
                    Index next_state) except -1 nogil:
        cdef Index pair = state * self.actions + action
        cdef bint was_short = self.is_short(pair)
        LearnerKernel.record(self, state, action, reward, next_state)
        if was_short:
            self.phase[0] = UNPLANNED
            self.short_pairs -= self.short_pairs > 0 and self.visits[pair] >= self.targets[pair]
        return 0

    cdef Index sample(self, Index state) except -1 nogil:
        """Requires that some target is unmet."""
        cdef Index pair = state * self.actions
        cdef Index rank = self.count_short(pair, pair + self.actions)
        if rank:
            rank = <Index>draw_below(self.rng, rank)
            for pair in range(pair, pair + self.actions):
                rank -= self.is_short(pair)
                if rank < 0:
                    break
            return pair % self.actions
        if not continues(self, state):
            self.phase[0] = UNPLANNED
            self.find_way_to_goals()
        return self.policy[state]

    cdef int find_way_to_goals(self) except -1 nogil:
        """Value iteration for the optimistic shortest path. The distances rise from below."""
        cdef Index state, pair, first
        cdef double visits, distance, rise = INFINITY
        self.estimate()
        for pair in range(self.states * self.actions):
            visits = max(1.0, self.visits[pair])
            self.levels[pair] = log(2 * visits * self.allowed_pairs / self.delta) / visits
        for state in range(self.states):
            first = state * self.actions
            self.distances[state] = self.count_short(first, first + self.actions) == 0
            self.nearest[state] = state
        while rise > TOLERANCE:
            self.sort_nearest()
            for pair in range(self.states * self.actions):
                if not self.allowed[pair]:
                    self.scores[pair] = -INFINITY
                elif self.distances[pair // self.actions]:
                    self.scores[pair] = -self.optimistic_distance(pair)
                    spend(self, self.states)
            rise = 0
            for state in range(self.states):
                if self.distances[state]:
                    distance = INFINITY
                    for pair in range(state * self.actions, (state + 1) * self.actions):
                        distance = min(distance, 1 - self.scores[pair])
                    rise = max(rise, distance - self.distances[state])
                    self.distances[state] = distance
        for state in range(self.states):
            self.policy[state] = (
                draw_best(self.scores + state * self.actions, self.actions, self.rng)
                if self.distances[state] else NONE
            )
        self.begin_episode(SAMPLING)
        return 0

    cdef int sort_nearest(self) except -1 nogil:
        """By insertion, since they are nearly sorted from the last iteration."""
        cdef Index place, i, state
        for place in range(1, self.states):
            i, state = place, self.nearest[place]
            while i and self.distances[self.nearest[i - 1]] > self.distances[state]:
                self.nearest[i] = self.nearest[i - 1]
                i -= 1
            self.nearest[i] = state
            spend(self, place - i)
        return 0

    cdef double optimistic_distance(self, Index pair) noexcept nogil:
        """Each probability starts at its lower bound, and the nearest states share the rest."""
        cdef Graph rows = self.model.rows
        cdef double chance, radius, least, share, level = self.levels[pair], rest = 1, total = 0
        cdef Index entry, state
        for entry in range(rows.offsets[pair], rows.offsets[pair + 1]):
            state, chance = rows.targets[entry], rows.weights[entry]
            radius = 2 * sqrt(chance * (1 - chance) * level) + 6 * level
            least = max(0.0, chance - radius)
            self.rooms[state] = chance + radius - least
            total += least * self.distances[state]
            rest -= least
        for state in self.nearest[:self.states]:
            if rest <= 0:
                break
            share = min(rest, self.rooms[state] if self.rooms[state] else 6 * level)
            total += share * self.distances[state]
            rest -= share
        for entry in range(rows.offsets[pair], rows.offsets[pair + 1]):
            self.rooms[rows.targets[entry]] = 0
        return total


@cython.final
cdef class GOSPRLKernel(SamplingKernel):
    def __cinit__(self, n_states, n_actions, *, targets, delta):
        cdef Index pair
        for pair, target in enumerate(np.broadcast_to(targets, (n_states, n_actions)).flat):
            self.targets[pair] = target

    cdef Index choose(self, Index state) except -1 nogil:
        cdef Index action = 0, rank = 0
        cdef const Index* allowed = self.allowed + state * self.actions
        if not self.finished():
            return self.sample(state)
        for action in range(self.actions):
            rank += allowed[action]
        rank = <Index>draw_below(self.rng, rank)
        for action in range(self.actions):
            rank -= allowed[action]
            if rank < 0:
                break
        return action


@cython.final
cdef class SatRLKernel(SamplingKernel):
    """Hajiabolhassan and Ortner 2023."""

    cdef double threshold
    cdef double* common_target
    cdef Index* queue   # the states that a search has reached
    cdef Index* queued  # by state: whether it is one of them

    def __cinit__(self, n_states, n_actions, *, double threshold, delta):
        self.threshold = threshold
        self.common_target = <double*>self.remember("target", np.float64, 1, 1, 2.0 ** 54)
        self.aim_at(self.states + 1)
        self.queue, self.queued = self.indices(self.states), self.indices(self.states)

    def restore(self, saved):
        LearnerKernel.restore(self, saved)
        self.aim_at(self.common_target[0])

    cdef void aim_at(self, double target) noexcept nogil:
        cdef Index pair
        self.common_target[0], self.short_pairs = target, NONE
        for pair in range(self.states * self.actions):
            self.targets[pair] = target

    cdef Index choose(self, Index state) except -1 nogil:
        cdef double fewest = INFINITY
        cdef Index pair
        if self.phase[0] == FOLLOWING and continues(self, state):
            return self.policy[state]
        if self.phase[0] == FOLLOWING:
            self.phase[0] = UNPLANNED
        if self.finished():
            self.phase[0] = UNPLANNED
            if self.satisfies(state, self.threshold):
                return self.policy[state]
            # A target that is met already would only lead to the same test again.
            for pair in range(self.states * self.actions):
                if self.allowed[pair]:
                    fewest = min(fewest, self.visits[pair])
            self.aim_at(fewest + 1)
        elif not (continues(self, state) or self.knows_way_to_goal(state)):
            # It tests before it searches on, since the goals that are left may be out of reach.
            self.phase[0] = UNPLANNED
            if self.satisfies(state, self.threshold):
                return self.policy[state]
        return self.sample(state)

    cdef bint knows_way_to_goal(self, Index start) except -1 nogil:
        """Tell whether the transitions that it has seen lead from a state to a goal."""
        cdef Index pair, first, state, done = 0, found = 1
        cdef Entry entry
        self.queue[0], self.queued[start] = start, True
        while done < found:
            first = self.queue[done] * self.actions
            if self.count_short(first, first + self.actions):
                break
            for pair in range(first, first + self.actions):
                for entry in self.successors[pair].entries[:self.successors[pair].size]:
                    if self.allowed[pair] and not self.queued[entry.state]:
                        self.queue[found], self.queued[entry.state] = entry.state, True
                        found += 1
            done += 1
        for state in self.queue[:found]:
            self.queued[state] = False
        spend(self, found * self.actions)
        return done < found
