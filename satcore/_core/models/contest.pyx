"""Each posterior's chance of giving the largest draw, by numerical integration.

The largest draw has the distribution function G = prod F_i. Given that it falls at x, it is arm
i's with probability d ln F_i / d ln G. Summing that over cells gives chances that add up to 1 and
are equal for equal posteriors. Cells are halved until each is light or narrow in ln G.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, M_SQRT1_2, erfc, exp, expm1, fabs, log, log1p, sqrt

from satcore._core.workspace cimport release, resize

cdef double LOG_FLOOR = -700
cdef double SURPRISE = 25  # a tail lighter than exp(-SURPRISE) is left out


cdef enum:
    REACH = 9  # of the table below, in standard deviations
    STEPS = 64  # in each of them


cdef double LOG_NORMAL_CDF[2 * REACH * STEPS + 1]


cdef void fill_table() noexcept:
    cdef int i
    cdef double z, tail
    for i in range(2 * REACH * STEPS + 1):
        z = <double>i / STEPS - REACH
        tail = erfc(fabs(z) * M_SQRT1_2) / 2
        LOG_NORMAL_CDF[i] = log(tail) if z < 0 else log1p(-tail) if z < REACH - 1 else 0


fill_table()


cdef inline double log_normal_cdf(double z) noexcept nogil:
    if not z > -REACH:
        return max(LOG_FLOOR, LOG_NORMAL_CDF[0] + (REACH * REACH - z * z) / 2)
    cdef double place = (min(z, REACH - 0.5) + REACH) * STEPS
    cdef int i = <int>place
    return LOG_NORMAL_CDF[i] + (place - i) * (LOG_NORMAL_CDF[i + 1] - LOG_NORMAL_CDF[i])


cdef class Contest:
    """A row of `posteriors` is its two parameters and its number of copies."""

    def __cinit__(self, const double[:, ::1] posteriors not None, double tolerance):
        if posteriors.shape[1] != 3:
            raise ValueError("a posterior has three numbers")
        self.size = <Arm>posteriors.shape[0]
        self.entrants = <Entrant*>resize(NULL, 2 * posteriors.shape[0], sizeof(Entrant))
        self.contenders = self.entrants + self.size
        self.tolerance = tolerance

    def __init__(self, const double[:, ::1] posteriors not None, double tolerance):
        cdef Arm i
        for i in range(min(self.size, posteriors.shape[0])):
            self.entrants[i] = Entrant(
                posteriors[i, 0], posteriors[i, 1], 0, 0, posteriors[i, 2], 0
            )
            self.describe(&self.entrants[i])

    def __dealloc__(self):
        release(self.entrants)
        release(self.stack)

    def chances(self):
        """The chance of one arm of each posterior."""
        cdef double[::1] chances = np.zeros(self.size)
        self.weigh(NULL, self.size, &chances[0])
        return np.asarray(chances)

    cdef void describe(self, Entrant* entrant) noexcept nogil:
        pass

    cdef int log_cdfs(self, double x, double* logs) except -1 nogil:
        return 0

    cdef int weigh(self, const Arm* arms, Arm size, double* chances) except -1 nogil:
        cdef double start = -INFINITY, end = -INFINITY, total = 0
        cdef const Entrant* entrant
        cdef Arm i, contender
        for i in range(size):
            entrant = &self.entrants[arms[i] if arms else i]
            start, end = max(start, entrant.low), max(end, entrant.high)
        self.contending = 0
        for i in range(size):
            entrant = &self.entrants[arms[i] if arms else i]
            if entrant.high >= start:
                self.contenders[self.contending] = entrant[0]
                chances[self.contending] = 1e-300  # shares the win, if rounding hides the widths
                self.contending += 1
        if self.contending > 1:
            self.integrate(start, end, chances)
        for i in range(self.contending):
            total += chances[i] * self.contenders[i].copies
        contender = self.contending
        for i in range(size - 1, -1, -1):
            if self.entrants[arms[i] if arms else i].high >= start:
                contender -= 1
                chances[i] = chances[contender] / total
            else:
                chances[i] = 0
        return 0

    cdef double* push(self, Py_ssize_t depth, double x) except NULL nogil:
        """A level of the stack holds each contender's ln F at x, then ln G, then x."""
        cdef Py_ssize_t i, size = self.contending
        cdef double total = 0
        if (depth + 1) * (size + 2) > self.stack_size:
            self.stack = <double*>resize(self.stack, 2 * (depth + 1) * (size + 2), sizeof(double))
            self.stack_size = 2 * (depth + 1) * (size + 2)
        cdef double* level = self.stack + depth * (size + 2)
        self.log_cdfs(x, level)
        for i in range(size):
            total += level[i] * self.contenders[i].copies
        level[size], level[size + 1] = total, x
        return level

    cdef int integrate(self, double start, double end, double* gathered) except -1 nogil:
        """Level 0 is the right edge of what is left, and the others are left edges, ascending."""
        cdef Py_ssize_t i, depth = 1, size = self.contending
        cdef double rise, mass, middle
        cdef double* left
        cdef double* right
        self.push(0, end)
        self.push(1, start)
        while depth:
            right, left = self.stack, self.stack + depth * (size + 2)
            rise = right[size] - left[size]
            mass = exp(right[size]) * -expm1(-rise)
            middle = (left[size + 1] + right[size + 1]) / 2
            # Near G = 0 the rise is large and the shares are crude, so a cell must be very light.
            if (
                mass * rise * (1 if rise < 1 else 100) > self.tolerance
                and left[size + 1] < middle < right[size + 1]
            ):
                depth += 1
                self.push(depth, middle)
                continue
            mass = mass / rise if rise > 0 else 0
            for i in range(size):
                gathered[i] += mass * max(right[i] - left[i], 0.0)
            for i in range(size + 2):
                right[i] = left[i]
            depth -= 1
            if right[size] < log(self.tolerance) - 7:
                break
        return 0


