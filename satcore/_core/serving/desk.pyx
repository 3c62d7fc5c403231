"""Answers requests from memory, and queues what a sync must carry.

As in policy.pyx, a method first runs whatever may be Python code, the clock included. It then
finishes its changes in one critical section, which is all that a sync can make it wait for.
"""

import os
from reprlib import repr as brief
from types import GenericAlias

import numpy as np

from satcore._core.serving.decision import Decision, NoEligibleArm
from satcore._core.serving.tickets import STAMP

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject_GenericSetAttr
from libc.math cimport fabs, llround
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from satcore._core.selection.choice cimport CHOICE_EFFORT, EFFORT_BUDGET
from satcore._core.serving.segment cimport Request, Segment
from satcore._core.serving.tickets cimport Signer, Stamp
from satcore._core.stream cimport Stream, follow_forks
from satcore._core.structures cimport Arm
from satcore._core.values cimport arm_key, check_reward, read_keys, read_number


cdef packed struct Reward:
    Stamp stamp
    int64_t received
    double value


REWARD = np.dtype([*STAMP.descr, ("received", "<i8"), ("value", "<f8")])

cdef double LATEST_TIME = 9e9  # in seconds: its microseconds are still exact in a double
cdef int64_t WORST_CLOCK_ERROR = 86_400_000_000  # a day
cdef object allocate = object.__new__


cdef int append(bytearray queue, const void* record, Py_ssize_t size) except -1:
    cdef Py_ssize_t end = len(queue)
    PyByteArray_Resize(queue, end + size)
    memcpy(PyByteArray_AS_STRING(queue) + end, record, size)
    return 0


cpdef str segment_name(object segment):
    if not isinstance(segment, str):
        raise TypeError(f"a segment must be a str, not {brief(segment)}")
    return arm_key(segment)


