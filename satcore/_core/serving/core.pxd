from libc.stdint cimport int64_t, uint64_t

from satcore._core.serving.arms cimport ArmIndex
from satcore._core.serving.live_rule cimport LiveRule
from satcore._core.serving.queue cimport QueuedDecision
from satcore._core.serving.request cimport Request
from satcore._core.serving.segment cimport Segment
from satcore._core.serving.slots cimport Slots
from satcore._core.serving.worker cimport WorkerCore
from satcore._core.structures cimport Arm


ctypedef struct Pick:
    QueuedDecision decision
    Arm arm
    double propensity
    bint restricted


cdef class RecommenderCore(WorkerCore):
    cdef LiveRule rule
    cdef dict rules
    cdef ArmIndex arms  # of the segments that requests open
    cdef dict segments  # by name
    cdef Request request

    cdef list serve(self, Py_ssize_t size, object segment, object among, object exclude,
                    object user)
    cdef int decide_at(self, str name, int64_t now, Pick* pick) except -1
    cdef int open_segment(self, str name) except -1
    cdef int open_request(self, Segment segment, str name, list among, list exclude,
                          Py_ssize_t picks, bint listed) except -1
    cdef int extend(self, list decisions, Py_ssize_t size, str name, list among, list exclude,
                    int64_t reading, const uint64_t* user, Slots* slots) except -1
    cdef Py_ssize_t draw_picks(self, Pick* picks, Py_ssize_t wanted, Py_ssize_t first, int64_t now,
                               const uint64_t* user, Slots* slots, bint* paused) except -1
