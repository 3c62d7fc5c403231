"""The base of every MDP learner: its statistics, its episodes and its empirical model."""

import numpy as np

from satcore import _checks as check

from libc.string cimport memcpy, memset

from satcore._core.mdp.model cimport leave_out
from satcore._core.mdp.planner cimport reaches
from satcore._core.mdp.rows cimport Entry, append, release_rows
from satcore._core.workspace cimport resize, spend

cdef double MOST_VISITS = 2.0 ** 53


cdef class LearnerKernel(Workspace):
    """One rule. It takes no lock and checks no argument. A plan depends only on what is saved."""

    def __cinit__(self, n_states, n_actions, **_options):
        self.model = Model(n_states, n_actions)
        self.planner = Planner(n_states)
        cdef Index pair, pairs = self.model.rows.size
        self.successors = <Row*>resize(NULL, pairs, sizeof(Row))
        memset(self.successors, 0, pairs * sizeof(Row))
        self.states, self.actions = n_states, n_actions
        self.memory = {}
        self.visits = self.numbers(pairs)
        self.sums = <double*>self.remember("sums", np.float64, pairs, -1e200, 1e200)
        self.limits = <double*>self.remember("limits", np.float64, pairs, 0, 2 * MOST_VISITS)
        self.policy = <Index*>self.remember("policy", np.int32, n_states, NONE, n_actions - 1)
        self.phase = <Index*>self.remember("phase", np.int32, 1, UNPLANNED, SAMPLING)
        self.allowed, self.allowed_pairs = self.indices(pairs), pairs
        for pair in range(pairs):
            self.allowed[pair] = True

    def __dealloc__(self):
        release_rows(self.successors, self.states * self.actions)

    cdef void* remember(self, str name, object dtype, Py_ssize_t size, low, high) except NULL:
        """Zeros, which are saved. A loaded value must lie in the range."""
        array = np.zeros(size, dtype)
        cdef unsigned char[::1] block = array.view(np.uint8)
        self.memory[name] = array, low, high
        return &block[0]

    def attach(self, Stream stream not None):
        self.stream, self.rng = stream, stream.rng

    def saved(self):
        cdef list transitions = []
        cdef Entry entry
        cdef Index pair
        for pair in range(self.states * self.actions):
            for entry in self.successors[pair].entries[:self.successors[pair].size]:
                transitions += pair, entry.state, <int64_t>entry.value
        forbidden = np.flatnonzero(~self.mask()).tolist()
        return {
            "transitions": transitions,
            **({"forbidden": forbidden} if forbidden else {}),
            **{name: array.tolist() for name, (array, _, _) in self.memory.items()},
        }

    def restore(self, saved):
        """For a fresh kernel."""
        cdef Index pair, state
        cdef double count
        mask = np.ones((self.states, self.actions), bool)
        if "forbidden" in saved:
            mask.flat[check.wholes("forbidden", saved["forbidden"], 1, 0, mask.size - 1)] = False
            self.restrict(mask)
        for name, (array, low, high) in self.memory.items():
            read = check.reals if array.dtype == np.float64 else check.wholes
            values = read(name, saved[name], 1, low, high)
            if values.shape != array.shape:
                raise ValueError(f"{name} has {len(values)} entries, not {len(array)}")
            array[:] = values
        for state in range(self.states if self.phase[0] != UNPLANNED else 0):
            pair = state * self.actions + self.policy[state]
            if self.policy[state] != NONE and not self.allowed[pair]:
                raise ValueError(f"its policy has a forbidden action in state {state}")
        triples = check.wholes("transitions", saved["transitions"], 1, empty=True).reshape(-1, 3)
        for pair, state, count in triples.tolist():
            if pair >= self.states * self.actions or state >= self.states or count < 1:
                raise ValueError(f"the transitions of pair {pair} are impossible")
            add_successor(self, pair, state, count)
        check.real("the number of steps", self.steps, 0, MOST_VISITS)
        for pair in range(self.states * self.actions):
            if not (self.deterministic or 0 <= self.sums[pair] <= self.visits[pair]):
                raise ValueError(f"the rewards of pair {pair} do not lie in [0, 1]")

    def mask(self):
        """Give a copy of the flags of the allowed actions, by state and action."""
        flags = np.array(<Index[:self.states * self.actions]>self.allowed, dtype=bool)
        return flags.reshape(self.states, self.actions)

    def restrict(self, mask):
        """Forbid the actions that a boolean array of the shape (states, actions) does not allow."""
        mask = self.mask() & mask
        if not (has_action := mask.any(axis=1)).all():
            raise ValueError(f"state {has_action.argmin()} has no allowed action")
        self.allow(0, np.ascontiguousarray(mask, np.uint8))

    cdef bint allow(self, Index first_state, const unsigned char[:, ::1] flags) except -1:
        cdef Index row, action, change, pair = first_state * self.actions
        cdef bint changed = False
        for row in range(flags.shape[0]):
            for action in range(self.actions):
                change = (flags[row, action] != 0) - self.allowed[pair]
                self.allowed[pair] += change
                self.allowed_pairs += change
                changed |= change != 0
                pair += 1
        if changed:
            self.phase[0] = UNPLANNED
        return changed

    def tallies(self):
        """Copies of the visits and the sums of rewards, by pair."""
        cdef Index pairs = self.states * self.actions
        return np.array(<double[:pairs]>self.visits), np.array(<double[:pairs]>self.sums)

    def followed_policy(self):
        return self.memory["policy"][0].astype(np.int64) if self.phase[0] == FOLLOWING else None

    cdef Index choose(self, Index state) except -1 nogil:
        if not continues(self, state):
            self.phase[0] = UNPLANNED
            self.plan(state)
        return self.policy[state]

    cdef int plan(self, Index state) except -1 nogil:
        with gil:
            raise NotImplementedError

    cdef int record(self, Index state, Index action, double reward,
                    Index next_state) except -1 nogil:
        add_successor(self, state * self.actions + action, next_state, 1)
        self.sums[state * self.actions + action] += reward
        return 0

    cdef void begin_episode(self, Phase phase) noexcept nogil:
        cdef Index pair
        for pair in range(self.states * self.actions):
            self.limits[pair] = self.visits[pair] + max(1.0, self.visits[pair])
        self.phase[0] = phase
        self.episodes += 1

    cdef int estimate(self) except -1 nogil:
        """Make `model` the empirical one. An untried pair is a self-loop with reward 0."""
        cdef Index pair, size = 0, pairs = self.states * self.actions
        cdef Py_ssize_t entries = 0
        cdef Entry entry
        for pair in range(pairs):
            entries += max(1, self.successors[pair].size)
        self.model.reserve(entries)
        for pair in range(pairs):
            if not self.allowed[pair]:
                leave_out(self.model, pair)
                continue
            if self.visits[pair] == 0:
                self.model.rows.targets[size] = pair // self.actions
                self.model.rows.weights[size] = 1
                size += 1
            for entry in self.successors[pair].entries[:self.successors[pair].size]:
                self.model.rows.targets[size] = entry.state
                self.model.rows.weights[size] = entry.value / self.visits[pair]
                size += 1
            self.model.rows.offsets[pair + 1] = size
            self.model.rewards[pair] = self.sums[pair] / max(1.0, self.visits[pair])
        return spend(self, entries)

    cdef int follow_optimum(self) except -1 nogil:
        """Begin an episode with the planner's last solution of `model`."""
        self.planner.break_ties(self.model, self.rng)
        memcpy(self.policy, self.planner.policy, self.states * sizeof(Index))
        self.begin_episode(FOLLOWING)
        return 0

    cdef int follow_scores(self, const double* scores) except -1 nogil:
        """Begin an episode that plays an action with the largest score in each state."""
        cdef Index state
        for state in range(self.states):
            self.policy[state] = draw_best(scores + state * self.actions, self.actions, self.rng)
        self.begin_episode(FOLLOWING)
        return 0

    cdef bint satisfies(self, Index state, double threshold) except -1 nogil:
        """Follow the empirical model's optimal policy, if its gain reaches the threshold."""
        self.estimate()
        self.planner.solve(self.model)
        if not reaches(self.planner.chain.gain[state], threshold):
            return False
        self.follow_optimum()
        return True


cdef inline int add_successor(LearnerKernel kernel, Index pair, Index state,
                              double count) except -1 nogil:
    cdef Row* row = &kernel.successors[pair]
    cdef Index i, place = 0
    for i in range(row.size):
        place += row.entries[i].state < state
    if place == row.size or row.entries[place].state != state:
        if kernel.deterministic and row.size:
            with gil:
                raise ValueError(
                    f"state {pair // kernel.actions}, action {pair % kernel.actions} led to state "
                    f"{row.entries[0].state} before, and now to {state}: "
                    f"this learner needs deterministic transitions"
                )
        append(row, state, 0)
        for i in range(row.size - 1, place, -1):
            row.entries[i] = row.entries[i - 1]
        row.entries[place] = Entry(0, state)
    row.entries[place].value += count
    kernel.visits[pair] += count
    kernel.steps += count
    return 0
