"""The decisions and rewards that one worker has yet to carry to the store."""

import os

import numpy as np

from satcore._core.serving.tickets import DECISION_ID

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from cpython.dict cimport PyDict_Update
from libc.string cimport memcpy

DECISION = np.dtype([*DECISION_ID.descr, ("position", "<u4")])
REWARD = np.dtype(
    [*DECISION_ID.descr, ("received", "<i8"), ("value", "<f8"), ("event", "<u8"), ("loaded", "<i8")]
)
COUNTER_NAMES = "decisions", "accepted", "expired", "invalid", "queued_decisions", "queued_rewards"

cdef Py_ssize_t MOST_EXPIRED = 1 << 15


cdef int append(bytearray records, const void* record, Py_ssize_t size) except -1:
    cdef Py_ssize_t end = len(records)
    PyByteArray_Resize(records, end + size)
    memcpy(PyByteArray_AS_STRING(records) + end, record, size)
    return 0


@cython.final
cdef class WorkQueue:
    """Each queue is a new worker, with a random id of its own.

    `guard` is the object whose critical section protects it.
    """

    def __cinit__(self, Py_ssize_t limit, guard not None):
        self.guard = guard
        self.worker, self.limit = int.from_bytes(os.urandom(8), "little"), limit
        self.decisions, self.rewards, self.expired = bytearray(), bytearray(), bytearray()
        self.inputs, self.held, self.counters = bytearray(), bytearray(), np.zeros(COUNTERS)
        self.last_received = -(<int64_t>1 << 62)
        self.names, self.copied_names = {}, {}

    cdef int add_decision(self, QueuedDecision* decision) except -1:
        """Number a decision and queue it. If the queue is full, its number is negative."""
        decision.id.worker, decision.id.number = self.worker, self.numbered
        self.counters[<int>MADE_DECISIONS] += 1
        if len(self.decisions) // <Py_ssize_t>sizeof(QueuedDecision) < self.limit:
            append(self.decisions, decision, sizeof(QueuedDecision))
            self.numbered += 1
            self.counters[<int>QUEUED_DECISIONS] += 1
        else:
            self.overflowed_decisions += 1
            decision.id.number = -self.overflowed_decisions
        return 0

    cdef int add_with_input(self, QueuedDecision* decision, const double* input,
                            Py_ssize_t width) except -1:
        """Queue a decision with its model's input, whose width is always the same."""
        cdef Py_ssize_t queued = len(self.decisions) // <Py_ssize_t>sizeof(QueuedDecision)
        self.input_bytes = width * sizeof(double)
        if queued < self.limit:  # by the decisions' count, in case the last call ran out of memory
            PyByteArray_Resize(self.inputs, (queued + 1) * self.input_bytes)
            memcpy(PyByteArray_AS_STRING(self.inputs) + queued * self.input_bytes, input,
                   self.input_bytes)
        return self.add_decision(decision)

    cdef int add_reward(self, QueuedReward* reward) except -1:
        # A clock that steps back must not make a repeat the earlier reward.
        reward.received = self.last_received = max(reward.received, self.last_received)
        return self.add_timed_reward(reward)

    cdef int add_timed_reward(self, const QueuedReward* reward) except -1:
        """Queue a reward with the time of receipt that it has, however early."""
        if (
            reward.id.number >= 0
            and len(self.rewards) // <Py_ssize_t>sizeof(QueuedReward) < self.limit
        ):
            append(self.rewards, reward, sizeof(QueuedReward))
            self.counters[<int>QUEUED_REWARDS] += 1
        else:
            self.overflowed_rewards += 1
        return 0

    cdef int hold(self, const HeldReward* held) except -1:
        """Keep a reward until its ticket can be examined."""
        if len(self.held) // <Py_ssize_t>sizeof(HeldReward) < self.limit:
            return append(self.held, held, sizeof(HeldReward))
        self.overflowed_rewards += 1
        return 0

    @property
    def held_rewards(self):
        """How many rewards wait for the secret that signed their tickets."""
        with cython.critical_section(self.guard):
            return len(self.held) // sizeof(HeldReward)

    def count_in(self, double[::1] counters not None):
        """Keep the counters there from now on, on top of the growing ones that it has.

        So other processes can read them at any time, if that memory is shared.
        """
        cdef int i
        cdef double earlier
        if counters.shape[0] != COUNTERS:
            raise ValueError(f"a queue has {COUNTERS} counters")
        with cython.critical_section(self.guard):
            for i in range(COUNTERS):
                earlier = counters[i] if i < QUEUED_DECISIONS else 0
                counters[i] = self.counters[i] + earlier
                self.inherited[i] += earlier
            self.counters, counters = counters, self.counters

    def outcomes(self):
        """Count this worker's own rewards that were accepted, expired and invalid."""
        cdef int i
        with cython.critical_section(self.guard):
            return [
                <int64_t>(self.counters[i] - self.inherited[i])
                for i in range(<int>ACCEPTED_REWARDS, <int>INVALID_REWARDS + 1)
            ]

    cdef int add_expired(self, const QueuedReward* reward) except -1:
        """Keep the latest expired rewards, in case this worker's clock proves to be ahead."""
        if len(self.expired) >= MOST_EXPIRED * <Py_ssize_t>sizeof(QueuedReward):
            del self.expired[:len(self.expired) // 2]
        return append(self.expired, reward, sizeof(QueuedReward))

    def shift_time(self, int64_t shift, int64_t window):
        """After a correction of the clock, queue the expired rewards that were in fact timely."""
        cdef QueuedReward reward
        cdef Py_ssize_t i
        with cython.critical_section(self.guard):
            self.last_received = -(<int64_t>1 << 62)
            for i in range(len(self.expired) // <Py_ssize_t>sizeof(QueuedReward)):
                memcpy(
                    &reward, PyByteArray_AS_STRING(self.expired) + i * sizeof(QueuedReward),
                    sizeof(QueuedReward),
                )
                reward.received += shift
                if reward.id.time <= reward.received < reward.id.time + window:
                    self.add_reward(&reward)
            del self.expired[:]

    def copy(self):
        """Give the decisions, the rewards and their segments' names. They stay until `remove`."""
        cdef dict names = {}
        with cython.critical_section(self.guard):
            decisions, rewards = bytes(self.decisions), bytes(self.rewards)
            PyDict_Update(self.copied_names, self.names)
            self.names.clear()
            self.names = names  # It is another object, so that each name is entered again.
        return np.frombuffer(decisions, DECISION), np.frombuffer(rewards, REWARD), self.copied_names

    def copy_inputs(self, Py_ssize_t decisions):
        """Give the inputs of that many of the oldest decisions, one after another."""
        with cython.critical_section(self.guard):
            inputs = self.inputs[:decisions * self.input_bytes]
        return np.frombuffer(inputs)

    def remove(self, Py_ssize_t decisions, Py_ssize_t rewards):
        """Remove that many of the oldest decisions and rewards, which the last `copy` gave."""
        with cython.critical_section(self.guard):
            del self.decisions[:decisions * sizeof(QueuedDecision)]
            del self.inputs[:decisions * self.input_bytes]
            del self.rewards[:rewards * sizeof(QueuedReward)]
            self.counters[<int>QUEUED_DECISIONS] = len(self.decisions) // sizeof(QueuedDecision)
            self.counters[<int>QUEUED_REWARDS] = len(self.rewards) // sizeof(QueuedReward)

    def forget_names(self):
        """Drop the names that `copy` gave, once all of its decisions have been removed."""
        cdef dict names = {}
        with cython.critical_section(self.guard):
            self.copied_names, names = names, self.copied_names

    def sizes(self):
        """How many decisions and rewards are queued, and how many of each have ever overflowed."""
        with cython.critical_section(self.guard):
            return (
                len(self.decisions) // sizeof(QueuedDecision),
                len(self.rewards) // sizeof(QueuedReward),
                self.overflowed_decisions,
                self.overflowed_rewards,
            )
