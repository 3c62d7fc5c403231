"""A gain-optimal policy of any finite MDP (Puterman 1994, chapters 8 and 9).

Modified policy iteration goes first. It is quick if the model mixes well, and proves its answer
when all values change alike. Otherwise multichain policy iteration takes over from its policy.
"""

import numpy as np

from libc.math cimport INFINITY, fabs

from satcore._core.graphs.graph cimport Graph, arc_count
from satcore._core.graphs.repeats cimport History, repeats
from satcore._core.mdp.chain cimport FineGain, rebase, step_share
from satcore._core.mdp.model cimport expected
from satcore._core.stream cimport draw_below
from satcore._core.workspace cimport spend

cdef double TOLERANCE = 1e-12


cdef enum:
    SWEEPS_PER_ROUND = 8
    SMALL_MODEL = 16  # states, for which exact evaluation is the quicker way


cdef class Planner(Workspace):
    def __cinit__(self, Py_ssize_t states):
        self.policy = self.indices(states)
        self.changes = self.numbers(states)
        self.chain = Chain(states)

    def solution(self, Model model not None):
        """The gain, bias and policy, for a model of this planner's size."""
        with nogil:
            self.solve(model)
        # Typed views: with its shared support module, Cython miscompiles a module with only casts.
        cdef double[:] gain = <double[:model.states]>self.chain.gain
        cdef double[:] bias = <double[:model.states]>self.chain.bias
        cdef Index[:] policy = <Index[:model.states]>self.policy
        return np.array(gain), np.array(bias), np.array(policy, dtype=np.int64)

    cdef int solve(self, Model model) except -1 nogil:
        cdef Index state
        for state in range(model.states):
            self.chain.bias[state] = 0
        self.find_greedy_changes(model)
        if model.states <= SMALL_MODEL or not self.iterate_values(model):
            self.iterate_policies(model)
        return 0

    cdef void measure_rewards(self, Model model) noexcept nogil:
        """Not all the model's rewards: a huge penalty on some action must not blur the rest."""
        cdef Index state
        self.scale = 0
        for state in range(model.states):
            self.scale = max(
                self.scale, fabs(model.rewards[state * model.actions + self.policy[state]])
            )

    cdef void find_greedy_changes(self, Model model) noexcept nogil:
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
            self.measure_rewards(model)
            if high - low <= TOLERANCE * self.scale:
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
            spend(self, arc_count(&model.rows))
        for state in range(model.states):
            self.chain.gain[state] = (low + high) / 2
            self.chain.fine_gain[state] = FineGain((low + high) / 2, 0, 0)
        return True

    cdef Merit merit(self, Model model, Index state, Index action) noexcept nogil:
        """Differences come before products, so that a tiny probability still counts."""
        cdef FineGain other, own = self.chain.fine_gain[state]
        cdef const double* bias = self.chain.bias
        cdef Index entry, target, pair = state * model.actions + action
        cdef double chance, rise, doubt, drift = 0, drift_doubt = 0, size = self.scale
        cdef double advantage = model.rewards[pair] - self.chain.gain[state]
        for entry in range(model.rows.offsets[pair], model.rows.offsets[pair + 1]):
            target, chance = model.rows.targets[entry], model.rows.weights[entry]
            other = rebase(self.chain.fine_gain[target], own.anchor, self.scale)
            rise, doubt = other.offset - own.offset, TOLERANCE * max(other.spread, own.spread)
            if fabs(rise) > doubt:
                drift += chance * rise
                drift_doubt += chance * doubt
            if target != state:
                advantage += chance * (bias[target] - bias[state])
                size += chance * (fabs(bias[target]) + fabs(bias[state])) / 16
        if fabs(drift) <= drift_doubt:
            drift = 0
        return Merit(drift, advantage, TOLERANCE * size)

    cdef int iterate_policies(self, Model model) except -1 nogil:
        cdef History history = History(0, 0)
        cdef Index state, action, current
        cdef Merit best, other
        cdef bint improved = True
        while improved:
            self.chain.evaluate(model, self.policy)
            self.measure_rewards(model)
            if repeats(&history, self.policy, model.states):
                break
            improved = False
            for state in range(model.states):
                current, best = self.policy[state], Merit(0, 0, 0)
                for action in range(model.actions):
                    if action == current:
                        continue
                    other = self.merit(model, state, action)
                    if other.drift > best.drift or (
                        other.drift == best.drift and other.advantage > best.advantage + other.noise
                    ):
                        best, self.policy[state], improved = other, action, True
            spend(self, 4 * <Py_ssize_t>arc_count(&model.rows))
        return 0

    cdef void break_ties(self, Model model, bitgen_t* rng) noexcept nogil:
        """Any action that keeps both the gain and the bias is as good as the one found."""
        cdef Index state, action, current, ties
        cdef Merit merit
        for state in range(model.states):
            current, ties = self.policy[state], 1
            for action in range(model.actions):
                if action == current:
                    continue
                merit = self.merit(model, state, action)
                if merit.drift == 0 and merit.advantage >= -10 * merit.noise:
                    ties += 1
                    if draw_below(rng, ties) == 0:
                        self.policy[state] = action
