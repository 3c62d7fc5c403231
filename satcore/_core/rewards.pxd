from satcore._core.stream cimport bitgen_t, draw_uniform
from satcore._core.structures cimport Arm, likely


cdef class Rewards:
    # Never changes, so any number of threads may draw from it, each with its own stream.
    cdef bytes memory
    cdef const double* table  # a row of parameters for each arm
    cdef Py_ssize_t size, row_size
    cdef bint bernoulli

    cdef double draw(self, Arm arm, bitgen_t* rng) noexcept nogil


cdef inline double draw_reward(Rewards rewards, Arm arm, bitgen_t* rng) noexcept nogil:
    if likely(rewards.bernoulli):  # so cheap that a virtual call would show
        return draw_uniform(rng) < rewards.table[arm]
    return rewards.draw(arm, rng)
