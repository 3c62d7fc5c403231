from libc.stdint cimport int64_t, uint64_t

from satcore._core.models.metric_sums cimport MOST_METRICS, MetricSums
from satcore._core.models.reward_model cimport RewardModel
from satcore._core.serving.queue cimport QueuedDecision, QueuedReward, WorkQueue
from satcore._core.serving.slots cimport Slots
from satcore._core.serving.tickets cimport Signer
from satcore._core.stream cimport Stream


cpdef str segment_name(object segment)


cdef class WorkerCore:
    cdef str owner  # what messages call it
    cdef readonly Signer signer
    cdef object clock
    cdef int64_t window
    cdef public int64_t retention
    cdef public int64_t purged_through  # the store may lack the rewards of decisions until then
    cdef Stream stream
    cdef RewardModel reward_model
    cdef bint adds_events, needs_event, ignores_missing
    cdef MetricSums metrics  # empty, for the ranges of their values; or None
    cdef dict metric_places  # by name
    cdef uint64_t metric_events[MOST_METRICS]
    cdef object decision_type
    cdef Py_ssize_t most_slots  # in a slate, or 0 for any number
    cdef public double rotated_share  # of the slates
    cdef public bint closed
    cdef public object on_first_use

    cdef object guard  # its critical section protects the queue, and all that requests draw from
    cdef WorkQueue work
    cdef dict segments  # what requests draw from, by name
    cdef unsigned long forks_seen
    cdef public bint awaits_first_use
    cdef list hidden  # the arms that no request gets, or None

    cdef readonly int64_t offset  # from the clock's time to the deployment's
    cdef int64_t last_reading

    cpdef object segment(self, str name)
    cdef int notice_fork(self) except -1
    cpdef int require_open(self) except -1
    cpdef int require_ready(self) except -1
    cdef list with_hidden(self, list excluded)
    cdef int64_t read_clock(self) except? -1
    cdef Slots plan_slots(self, Py_ssize_t size, const uint64_t* user) except *
    cdef list by_position(self, list decisions, Slots slots)
    cdef object describe(self, const QueuedDecision* queued, object arm, double propensity,
                         str segment, int64_t reading, bint restricted)
    cdef uint64_t event_key(self, object event) except? 0
    cdef str take_reward(self, object ticket, object value, object event, object time)
    cdef str take_values(self, object ticket, object values, object time)
    cdef str take(self, object ticket, double value, uint64_t event, const double* seconds)
    cdef bint is_past_retention(self, int64_t decided, int64_t now) noexcept
    cdef str queue_reward(self, QueuedReward* reward, bint is_dated)


cdef class Worker:
    cdef WorkerCore core

    cdef WorkerCore started(self)