cdef class Desk:
    cdef Signer signer
    cdef Stream stream
    cdef object clock
    cdef int64_t window
    cdef Py_ssize_t queue_limit
    cdef bint bernoulli
    cdef public bint _closed
    cdef public bint _dormant  # _wake must run before the next request

    cdef dict segments  # by name: those that this worker has served
    cdef object view  # what they were built from

    cdef uint64_t worker
    cdef bytearray decisions, rewards
    cdef int64_t queued, overflowed_decisions, overflowed_rewards, last_received

    @classmethod
    def __class_getitem__(cls, item):
        return GenericAlias(cls, item)

    def _start(self, Signer signer not None, Stream stream not None, clock, int64_t window,
               Py_ssize_t queue_limit, bint bernoulli, view):
        if self.signer is not None:
            raise ValueError("this Recommender is already initialised")
        self.stream, self.clock, self.window = stream, clock, window
        self.queue_limit, self.bernoulli = queue_limit, bernoulli
        self.segments, self.view = {}, view
        self._become_new_worker()
        self.signer = signer

    def _become_new_worker(self):
        self.worker = int.from_bytes(os.urandom(8), "little")
        self.decisions, self.rewards = bytearray(), bytearray()
        self.queued = self.overflowed_decisions = self.overflowed_rewards = 0
        self.last_received = -(<int64_t>1 << 62)

    @cython.final
    cdef inline int require_started(self) except -1:
        if self.signer is None:
            raise ValueError("this Recommender was never initialised: its __init__ did not run")
        return 0

    @property
    def _view(self):
        self.require_started()
        with cython.critical_section(self):
            return self.view

    cpdef int _require_open(self) except -1:
        self.require_started()
        if self._closed:
            raise ValueError("this Recommender is closed")
        if self._dormant:
            self._wake()
        return 0

    def _now(self):
        return self.now()

    @cython.final
    cdef int64_t now(self) except? -1:
        cdef double seconds = read_number(self.clock(), "clock's time")
        if not fabs(seconds) < LATEST_TIME:
            raise ValueError(f"the clock must give seconds, as time.time does, not {seconds}")
        return llround(seconds * 1e6)

    def decide(self, segment="", *, among=None, exclude=None):
        """Choose one arm for a segment, and open a window for its reward.

        `among` limits the choice to those arms, and `exclude` rules arms out. Both ignore unknown
        arms. If no arm remains, it raises `NoEligibleArm`.
        """
        return self.serve(1, segment, among, exclude)[0]

    def _slate(self, Py_ssize_t size, segment, among, exclude):
        return self.serve(size, segment, among, exclude)

    @cython.final
    cdef list serve(self, Py_ssize_t size, object segment, object among, object exclude):
        Desk._require_open(self)
        cdef str name = segment if type(segment) is str else segment_name(segment)
        cdef list among_keys = None if among is None else read_keys(among, "among")
        cdef list excluded = None if exclude is None else read_keys(exclude, "exclude")
        cdef int64_t now = self.now()
        cdef list picks = [], taken = excluded
        cdef Py_ssize_t position
        follow_forks(self.stream)
        while self.extend(picks, size, name, among_keys, taken, now):
            if name not in self.segments:
                self._open_segment(name)
            if picks:
                taken = (excluded or []) + [arm_key(pick[0]) for pick in picks]
            PyErr_CheckSignals()
        for position in range(len(picks)):
            arm, propensity, restricted, stamp = <tuple>picks[position]
            decision = allocate(Decision)  # its frozen __init__ would double a request's time
            PyObject_GenericSetAttr(decision, "arm", arm)
            PyObject_GenericSetAttr(decision, "propensity", propensity)
            PyObject_GenericSetAttr(decision, "ticket", self.signer.issue(stamp))
            PyObject_GenericSetAttr(decision, "segment", name)
            PyObject_GenericSetAttr(decision, "position", position)
            PyObject_GenericSetAttr(decision, "time", now / 1e6)
            PyObject_GenericSetAttr(decision, "restricted", restricted)
            picks[position] = decision
        return picks

    @cython.final
    cdef int extend(self, list picks, Py_ssize_t size, str name, list among, list exclude,
                    int64_t now) except -1:
        """Returns whether it paused, for Ctrl-C or because the segment is not built."""
        cdef Request request
        cdef Segment segment
        cdef double propensity
        cdef Arm arm
        cdef list fields = []
        cdef bint paused = False
        with cython.critical_section(self):
            segment = self.segments.get(name)
            if segment is None:
                return True
            segment.open(&request, among, exclude, size)
            try:
                segment.kernel.query.effort = -CHOICE_EFFORT * <int64_t>request.barred_size
                size -= len(picks)
                while request.eligible and size and not paused:
                    arm = segment.draw(&request, &propensity)
                    segment.charge(arm)
                    # No tuple is made here: that could start the collector, and so a finaliser.
                    fields.append(segment.catalogue.labels[arm])
                    fields.append(propensity)
                    fields.append(request.eligible < segment.kernel.size)
                    fields.append(self.queue_decision(segment, arm, now))
                    size -= 1
                    if size:
                        segment.bar(&request, arm)
                        segment.kernel.query.effort += CHOICE_EFFORT
                        segment.kernel.query.effort += segment.kernel.query.among_size
                        paused = segment.kernel.query.effort > EFFORT_BUDGET
            finally:
                segment.close(&request)
        for size in range(0, len(fields), 4):
            picks.append((fields[size], fields[size + 1], fields[size + 2], fields[size + 3]))
        if not picks and not request.eligible:
            kind = type(segment.catalogue.keys[0])
            mistyped = bool(among) and type(among[0]) is not kind
            raise NoEligibleArm(
                "no arm is eligible: among and exclude leave none of the catalogue"
                + f", whose arms are of type {kind.__name__}" * mistyped
            )
        return paused

    @cython.final
    cdef bytes queue_decision(self, Segment segment, Arm arm, int64_t now):
        cdef Stamp stamp = Stamp(
            self.worker, self.queued, now, segment.key, segment.arm_keys[arm], segment.revision
        )
        if len(self.decisions) // <Py_ssize_t>sizeof(Stamp) < self.queue_limit:
            append(self.decisions, &stamp, sizeof(Stamp))
            self.queued += 1
        else:
            self.overflowed_decisions += 1
            stamp.number = -self.overflowed_decisions
        return (<const char*>&stamp)[:sizeof(Stamp)]

    def reward(self, ticket, value=1.0):
        """Queue the reward of a decision, made by any worker. Only the earliest one counts.

        It returns "accepted", for a repeat too; "expired" once the decision's window has closed;
        or "invalid". It never raises on a ticket, but does on a bad value.
        """
        cdef Reward reward
        Desk._require_open(self)
        reward.value = read_number(value, "reward")
        check_reward(reward.value, self.bernoulli)
        if not self.signer.verify(ticket, &reward.stamp):
            if isinstance(ticket, Decision):
                raise TypeError("reward takes a decision's ticket, not the decision")
            return "invalid"
        cdef int64_t now = self.now()
        if reward.stamp.time > now + WORST_CLOCK_ERROR:
            return "invalid"
        if reward.stamp.time <= now - self.window:
            return "expired"
        with cython.critical_section(self):
            # A clock that steps back must not make a repeat the earlier reward.
            reward.received = self.last_received = max(now, self.last_received)
            # Counting the rewards alone of decisions that overflowed would flatter their arms.
            if (
                reward.stamp.number >= 0
                and len(self.rewards) // <Py_ssize_t>sizeof(Reward) < self.queue_limit
            ):
                append(self.rewards, &reward, sizeof(Reward))
            else:
                self.overflowed_rewards += 1
        return "accepted"

    def _queues(self):
        """Copies. They stay queued until _settle."""
        with cython.critical_section(self):
            decisions, rewards = bytes(self.decisions), bytes(self.rewards)
        return np.frombuffer(decisions, STAMP), np.frombuffer(rewards, REWARD)

    def _backlog(self):
        """The decisions and rewards that are queued, and those that ever overflowed."""
        with cython.critical_section(self):
            return (
                len(self.decisions) // sizeof(Stamp), len(self.rewards) // sizeof(Reward),
                self.overflowed_decisions, self.overflowed_rewards,
            )

    def _segments(self):
        return self.segments.copy()

    def _adopt(self, view, str name not None, Segment segment not None):
        with cython.critical_section(self):
            if view is self.view:
                self.segments.setdefault(name, segment)

    def _settle(self, Py_ssize_t decisions, Py_ssize_t rewards, view, dict segments not None):
        """Drop what a sync has carried, and serve from what it brought back."""
        cdef dict rebuilt = {}
        cdef Segment segment
        cdef Stamp stamp
        cdef Py_ssize_t start
        for name, segment in segments.items():
            if segment is not self.segments.get(name):
                rebuilt[segment.key] = segment
        with cython.critical_section(self):
            del self.decisions[:decisions * sizeof(Stamp)]
            del self.rewards[:rewards * sizeof(Reward)]
            for start in range(len(self.decisions) // <Py_ssize_t>sizeof(Stamp)):
                memcpy(
                    &stamp, PyByteArray_AS_STRING(self.decisions) + start * sizeof(Stamp),
                    sizeof(Stamp),
                )
                segment = rebuilt.get(stamp.segment)
                if segment is not None:
                    segment.charge_key(stamp.arm)
            # The old ones are freed outside the section.
            self.segments, segments = segments, self.segments
            self.view, view = view, self.view
