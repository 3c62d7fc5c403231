from libc.stdint cimport int64_t, uint32_t, uint64_t


# All that identifies a decision. Every supported platform is little-endian.
cdef packed struct DecisionId:
    uint64_t worker    # random
    int64_t number     # counts the worker's decisions; negative if the decision was not queued
    int64_t time       # in microseconds
    uint64_t segment   # a hash of the name, as is the arm
    uint64_t arm
    uint32_t revision  # of the catalogue that the worker had; in a test, the number of its shares


# The keyed hash of a DecisionId. In a marked ticket, the mark takes the place of its last word.
cdef packed struct Signature:
    uint32_t words[4]


cdef packed struct Ticket:
    DecisionId id
    Signature signature


# What a signer makes of a ticket.
cdef enum Finding:
    FORGED
    GENUINE
    UNDECIDED  # it may be signed with a secret that this worker has yet to get from the store
    STRAY      # it comes from a worker of the same name that has a store of its own in memory


cdef object identifier(object value, str name)
cdef bint parse_ticket(object text, Ticket* ticket) except -1


cdef class Signer:
    cdef bytes name
    cdef uint64_t name_key
    cdef object user_hasher, unsigned_hasher

    # The critical section of the signer protects these.
    cdef tuple hashers
    cdef int source
    cdef int64_t unsigned_until

    cdef uint64_t user_key(self, str segment, object user) except? 0
    cdef uint32_t mark_of(self, const Ticket* ticket, int source) noexcept
    cdef str issue(self, const DecisionId* id)
    cdef Finding examine(self, const Ticket* ticket) except *
