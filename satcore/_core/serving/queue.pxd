from libc.stdint cimport int64_t, uint32_t, uint64_t

from satcore._core.serving.tickets cimport DecisionId, Signature


cdef packed struct QueuedDecision:
    DecisionId id
    uint32_t position  # in its slate


cdef packed struct QueuedReward:
    DecisionId id
    int64_t received
    double value
    uint64_t event  # a hash of its name, or 0 if only the earliest reward counts
    int64_t loaded  # when it was given, if that was with a time of its own; and else 0


# A reward whose ticket cannot be examined yet.
cdef packed struct HeldReward:
    QueuedReward reward
    Signature signature


# The places in a queue's `counters`. The first four only grow.
cdef enum:
    MADE_DECISIONS
    ACCEPTED_REWARDS
    EXPIRED_REWARDS
    INVALID_REWARDS
    QUEUED_DECISIONS
    QUEUED_REWARDS
    COUNTERS


cdef class WorkQueue:
    cdef public uint64_t worker  # only a rehearsal sets it
    cdef Py_ssize_t limit
    cdef bytearray decisions, rewards, expired, held
    cdef bytearray inputs  # of a contextual model: `input_bytes` for each decision
    cdef Py_ssize_t input_bytes
    cdef readonly int64_t numbered  # the number of the next decision
    cdef int64_t overflowed_decisions, overflowed_rewards, last_received

    cdef double[::1] counters
    cdef double inherited[<int>COUNTERS]  # what earlier workers have added to the counters
    # The tickets that other workers with stores in memory have issued since this one `started`.
    cdef readonly int64_t strays
    cdef public int64_t started

    cdef dict names, copied_names  # of the queued decisions' segments, by key
    cdef object guard

    # The caller holds the critical section of `guard`.
    cdef int add_decision(self, QueuedDecision* decision) except -1
    cdef int add_with_input(self, QueuedDecision* decision, const double* input,
                            Py_ssize_t width) except -1
    cdef int add_reward(self, QueuedReward* reward) except -1
    cdef int add_timed_reward(self, const QueuedReward* reward) except -1
    cdef int hold(self, const HeldReward* held) except -1
    cdef int add_expired(self, const QueuedReward* reward) except -1
