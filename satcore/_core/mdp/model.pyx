"""A tabular MDP, as sparse rows."""

import numpy as np

from libc.math cimport fabs
from libc.stdint cimport INT32_MAX, int64_t

from satcore._core.values cimport aligned
from satcore._core.workspace cimport release, resize, spend

# How far a row's sum may be from 1: a hundred roundings of a float32.
cdef double ROUNDING = 1e-5


cdef class Model(Workspace):
    def __cinit__(self, Py_ssize_t states, Py_ssize_t actions):
        if states < 1 or actions < 1 or states > (INT32_MAX - 1) // actions:
            raise ValueError(f"a model cannot have {states:,} states and {actions:,} actions")
        self.states, self.actions = <Index>states, <Index>actions
        self.rows.size = self.states * self.actions
        self.rows.offsets = self.indices(self.rows.size + 1)
        self.rewards = self.numbers(self.rows.size)

    def __dealloc__(self):
        release(self.rows.targets)
        release(self.rows.weights)

    def __reduce__(self):
        return restored, (self.states, self.actions, *self.arrays())

    cdef int reserve(self, Py_ssize_t entries) except -1 nogil:
        if entries > INT32_MAX:
            with gil:
                raise ValueError(f"a model holds at most {INT32_MAX:,} transitions")
        if entries > self.capacity:
            self.rows.targets = <Index*>resize(self.rows.targets, entries, sizeof(Index))
            self.rows.weights = <double*>resize(self.rows.weights, entries, sizeof(double))
            self.capacity = entries
        return 0

    cdef int follow(self, Model model, const Index* policy) except -1 nogil:
        cdef Graph given = model.rows
        cdef Index state, pair, entry, size = 0
        for state in range(self.states):
            pair = state * model.actions + policy[state]
            size += given.offsets[pair + 1] - given.offsets[pair]
            self.rows.offsets[state + 1] = size
            self.rewards[state] = model.rewards[pair]
        self.reserve(size)
        size = 0
        for state in range(self.states):
            pair = state * model.actions + policy[state]
            for entry in range(given.offsets[pair], given.offsets[pair + 1]):
                self.rows.targets[size] = given.targets[entry]
                self.rows.weights[size] = given.weights[entry]
                size += 1
            spend(self, 8 + given.offsets[pair + 1] - given.offsets[pair])
        return 0

    def arrays(self):
        """Copies of the CSR offsets, successors and probabilities, and of the rewards by pair."""
        cdef Index entries = self.rows.offsets[self.rows.size]
        return (
            np.array(<Index[:self.rows.size + 1]>self.rows.offsets, dtype=np.int64),
            np.array(<Index[:entries]>self.rows.targets, dtype=np.int64),
            np.array(<double[:entries]>self.rows.weights),
            np.array(<double[:self.rows.size]>self.rewards),
        )


def checked_model(states, actions, const int64_t[::1] offsets not None,
                  const int64_t[::1] successors not None, const double[::1] chances not None,
                  const double[::1] rewards not None, bint normalise=True):
    """From CSR arrays. Zeros are dropped, since they would hide which states communicate."""
    cdef Model model = Model(states, actions)
    cdef Index pair, size = 0
    cdef int64_t entry, start, stop, entries = min(successors.shape[0], chances.shape[0])
    cdef double total, chance
    offsets, successors = aligned(offsets), aligned(successors)
    chances, rewards = aligned(chances), aligned(rewards)
    if not offsets.shape[0] - 1 == rewards.shape[0] == model.rows.size:
        raise ValueError(f"the arrays do not have {model.rows.size} rows")
    model.reserve(entries)
    for pair in range(model.rows.size):
        start, stop, total = offsets[pair], offsets[pair + 1], 0
        if not size <= start <= stop <= entries:
            raise ValueError(f"the sparse row of {name(pair, actions)} is malformed")
        for entry in range(start, stop):
            chance = chances[entry]
            if not 0 <= successors[entry] < model.states:
                raise ValueError(f"{name(pair, actions)} leads to no state: {successors[entry]}")
            if not chance >= 0:
                raise ValueError(
                    f"{name(pair, actions)} leads to state {successors[entry]} "
                    f"with probability {chance}"
                )
            model.rows.targets[size], model.rows.weights[size] = <Index>successors[entry], chance
            size += chance > 0
            total += chance
        if not fabs(total - 1) <= ROUNDING:
            raise ValueError(f"the probabilities of {name(pair, actions)} add up to {total}, not 1")
        if normalise and total != 1:
            for entry in range(model.rows.offsets[pair], size):
                model.rows.weights[entry] /= total
        model.rows.offsets[pair + 1] = size
        model.rewards[pair] = rewards[pair]
    return model


def restored(states, actions, offsets, successors, chances, rewards):
    """Normalising again could change a last bit, and so a seeded run."""
    return checked_model(states, actions, offsets, successors, chances, rewards, False)


def likeliest_successors(const int64_t[::1] offsets not None,
                         const int64_t[::1] successors not None,
                         const double[::1] chances not None, const int64_t[::1] rows not None):
    """Give the likeliest successor of some rows of unchecked CSR arrays, or -1, and its chance."""
    found, peaks = np.full(rows.shape[0], -1, np.int64), np.zeros(rows.shape[0])
    cdef int64_t[::1] target = found
    cdef double[::1] peak = peaks
    cdef int64_t i, entry, entries = min(successors.shape[0], chances.shape[0])
    offsets, successors, chances = aligned(offsets), aligned(successors), aligned(chances)
    for i in range(rows.shape[0]):
        if 0 <= rows[i] < offsets.shape[0] - 1:
            for entry in range(max(offsets[rows[i]], 0), min(offsets[rows[i] + 1], entries)):
                if chances[entry] > peak[i]:
                    target[i], peak[i] = successors[entry], chances[entry]
    return found, peaks


cdef str name(pair, actions):
    return f"state {pair // actions}, action {pair % actions}"
