# cython: language_level=3
"""The least that a compiled policy's two calls could cost."""


cdef class Empty:
    def select(self):
        return None

    def update(self, arm, reward):
        return None
