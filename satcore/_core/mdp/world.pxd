from satcore._core.mdp.model cimport Model
from satcore._core.stream cimport bitgen_t, draw_uniform, random_standard_normal
from satcore._core.workspace cimport Index, Workspace


cdef enum Noise:
    BERNOULLI
    GAUSSIAN
    NOISELESS


cdef class World(Workspace):
    # Never changes, so any number of threads may draw from it, each with its own stream.
    cdef readonly Model model
    cdef readonly str noise_name
    cdef Noise noise
    cdef double* cumulative  # by entry of the model's rows


cdef inline double draw_reward(World world, Index pair, bitgen_t* rng) noexcept nogil:
    cdef double mean = world.model.rewards[pair]
    if world.noise == BERNOULLI:
        return draw_uniform(rng) < mean
    return mean + random_standard_normal(rng) if world.noise == GAUSSIAN else mean


cdef inline Index draw_successor(World world, Index pair, bitgen_t* rng) noexcept nogil:
    cdef Index half, entry = world.model.rows.offsets[pair]
    cdef Index size = world.model.rows.offsets[pair + 1] - entry
    cdef double target = draw_uniform(rng) if size > 1 else 0
    while size > 1:
        half = size // 2
        entry += half * (target >= world.cumulative[entry + half - 1])
        size -= half
    return world.model.rows.targets[entry]
