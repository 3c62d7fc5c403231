from cpython.object cimport PyObject
from libc.stdint cimport uint32_t

from satcore._core.structures cimport Arm


ctypedef struct Bucket:
    PyObject* key  # borrowed from `keys`, or NULL
    uint32_t digest
    Arm position


cdef class Catalogue:
    cdef list labels  # by position, as the caller gave them
    cdef list keys    # by position
    cdef Bucket* buckets
    cdef size_t mask

    cdef Arm look_up(self, object key) noexcept  # NO_ARM if it is unknown
    cdef void look_up_all(self, list keys, Arm* positions) noexcept
    cdef Arm find(self, object key) except -1
    cdef int add(self, object key, object label) except -1
    cdef object remove(self, object key)
    cdef int reserve(self, Py_ssize_t size) except -1
