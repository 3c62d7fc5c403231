from libc.stdint cimport int64_t, uint32_t, uint64_t


# Declared here because numpy.random's own .pxd would tie every module to NumPy's array API.
cdef extern from "numpy/random/distributions.h" nogil:
    ctypedef struct bitgen_t:
        pass

    uint64_t random_bounded_uint64(bitgen_t* rng, uint64_t offset, uint64_t span, uint64_t mask,
                                   bint masked)
    ctypedef struct binomial_t:  # what random_binomial keeps from one call to the next
        int has_binomial

    int64_t random_binomial(bitgen_t* rng, double chance, int64_t trials, binomial_t* kept)
    double random_beta(bitgen_t* rng, double alpha, double beta)
    double random_standard_exponential(bitgen_t* rng)
    double random_standard_gamma(bitgen_t* rng, double shape)
    double random_standard_normal(bitgen_t* rng)


cdef extern from "satcore/random.h" nogil:
    ctypedef struct Generator "sat_generator":
        uint64_t words[4]
        bint has_spare
        uint32_t spare

    bitgen_t* sat_generator_attach(Generator* generator)
    double draw_uniform "sat_next_uniform"(bitgen_t* rng)


cdef unsigned long forks  # how many forks separate this process from the one that imported us


cdef class Stream:
    cdef Generator generator
    cdef bitgen_t* rng  # lives as long as the stream
    cdef bint seeded
    cdef unsigned long forks_seen

    cdef int seed(self, object seed_sequence) except -1
    cdef int reseed_after_fork(self) except -1


cdef inline int follow_forks(Stream stream) except -1:
    """Call before drawing on behalf of Python code."""
    return stream.reseed_after_fork() if stream.forks_seen != forks else 0


cdef inline uint64_t draw_below(bitgen_t* rng, uint64_t limit) noexcept nogil:
    """Takes nothing from the stream if the limit is 1."""
    return random_bounded_uint64(rng, 0, limit - 1, 0, False)
