"""Each posterior's chance of giving the largest draw, by numerical integration.

The largest draw has the distribution function G = prod F_i. Given that it falls at x, it is arm
i's with probability d ln F_i / d ln G. Summing that over cells gives chances that add up to 1 and
are equal for equal posteriors. Cells are halved until each is light or narrow in ln G.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, exp, expm1, log

from satcore._core.models.family cimport Belief
from satcore._core.workspace cimport release, resize


@cython.final
@cython.no_gc
cdef class WinProbability:
    """Computes the chances for one set of posteriors after another. One thread may use it."""

    def __cinit__(self, Family family not None, double tolerance):
        self.family, self.tolerance = family, tolerance

    def __dealloc__(self):
        release(self.posteriors)
        release(self.stack)

    def of_arms(self, const double[:, ::1] beliefs not None, const double[::1] copies not None):
        """The chance of one arm with each belief, when there are that many copies of each."""
        cdef Py_ssize_t i, size = beliefs.shape[0]
        if not size or copies.shape[0] != size or beliefs.shape[1] != 2:
            raise ValueError("each belief needs two parameters and a number of copies")
        cdef double[::1] chances = np.zeros(size)
        self.reserve(size)
        for i in range(size):
            self.posteriors[i] = self.family.posterior(Belief(beliefs[i, 0], beliefs[i, 1]))
            self.posteriors[i].copies = copies[i]
        self.compute(size, &chances[0])
        return np.asarray(chances) / np.asarray(copies)

    cdef int reserve(self, Py_ssize_t size) except -1 nogil:
        if size > self.capacity:
            self.posteriors = <Posterior*>resize(self.posteriors, 2 * size, sizeof(Posterior))
            self.contenders, self.capacity = self.posteriors + size, size
        return 0

    cdef int compute(self, Py_ssize_t size, double* chances) except -1 nogil:
        cdef double start = -INFINITY, end = -INFINITY, total = 0
        cdef Py_ssize_t i, contender
        self.family.recentre(self.posteriors, size)
        for i in range(size):
            start, end = max(start, self.posteriors[i].low), max(end, self.posteriors[i].high)
        self.contending = 0
        for i in range(size):
            if self.posteriors[i].high >= start:
                self.contenders[self.contending] = self.posteriors[i]
                chances[self.contending] = 1e-300  # shares the win, if rounding hides the widths
                self.contending += 1
        if self.contending > 1:
            self.integrate(start, end, chances)
        for i in range(self.contending):
            chances[i] *= self.contenders[i].copies
            total += chances[i]
        # Spread the contenders' chances back to their places, from the end.
        contender = self.contending
        for i in range(size - 1, -1, -1):
            if self.posteriors[i].high >= start:
                contender -= 1
                chances[i] = chances[contender] / total
            else:
                chances[i] = 0
        return 0

    cdef double* push(self, Py_ssize_t depth, double place) except NULL nogil:
        """A level of the stack holds each contender's ln F at a place, ln G, and the place."""
        cdef Py_ssize_t i, size = self.contending
        cdef double total = 0
        if (depth + 1) * (size + 2) > self.stack_size:
            self.stack = <double*>resize(self.stack, 2 * (depth + 1) * (size + 2), sizeof(double))
            self.stack_size = 2 * (depth + 1) * (size + 2)
        cdef double* level = self.stack + depth * (size + 2)
        self.family.log_cdfs(self.contenders, size, self.family.point(place), level)
        for i in range(size):
            total += level[i] * self.contenders[i].copies
        level[size], level[size + 1] = total, place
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
