"""The reward distributions of the bandit environments."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, sqrt

from satcore._core.stream cimport (
    Stream,
    binomial_t,
    draw_uniform,
    follow_forks,
    random_binomial,
    random_standard_normal,
)
from satcore._core.values cimport arm_key


cdef enum:
    MOST_DRAWN_SINGLY = 15  # rewards of 0 or 1, for which a binomial draw would take longer


cdef class Rewards:
    def __cinit__(self, table):
        table = np.asarray(table, dtype=np.float64)
        self.size, self.row_size = table.shape
        if self.size >= 1 << 31:
            raise ValueError(f"an environment has fewer than 2**31 means, not {self.size:,}")
        self.memory = table.tobytes()
        self.table = <const double*><const char*>self.memory

    def __reduce__(self):
        return type(self), (self.parameters(),)

    def parameters(self):
        return np.frombuffer(self.memory).reshape(self.size, self.row_size)

    cdef double draw(self, Arm arm, bitgen_t* rng) noexcept nogil:
        return 0

    cdef Span span(self, Arm arm) noexcept nogil:
        return Span(-INFINITY, INFINITY)

    cdef Moments moments(self, Arm arm) noexcept nogil:
        cdef double mean = 0, variance = 0
        cdef Outcome outcome
        cdef Py_ssize_t i
        for i in range(self.values):
            outcome = self.outcome(arm, i)
            mean += outcome.chance * outcome.value
        for i in range(self.values):
            outcome = self.outcome(arm, i)
            variance += outcome.chance * (outcome.value - mean) * (outcome.value - mean)
        return Moments(mean, variance)

    cdef Sums draw_many(self, Arm arm, int64_t size, bitgen_t* rng) noexcept nogil:
        return Sums(0, 0, 0)

    cdef Outcome outcome(self, Arm arm, Py_ssize_t i) noexcept nogil:
        return Outcome(0, 0)

    def pull(self, arm, Stream stream not None):
        cdef Arm position = position_of(arm, self.size)
        with cython.critical_section(stream):
            follow_forks(stream)
            return draw_reward(self, position, stream.rng)


cdef int64_t draw_binomial(bitgen_t* rng, double chance, int64_t trials) noexcept nogil:
    cdef binomial_t kept
    kept.has_binomial = False
    if not 0 < chance < 1:
        return trials if chance >= 1 else 0
    return random_binomial(rng, chance, trials, &kept)


cdef Arm position_of(object arm, Py_ssize_t size) except -1:
    arm = arm_key(arm)
    if type(arm) is not int:
        raise TypeError(f"an environment's arms are positions, from 0, not {arm!r}")
    if not 0 <= arm < size:
        raise KeyError(f"unknown arm {arm}: the arms are 0 to {size - 1}")
    return arm


@cython.final
cdef class Steps:
    """Counts the pulls of a drifting environment, whose rewards have each phase's arms in turn."""

    cdef int64_t[::1] starts
    cdef int64_t step
    cdef Py_ssize_t phase

    def __cinit__(self, starts, int64_t step=0):
        self.starts, self.step = np.array(starts, np.int64), step
        if not self.starts.shape[0] or step < 0:
            raise ValueError("a drifting environment needs a phase, and a step of 0 or more")

    def __reduce__(self):
        return Steps, (np.asarray(self.starts), self.step)

    def pull(self, Rewards rewards not None, arm, Stream stream not None):
        cdef Py_ssize_t phases = self.starts.shape[0], size = rewards.size // phases
        cdef Arm position = position_of(arm, size)
        with cython.critical_section(stream):
            follow_forks(stream)
            while self.phase + 1 < phases and self.starts[self.phase + 1] <= self.step:
                self.phase += 1
            self.step += 1
            return draw_reward(rewards, <Arm>(self.phase * size + position), stream.rng)


@cython.final
cdef class BernoulliRewards(Rewards):
    """A row is the mean."""

    def __cinit__(self, table):
        self.bernoulli, self.values = True, 2

    cdef Span span(self, Arm arm) noexcept nogil:
        return Span(self.table[arm] >= 1, self.table[arm] > 0)

    cdef Sums draw_many(self, Arm arm, int64_t size, bitgen_t* rng) noexcept nogil:
        cdef double ones = 0
        if size > MOST_DRAWN_SINGLY:
            ones = draw_binomial(rng, self.table[arm], size)
        else:
            for _ in range(size):
                ones += draw_uniform(rng) < self.table[arm]
        return Sums(ones, ones, ones)

    cdef Outcome outcome(self, Arm arm, Py_ssize_t i) noexcept nogil:
        return Outcome(i, self.table[arm] if i else 1 - self.table[arm])


@cython.final
cdef class GaussianRewards(Rewards):
    """A row is the mean and the standard deviation."""

    cdef double draw(self, Arm arm, bitgen_t* rng) noexcept nogil:
        cdef const double* row = self.table + arm * self.row_size
        return row[0] + row[1] * random_standard_normal(rng)

    cdef Moments moments(self, Arm arm) noexcept nogil:
        cdef const double* row = self.table + arm * self.row_size
        return Moments(row[0], row[1] * row[1])

    cdef Sums draw_many(self, Arm arm, int64_t size, bitgen_t* rng) noexcept nogil:
        cdef const double* row = self.table + arm * self.row_size
        return Sums(size * row[0] + sqrt(size) * row[1] * random_standard_normal(rng), 0, 0)


@cython.final
cdef class CategoricalRewards(Rewards):
    """A row is the cumulative probabilities, ending at 1, and then the values."""

    def __cinit__(self, table):
        self.values = self.row_size // 2

    cdef Outcome outcome(self, Arm arm, Py_ssize_t i) noexcept nogil:
        cdef const double* row = self.table + arm * self.row_size
        return Outcome(row[self.values + i], row[i] - (row[i - 1] if i else 0))

    cdef Span span(self, Arm arm) noexcept nogil:
        cdef Span span = Span(INFINITY, -INFINITY)
        cdef Outcome outcome
        cdef Py_ssize_t i
        for i in range(self.values):
            outcome = self.outcome(arm, i)
            if outcome.chance > 0:
                span = Span(min(span.lowest, outcome.value), max(span.highest, outcome.value))
        return span

    cdef Sums draw_many(self, Arm arm, int64_t size, bitgen_t* rng) noexcept nogil:
        """Draw how often each value comes, among the draws that no earlier value has taken."""
        cdef const double* row = self.table + arm * self.row_size
        cdef Sums sums = Sums(0, 0, 0)
        cdef double value, passed = 0
        cdef int64_t taken
        cdef Py_ssize_t i
        for i in range(self.values):
            taken = draw_binomial(rng, (row[i] - passed) / (1 - passed), size) if size else 0
            size, passed, value = size - taken, row[i], row[self.values + i]
            sums.sum += taken * value
            sums.positive += taken * (value > 0)
            sums.squares += taken * value * value
        return sums

    cdef double draw(self, Arm arm, bitgen_t* rng) noexcept nogil:
        cdef const double* row = self.table + arm * self.row_size
        cdef Py_ssize_t values = self.row_size // 2, low = 0, high = values - 1, middle
        cdef double target = draw_uniform(rng)
        while low < high:
            middle = (low + high) // 2
            if target < row[middle]:
                high = middle
            else:
                low = middle + 1
        return row[values + low]
