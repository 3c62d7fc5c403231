"""A private random stream that can be saved, and that notices a fork."""

import numpy as np


cdef extern from *:
    """
    #ifdef _WIN32
    #define sat_call_after_fork(handler) 0
    #else
    #include <pthread.h>
    #define sat_call_after_fork(handler) pthread_atfork(NULL, NULL, handler)
    #endif
    """
    int sat_call_after_fork(void (*handler)() noexcept nogil)


cdef void count_fork() noexcept nogil:
    global forks
    forks += 1


# The C library's hook, since a server such as uWSGI forks without running Python's.
if sat_call_after_fork(count_fork):
    raise MemoryError("no memory for a fork handler")


cdef class Stream:
    """NumPy's SFC64, its fastest bit generator. Unless `seeded`, a copy or a fork starts anew."""

    def __cinit__(self, seed_sequence, bint seeded):
        self.rng = sat_generator_attach(&self.generator)
        self.seed(seed_sequence)
        self.seeded = seeded
        self.forks_seen = forks

    cdef int seed(self, object seed_sequence) except -1:
        self.generator.words = np.random.SFC64(seed_sequence).state["state"]["state"].tolist()
        self.generator.has_spare = False
        return 0

    cdef int reseed_after_fork(self) except -1:
        if not self.seeded:
            self.seed(None)
        self.forks_seen = forks
        return 0

    def __reduce__(self):
        return Stream.from_state, (self.state(),)

    def state(self):
        follow_forks(self)
        cdef Generator generator = self.generator
        return {
            "seeded": self.seeded,
            # As text, because many JSON tools round integers beyond 2**53.
            "sfc64": [f"{word:016x}" for word in generator.words],
            "spare": generator.spare if generator.has_spare else None,
        }

    @staticmethod
    def from_state(state):
        """Resume a seeded stream. Any other starts afresh, or all its copies would draw alike."""
        cdef Stream stream = Stream(0, state["seeded"])
        a, b, c, counter = [int(word, 16) for word in state["sfc64"]]
        stream.generator.words = [a, b, c, counter]
        stream.generator.has_spare = state["spare"] is not None
        stream.generator.spare = state["spare"] or 0
        if not stream.seeded:
            stream.seed(None)
        return stream
