from libc.stdint cimport int64_t, uint32_t, uint64_t


# All that identifies a decision. Every supported platform is little-endian.
cdef packed struct DecisionId:
    uint64_t worker    # random
    int64_t number     # counts the worker's decisions; negative if the decision was not queued
    int64_t time       # in microseconds
    uint64_t segment   # a hash of the name, as is the arm
    uint64_t arm
    uint32_t revision  # of the catalogue that the worker had; in a test, the number of its shares


cdef object identifier(object value, str name)


cdef class Signer:
    cdef tuple hashers
    cdef object user_hasher

    cdef uint64_t user_key(self, str segment, object user) except? 0
    cdef str issue(self, bytes id)
    cdef bint verify(self, object ticket, DecisionId* id) except -1
