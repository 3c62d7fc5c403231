from satcore._core.structures cimport Arm


cdef class Catalogue:
    cdef list labels     # by position, as the caller gave them
    cdef dict slots      # an arm's key to its slot, which stays put when positions shift
    cdef Arm* positions  # by slot
    cdef list free_slots
    cdef Py_ssize_t slots_used, slots_allocated
    cdef bint named      # the arms are strings

    cdef Arm look_up(self, object key) noexcept  # NO_ARM if it is unknown
    cdef Arm find(self, object key) except -1
    cdef int add(self, object key, object label) except -1
    cdef object remove(self, object key)
