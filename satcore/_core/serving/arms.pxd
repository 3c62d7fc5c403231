from libc.stdint cimport uint32_t, uint64_t

from satcore._core.selection.catalogue cimport Catalogue
from satcore._core.structures cimport Arm


cdef class ArmIndex:
    cdef Catalogue catalogue
    cdef Arm size
    cdef uint32_t revision
    cdef const uint64_t[::1] keys  # by position, ascending
    cdef const uint32_t[::1] ids  # ascending
    cdef const Arm[::1] positions  # beside `ids`
    cdef char[::1] excluded  # by position: the marks of the request that is being served

    # These give NO_ARM for an arm that is not in this revision.
    cdef Arm position_of_key(self, uint64_t key) noexcept nogil
    cdef Arm position_of_id(self, uint32_t id) noexcept nogil


cdef class ServedSegment:
    cdef uint64_t key
    cdef readonly ArmIndex arms
    cdef dict named_in  # the queue's names, when this segment last entered its own

    cdef int count_open(self, Arm arm) except -1 nogil
