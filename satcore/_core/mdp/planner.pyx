"""A gain-optimal policy of any finite MDP (Puterman 1994, chapters 8 and 9).

Modified policy iteration goes first. It is quick if the model mixes well, and proves its answer
when all values change alike. Otherwise multichain policy iteration takes over from its policy.
"""

import numpy as np

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t

from satcore._core.graphs.graph cimport Graph, arc_count
from satcore._core.graphs.repeats cimport History, repeats
from satcore._core.mdp.chain cimport FineGain, step_share
from satcore._core.mdp.merit cimport Merit, is_as_good, merit_of, tolerance
from satcore._core.mdp.model cimport entries_of, expected
from satcore._core.stream cimport draw_below
from satcore._core.workspace cimport spend

# Value iteration works to 12 digits of the policy's rewards, but of no more than this many times
# the gain: a huge penalty that is paid only once must not blur the rest.
cdef double MOST_GAINS = 1000


cdef enum:
    SWEEPS_PER_ROUND = 8
    SMALL_MODEL = 16  # states, for which exact evaluation is the quicker way
    SHORT_MODEL = 100  # states, across which policy iteration needs no help
    FIRST_FOR_GAINS = 16  # the round from which better gains are carried further too


cdef class Planner(Workspace):
    def __cinit__(self, Py_ssize_t states):
        self.policy = self.indices(states)
        self.changes = self.numbers(states)
        self.chain, self.propagator = Chain(states), Propagator()

    def solution(self, Model model not None):
        """The gain, bias and policy, for a model of this planner's size."""
        with nogil:
            self.solve(model)
        # Typed views: with its shared support module, Cython miscompiles a module with only casts.
        cdef double[:] gain = <double[:model.states]>self.chain.gain
        cdef double[:] bias = <double[:model.states]>self.chain.bias
        cdef Index[:] policy = <Index[:model.states]>self.policy
        return np.array(gain), np.array(bias), np.array(policy, dtype=np.int64)

    def best_actions(self, Model model not None):
        """After `solution`, tell of each action in each state whether it is as good as any."""
        cdef Index state, action
        cdef unsigned char[:, ::1] best = np.zeros((model.states, model.actions), np.uint8)
        for state in range(model.states):
            for action in range(model.actions):
                best[state, action] = action == self.policy[state] or is_as_good(
                    merit_of(self.chain, model, state, action)
                )
            spend(self, 4 * entries_of(model, state))
        return np.asarray(best).astype(bool)

    cdef int solve(self, Model model) except -1 nogil:
        cdef Index state
        for state in range(model.states):
            self.chain.bias[state] = 0
        self.find_greedy_changes(model)
        if model.states <= SMALL_MODEL or not self.iterate_values(model):
            self.iterate_policies(model)
        return 0

    cdef double largest_reward(self, Model model) noexcept nogil:
        """Give the size of the policy's largest reward."""
        cdef Index state
        cdef double largest = 0
        for state in range(model.states):
            largest = max(largest, fabs(model.rewards[state * model.actions + self.policy[state]]))
        return largest

    cdef int find_greedy_changes(self, Model model) except -1 nogil:
        cdef Graph rows = model.rows
        cdef const double* values = self.chain.bias
        cdef Index state, action, best_action, pair = 0
        cdef double value, best
        for state in range(model.states):
            best, best_action = -INFINITY, 0
            for action in range(model.actions):
                value = model.rewards[pair] + expected(&rows, pair, values)
                best_action = action if value > best else best_action
                best = max(value, best)
                pair += 1
            self.policy[state], self.changes[state] = best_action, best - values[state]
            spend(self, entries_of(model, state))
        return 0

    cdef void apply_changes(self, Index states) noexcept nogil:
        cdef double* values = self.chain.bias
        cdef double first = self.changes[0]
        cdef Index state
        for state in range(states):
            values[state] += step_share() * (self.changes[state] - first)

    cdef bint iterate_values(self, Model model) except -1 nogil:
        """The optimal gain lies between the least and greatest change. Gives up unless their
        distance halves every two rounds."""
        cdef double* values = self.chain.bias
        cdef double low, high, last_span = INFINITY, earlier_span = INFINITY
        cdef Graph rows
        cdef Index state
        while True:
            low, high = INFINITY, -INFINITY
            for state in range(model.states):
                low, high = min(low, self.changes[state]), max(high, self.changes[state])
            self.chain.scale = min(self.largest_reward(model), MOST_GAINS * fabs(low))
            if high - low <= tolerance() * self.chain.scale:
                break
            if not high - low < earlier_span / 2:
                return False
            last_span, earlier_span = high - low, last_span
            self.apply_changes(model.states)
            self.chain.chain.follow(model, self.policy)
            rows = self.chain.chain.rows
            for _ in range(SWEEPS_PER_ROUND):
                for state in range(model.states):
                    self.changes[state] = (
                        self.chain.chain.rewards[state] + expected(&rows, state, values)
                        - values[state]
                    )
                self.apply_changes(model.states)
                spend(self, arc_count(&rows))
            self.find_greedy_changes(model)
        for state in range(model.states):
            self.chain.gain[state] = (low + high) / 2
            self.chain.fine_gain[state] = FineGain((low + high) / 2, 0, 0)
        return True

    cdef int iterate_policies(self, Model model) except -1 nogil:
        cdef History history = History(0, 0)
        cdef Improvement improvement = OF_BIAS
        cdef bint propagates = model.states > SHORT_MODEL
        cdef int64_t rounds = 0
        self.chain.last_work = 0
        while improvement != NO_IMPROVEMENT:
            self.chain.evaluate(model, self.policy)
            if repeats(&history, self.policy, model.states):
                if not propagates:
                    break
                propagates, history = False, History(0, 0)  # its rounding may be the cause
            self.improve_policy(model, &improvement)
            rounds += 1
            if not propagates or improvement == NO_IMPROVEMENT:
                continue
            if rounds == 1:
                self.propagator.load(model)
            if improvement == OF_GAIN and rounds >= FIRST_FOR_GAINS:
                self.propagator.spread_gains(self.chain, model, self.policy)
            elif improvement == OF_BIAS:
                self.propagator.spread_values(self.chain, model, self.policy)
        return 0

    cdef int improve_policy(self, Model model, Improvement* found) except -1 nogil:
        cdef Improvement improvement = NO_IMPROVEMENT
        cdef Index state, action, current
        cdef Merit best, other
        for state in range(model.states):
            current, best = self.policy[state], Merit(0, 0, 0)
            for action in range(model.actions):
                if action == current:
                    continue
                other = merit_of(self.chain, model, state, action)
                if other.drift > best.drift or (
                    other.drift == best.drift and other.advantage > best.advantage + other.noise
                ):
                    best, self.policy[state] = other, action
                    improvement = OF_GAIN if other.drift > 0 or improvement == OF_GAIN else OF_BIAS
            spend(self, 4 * entries_of(model, state))
        found[0] = improvement
        return 0

    cdef int break_ties(self, Model model, bitgen_t* rng) except -1 nogil:
        """Any action that keeps both the gain and the bias is as good as the one found."""
        cdef Index state, action, current, ties
        for state in range(model.states):
            current, ties = self.policy[state], 1
            for action in range(model.actions):
                if action == current:
                    continue
                if is_as_good(merit_of(self.chain, model, state, action)):
                    ties += 1
                    if draw_below(rng, ties) == 0:
                        self.policy[state] = action
            spend(self, 4 * entries_of(model, state))
        return 0