@cython.final
cdef class NormalContest(Contest):
    cdef void describe(self, Entrant* entrant) noexcept nogil:
        cdef double reach = sqrt(2 * SURPRISE) * entrant.second
        entrant.low, entrant.high = entrant.first - reach, entrant.first + reach
        entrant.constant = 1 / entrant.second

    cdef int log_cdfs(self, double x, double* logs) except -1 nogil:
        cdef Arm i
        for i in range(self.contending):
            logs[i] = log_normal_cdf((x - self.contenders[i].first) * self.contenders[i].constant)
        return 0


cdef class BetaContest(Contest):
    cdef void describe(self, Entrant* entrant) noexcept nogil:
        """The range is a Bernstein bound: a normal tail, and more on the side of the skew."""
        cdef double size = entrant.first + entrant.second, mean = entrant.first / size
        cdef double reach = sqrt(2 * SURPRISE * mean * (entrant.second / size) / (size + 1))
        cdef double skew = 4 * SURPRISE / 3 * (1 - 2 * mean) / (size + 2)
        entrant.low = max(0.0, mean - reach + min(skew, 0.0))
        entrant.high = min(1.0, mean + reach + max(skew, 0.0))

    cdef int log_cdfs(self, double x, double* logs) except -1 nogil:
        cdef Arm i
        cdef double[::1] cdfs
        with gil:
            from scipy.special import betainc

            table = np.asarray(<double[:self.contending, :sizeof(Entrant) // 8]>
                               <double*>self.contenders)
            cdfs = betainc(table[:, 0], table[:, 1], x)
            for i in range(self.contending):
                logs[i] = log(cdfs[i]) if cdfs[i] > exp(LOG_FLOOR) else LOG_FLOOR
        return 0


@cython.final
cdef class QuickBetaContest(BetaContest):
    """By the normal approximation of Peizer and Pratt 1968, with no logarithm for each arm."""

    cdef void describe(self, Entrant* entrant) noexcept nogil:
        # It needs shapes above 1/2, and loses its digits on huge ones.
        cdef double shrink = min(1.0, 1e11 / (entrant.first + entrant.second))
        entrant.first = max(entrant.first * shrink, 0.51)
        entrant.second = max(entrant.second * shrink, 0.51)
        BetaContest.describe(self, entrant)
        cdef double wins = entrant.first - 0.5, losses = entrant.second - 0.5
        entrant.constant = (
            wins * log(wins / (wins + losses)) + losses * log(losses / (wins + losses))
        )

    cdef int log_cdfs(self, double x, double* logs) except -1 nogil:
        cdef double wins, size, excess, deviance, blend, stretch
        cdef double log_x = log(x), log_rest = log1p(-x)
        cdef Arm i, contending = self.contending
        cdef const Entrant* contenders = self.contenders
        if not 0 < x < 1:
            for i in range(contending):
                logs[i] = LOG_FLOOR if x <= 0 else 0
            return 0
        for i in range(contending):
            wins = contenders[i].first - 0.5
            size = wins + (contenders[i].second - 0.5)
            excess = size * x - wins
            deviance = contenders[i].constant - wins * log_x - (size - wins) * log_rest
            # At the centre the ratio is 0/0. A little of its limit joins both sides: no branch.
            blend = 1e-5 + 1e-13 * size
            stretch = (2 * fabs(deviance) + blend) * size / (
                (size + 1.0 / 6) * (excess * excess + blend * size * x * (1 - x))
            )
            logs[i] = (excess + (x - 0.5) / 3) * sqrt(stretch)
        for i in range(contending):
            logs[i] = log_normal_cdf(logs[i])
        return 0
