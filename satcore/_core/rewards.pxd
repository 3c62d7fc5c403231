from satcore._core.stream cimport bitgen_t
from satcore._core.structures cimport Arm


cdef class Rewards:
    # Never changes, so any number of threads may draw from it, each with its own stream.
    cdef bytes memory
    cdef const double* table  # a row of parameters for each arm
    cdef Py_ssize_t size, row_size

    cdef double draw(self, Arm arm, bitgen_t* rng) noexcept nogil
