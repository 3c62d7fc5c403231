"""One page of the rewards that count: the earliest of each event of some decisions.

A reward that names no event has the event 0. Where amounts add up, each different amount of those
is an event of its own. They are compared as 32-bit floats, in which a warehouse may repeat them.
"""

from math import fsum

cimport cython
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memmove

from satcore._core.workspace cimport release, resize


ctypedef struct Reward:  # as the store has it
    int64_t number  # of the decision
    uint64_t event
    int64_t received
    double value


@cython.final
@cython.no_gc
cdef class RewardPage:
    """It keeps its rewards sorted by decision and event. A stored page may have any order."""

    cdef Reward* rewards
    cdef Py_ssize_t size, capacity
    cdef readonly bint has_conflict  # a repeat without an event has had another value

    def __cinit__(self, bytes contents not None):
        cdef Reward reward
        cdef Py_ssize_t i
        if len(contents) % sizeof(Reward):
            raise ValueError("a page of rewards ends in the middle of one")
        for i in range(len(contents) // <Py_ssize_t>sizeof(Reward)):
            memcpy(&reward, <const char*>contents + i * sizeof(Reward), sizeof(Reward))
            self.offer(reward.number, reward.event, reward.received, reward.value, True)

    def __dealloc__(self):
        release(self.rewards)

    cdef Py_ssize_t first_from(self, int64_t number, uint64_t event) noexcept:
        cdef Py_ssize_t middle, low = 0, high = self.size
        while low < high:
            middle = (low + high) // 2
            if self.rewards[middle].number < number or (
                self.rewards[middle].number == number and self.rewards[middle].event < event
            ):
                low = middle + 1
            else:
                high = middle
        return low

    cdef bint holds(self, Py_ssize_t i, int64_t number, uint64_t event) noexcept:
        return i < self.size and self.rewards[i].number == number and self.rewards[i].event == event

    cpdef bint offer(self, int64_t number, uint64_t event, int64_t received, double value,
                     bint adds_amounts) except -1:
        """Keep a reward if it is its event's earliest, and say whether it is."""
        cdef Py_ssize_t i = self.first_from(number, event)
        if adds_amounts and event == 0:
            while self.holds(i, number, 0) and <float>self.rewards[i].value != <float>value:
                i += 1
        if self.holds(i, number, event):
            self.has_conflict |= event == 0 and <float>value != <float>self.rewards[i].value
            if received >= self.rewards[i].received:
                return False
        else:
            if self.size == self.capacity:
                self.rewards = <Reward*>resize(self.rewards, 2 * self.size + 16, sizeof(Reward))
                self.capacity = 2 * self.size + 16
            memmove(&self.rewards[i + 1], &self.rewards[i], (self.size - i) * sizeof(Reward))
            self.size += 1
        self.rewards[i] = Reward(number, event, received, value)
        return True

    def totals(self, int64_t start, int64_t end):
        """Give the sum over the events of each rewarded decision from `start` up to `end`."""
        cdef Py_ssize_t j, last, i = self.first_from(start, 0)
        cdef dict totals = {}
        while i < self.size and self.rewards[i].number < end:
            last = i
            while last + 1 < self.size and self.rewards[last + 1].number == self.rewards[i].number:
                last += 1
            totals[self.rewards[i].number] = self.rewards[i].value if last == i else fsum(
                [self.rewards[j].value for j in range(i, last + 1)]
            )
            i = last + 1
        return totals

    def contents(self):
        return (<const char*>self.rewards)[:self.size * sizeof(Reward)] if self.size else b""
