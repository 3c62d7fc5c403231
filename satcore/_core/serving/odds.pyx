"""A table of the chances of a Thompson draw. Drawing from it makes those chances true."""

cimport cython

from satcore._core.stream cimport draw_uniform
from satcore._core.workspace cimport release, resize

cdef double LEAST_CHANCE = 1e-12  # a smaller one would be lost in a running sum


@cython.final
cdef class Odds:
    def __dealloc__(self):
        release(self.chances)

    cdef int reserve(self, Arm size) except -1 nogil:
        if size > self.capacity:
            self.chances = <double*>resize(self.chances, size, 2 * sizeof(double) + sizeof(Arm))
            self.passed = self.chances + size
            self.arms = <Arm*>(self.passed + size)
            self.capacity = size
        return 0

    cdef int weigh(self, Contest contest, Arm size) except -1 nogil:
        cdef double total = 0
        cdef Arm i
        contest.weigh(self.arms, size, self.chances)
        self.size = 0
        for i in range(size):
            if self.chances[i] > LEAST_CHANCE:
                total += self.chances[i]
                self.arms[self.size], self.chances[self.size] = self.arms[i], self.chances[i]
                self.passed[self.size] = total
                self.size += 1
        for i in range(self.size):
            self.chances[i] /= total
            self.passed[i] /= total
        return 0

    cdef double chance(self, Arm arm) noexcept nogil:
        cdef Arm low = 0, size = self.size, half
        while size > 1:
            half = size // 2
            low += half if self.arms[low + half] <= arm else 0
            size -= half
        return self.chances[low] if self.arms[low] == arm else 0

    cdef Arm draw(self, bitgen_t* rng) noexcept nogil:
        cdef double target = draw_uniform(rng)
        cdef Arm low = 0, size = self.size, half
        while size > 1:
            half = size // 2
            low += half if self.passed[low + half - 1] <= target else 0
            size -= half
        return self.arms[low]
