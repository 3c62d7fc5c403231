from libc.stdint cimport int64_t

from satcore._core.stream cimport bitgen_t, draw_uniform
from satcore._core.structures cimport Arm, likely


ctypedef struct Span:  # of an arm's rewards
    double lowest, highest


ctypedef struct Moments:  # of an arm's rewards
    double mean, variance


ctypedef struct Sums:  # of some rewards
    double sum
    double positive  # how many are above 0
    double squares


ctypedef struct Outcome:  # one value of an arm's rewards
    double value, chance


cdef class Rewards:
    # Never changes, so any number of threads may draw from it, each with its own stream.
    cdef bytes memory
    cdef const double* table  # a row of parameters for each arm
    cdef Py_ssize_t size, row_size
    cdef bint bernoulli

    cdef double draw(self, Arm arm, bitgen_t* rng) noexcept nogil

    cdef Span span(self, Arm arm) noexcept nogil
    cdef Moments moments(self, Arm arm) noexcept nogil
    # Of Gaussian rewards, this gives only the sum.
    cdef Sums draw_many(self, Arm arm, int64_t size, bitgen_t* rng) noexcept nogil

    cdef Py_ssize_t values  # how many outcomes an arm has, or 0 for Gaussian rewards
    cdef Outcome outcome(self, Arm arm, Py_ssize_t i) noexcept nogil


cdef int64_t draw_binomial(bitgen_t* rng, double chance, int64_t trials) noexcept nogil


cdef inline double draw_reward(Rewards rewards, Arm arm, bitgen_t* rng) noexcept nogil:
    if likely(rewards.bernoulli):  # so cheap that a virtual call would show
        return draw_uniform(rng) < rewards.table[arm]
    return rewards.draw(arm, rng)
