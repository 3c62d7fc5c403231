"""A private random stream that can be saved, and that notices a fork."""

import os
import sys

import numpy as np

from cpython.pycapsule cimport PyCapsule_GetPointer


def _count_fork():
    global forks
    forks += 1


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_count_fork)


cdef class Stream:
    """NumPy's SFC64, its fastest bit generator. Unless `seeded`, a forked child starts afresh."""

    def __cinit__(self, seed_sequence, bint seeded):
        self.bit_generator = np.random.SFC64(seed_sequence)
        self.rng = <bitgen_t*>PyCapsule_GetPointer(self.bit_generator.capsule, "BitGenerator")
        self.seeded = seeded
        self.forks_seen = forks

    cdef int reseed_after_fork(self) except -1:
        if not self.seeded:
            self.bit_generator.state = np.random.SFC64().state
        self.forks_seen = forks
        return 0

    def __reduce__(self):
        return Stream.from_state, (self.state(),)

    def state(self):
        follow_forks(self)
        state = self.bit_generator.state
        return {
            "seeded": self.seeded,
            # As text, because many JSON tools round integers beyond 2**53.
            "sfc64": [f"{word:016x}" for word in state["state"]["state"].tolist()],
            "spare": state["uinteger"] if state["has_uint32"] else None,
        }

    @staticmethod
    def from_state(state):
        cdef Stream stream = Stream(0, state["seeded"])
        a, b, c, counter = [int(word, 16) for word in state["sfc64"]]
        stream.bit_generator.state = {
            "bit_generator": "SFC64",
            "state": {"state": np.array([a, b, c, counter], dtype=np.uint64)},
            "has_uint32": state["spare"] is not None,
            "uinteger": state["spare"] or 0,
        }
        return stream
