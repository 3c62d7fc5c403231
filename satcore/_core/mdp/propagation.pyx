"""Carries a policy's improvements back through a model, between two exact evaluations.

A round of policy iteration improves only the states next to better ones. So along a line or a grid
it takes about as many rounds as the model is long. These steps cross it at once. Neither lowers the
policy's gain, and policy iteration still has the last word.
"""

cimport cython
from libc.math cimport fabs
from libc.string cimport memset

from satcore._core.graphs.graph cimport Graph, arc_count
from satcore._core.mdp.merit cimport merit_of, tolerance
from satcore._core.mdp.model cimport entries_of
from satcore._core.workspace cimport release, resize, spend


cdef enum:
    MOST_SWEEPS = 200
    QUIET_SWEEPS = 4  # in a row without a new action, after which the sweeps end
    FEWEST_STEPS = 32  # from the farthest state to the best, for sweeps to be worth their cost
    MOST_SHORT_ORDERS = 2  # times that there may be fewer, before it stops looking


@cython.final
cdef class Propagator(Workspace):
    """It takes no memory until a model is loaded, which most never are."""

    def __dealloc__(self):
        release(self.offsets)
        release(self.marked)

    cdef int load(self, Model model) except -1 nogil:
        cdef Graph rows = model.rows
        cdef Index state, pair, entry
        cdef Py_ssize_t states = model.states
        self.offsets = <Index*>resize(
            self.offsets, 2 * states + 2 + arc_count(&rows), sizeof(Index)
        )
        self.marked = <char*>resize(self.marked, states + rows.size, 1)
        self.order, self.feeders = self.offsets + states + 2, self.offsets + 2 * states + 2
        self.usable, self.short_orders = self.marked + states, 0
        memset(self.offsets, 0, (model.states + 2) * sizeof(Index))
        for entry in range(arc_count(&rows)):
            self.offsets[rows.targets[entry] + 2] += 1
            spend(self, 1)
        for state in range(model.states):
            self.offsets[state + 2] += self.offsets[state + 1]
        for pair in range(rows.size):
            for entry in range(rows.offsets[pair], rows.offsets[pair + 1]):
                self.feeders[self.offsets[rows.targets[entry] + 1]] = pair
                self.offsets[rows.targets[entry] + 1] += 1
                spend(self, 2)
        return 0

    cdef int spread_gains(self, Chain chain, Model model, Index* policy) except -1 nogil:
        """Send each state towards one whose gain has just risen, if that costs it no gain."""
        cdef Index state, pair, action, done = 0, found = 0
        for state in range(model.states):
            self.marked[state] = merit_of(chain, model, state, policy[state]).drift > 0
            self.order[found] = state
            found += self.marked[state]
            spend(self, entries_of(model, state))
        while done < found:
            state, done = self.order[done], done + 1
            for pair in self.feeders[self.offsets[state]:self.offsets[state + 1]]:
                state, action = pair // model.actions, pair % model.actions
                if not self.marked[state] and merit_of(chain, model, state, action).drift >= 0:
                    policy[state], self.marked[state], self.order[found] = action, True, state
                    found += 1
                spend(self, 8)
        return 0

    cdef int spread_values(self, Chain chain, Model model, Index* policy) except -1 nogil:
        """Make Gauss-Seidel sweeps on the bias, outwards from the best state, whose own is fixed.

        Values only rise, so each stays at most what its action leads to, which keeps the gain.
        """
        cdef Index i, state, action, best = 0, quiet = 0
        cdef bint changed
        if self.short_orders == MOST_SHORT_ORDERS:
            return 0
        for state in range(model.states):
            best = state if chain.bias[state] > chain.bias[best] else best
        if self.order_from(model, best) < FEWEST_STEPS:
            self.short_orders += 1
            return 0
        for state in range(model.states):
            for action in range(model.actions):
                self.usable[state * model.actions + action] = (
                    merit_of(chain, model, state, action).drift == 0
                )
            spend(self, 4 * entries_of(model, state))
        for _ in range(MOST_SWEEPS):
            changed = False
            for i in range(1, model.states):
                changed |= self.improve(chain, model, self.order[i], &policy[self.order[i]])
                spend(self, entries_of(model, self.order[i]))
            quiet = 0 if changed else quiet + 1
            if quiet == QUIET_SWEEPS:
                break
        return 0

    cdef Index order_from(self, Model model, Index source) except -1 nogil:
        """List the states by their steps to the source, and then those that cannot reach it.

        Return the most steps, with one more for each state that starts a further search.
        """
        cdef Index state, pair, done = 0, found = 1, unmarked = 0, steps = 0, step_ends = 0
        memset(self.marked, 0, model.states)
        self.order[0], self.marked[source] = source, True
        while found < model.states:
            if done == found:
                while self.marked[unmarked]:
                    unmarked += 1
                self.order[found], self.marked[unmarked] = unmarked, True
                found += 1
            if done == step_ends:
                steps, step_ends = steps + 1, found
            state, done = self.order[done], done + 1
            for pair in self.feeders[self.offsets[state]:self.offsets[state + 1]]:
                if not self.marked[pair // model.actions]:
                    self.order[found] = pair // model.actions
                    self.marked[self.order[found]] = True
                    found += 1
                spend(self, 2)
        return steps

    cdef bint improve(self, Chain chain, Model model, Index state, Index* action) noexcept nogil:
        """Raise a state's value to that of its best action, and say whether that is another one."""
        cdef Graph rows = model.rows
        cdef double* bias = chain.bias
        cdef double leaving, advantage, size, rise, best_rise = 0, own = bias[state]
        cdef Index i, entry, pair, target, current = action[0]
        for i in range(model.actions):
            i = current if i == 0 else i - (i <= current)  # the current action goes first
            pair = state * model.actions + i
            if not self.usable[pair]:
                continue
            leaving, advantage = 0, model.rewards[pair] - chain.gain[state]
            size = max(chain.scale, fabs(model.rewards[pair])) + fabs(own) / 16
            for entry in range(rows.offsets[pair], rows.offsets[pair + 1]):
                target = rows.targets[entry]
                leaving += rows.weights[entry] * (target != state)
                advantage += rows.weights[entry] * (bias[target] - own)
                size += rows.weights[entry] * fabs(bias[target]) / 16
            if i != current:  # half of merit_of's noise, so that it then finds nothing left
                advantage -= tolerance() * size / 2
            rise = advantage / max(leaving, 1e-6)  # a loop is taken as often as it comes
            if rise > best_rise:
                best_rise, action[0] = rise, i
        bias[state] += best_rise
        return action[0] != current
