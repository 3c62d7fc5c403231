"""Answers the requests of Experiments, from each test's shares as of the last sync."""

from array import array
from reprlib import repr as brief

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint32_t, uint64_t

from satcore._core.serving.queue cimport NO_SHARES, QueuedDecision
from satcore._core.serving.shares cimport wins_race
from satcore._core.serving.tickets cimport DecisionId
from satcore._core.serving.worker cimport Worker, WorkerCore
from satcore._core.stream cimport draw_uniform, follow_forks
from satcore._core.values cimport arm_key


cpdef str test_name(object id):
    if not isinstance(id, str):
        raise TypeError(f"a test's id must be a str, not {brief(id)}")
    return arm_key(id)


@cython.final
@cython.no_gc
cdef class ServedTest:
    """One test, as requests need it. A sync replaces it, and never changes it.

    From the time `ends_at` on, it gives only the arm at the position `leader`. In a ticket an arm
    is `first_key` plus its position.
    """

    cdef readonly uint64_t key, first_key
    cdef readonly tuple arms
    cdef bytes shares  # a double for each arm
    cdef readonly int64_t ends_at
    cdef readonly Py_ssize_t leader

    cdef dict entered_in  # the queue's shares, when this test last entered its own...
    cdef uint32_t number  # ...and the number that they got there

    def __cinit__(self, uint64_t key, uint64_t first_key, tuple arms not None, shares,
                  int64_t ends_at, Py_ssize_t leader):
        if len(shares) != len(arms) or not 0 <= leader < len(arms) or not sum(shares) > 0:
            raise ValueError("a test needs a share for each arm, and a leader among them")
        self.key, self.first_key, self.arms = key, first_key, arms
        self.shares, self.ends_at, self.leader = array("d", shares).tobytes(), ends_at, leader

    cdef inline double share_of(self, Py_ssize_t arm) noexcept:
        return (<const double*><const char*>self.shares)[arm]

    cdef Py_ssize_t draw(self, double luck) noexcept:
        cdef Py_ssize_t arm, last = 0
        for arm in range(len(self.arms)):
            if self.share_of(arm) > 0:
                luck, last = luck - self.share_of(arm), arm
                if luck < 0:
                    break
        return last

    cdef Py_ssize_t draw_for_user(self, uint64_t user) noexcept:
        cdef Py_ssize_t arm, winner = 0
        cdef double best = INFINITY
        for arm in range(len(self.arms)):
            if wins_race(user, arm + 1, self.share_of(arm), &best):
                winner = arm
        return winner


@cython.final
cdef class ExperimentsCore(WorkerCore):
    """The tests that a worker serves, by id.

    For any other id, a request asks the function `archived`, which gives a test or None.
    """

    cdef dict tests
    cdef public object archived

    def __cinit__(self):
        self.tests = {}

    cpdef ServedTest test(self, str id):
        with cython.critical_section(self.guard):
            return self.tests.get(id)

    cpdef ServedTest require_test(self, object id):
        cdef str name = test_name(id)
        cdef ServedTest test = self.test(name)
        if test is None and self.archived is not None:
            test = self.archived(name)
        if test is None:
            raise unknown_test(id)
        return test

    def put_test(self, str id not None, ServedTest test):
        """Serve from this test. With None, the id is unknown."""
        with cython.critical_section(self.guard):
            previous = self.tests.pop(id, None) if test is None else self.tests.get(id)
            if test is not None:
                self.tests[id] = test
        return previous

    def ids(self):
        cdef list ids = []
        with cython.critical_section(self.guard):
            ids.extend(self.tests)
        return ids

    cdef object serve(self, object id, object user):
        self.require_ready()
        cdef str name = id if type(id) is str else test_name(id)
        cdef uint64_t user_key = 0 if user is None else self.signer.user_key(name, user)
        cdef int64_t reading = self.read_clock(), now = reading + self.offset
        cdef ServedTest test = self.require_test(name)
        cdef QueuedDecision queued
        cdef Py_ssize_t arm = 0
        cdef uint32_t number = NO_SHARES
        cdef double propensity = 1
        follow_forks(self.stream)
        with cython.critical_section(self.guard):
            if now >= test.ends_at:
                arm = test.leader
            else:
                if user is None:
                    arm = test.draw(draw_uniform(self.stream.rng))
                else:
                    arm = test.draw_for_user(user_key)
                if test.entered_in is not self.work.shares:
                    test.number = self.work.add_shares(test.shares)
                    test.entered_in = self.work.shares
                number, propensity = test.number, min(test.share_of(arm), 1.0)
            queued.id = DecisionId(0, 0, now, test.key, test.first_key + arm, number)
            queued.position = 0
            self.work.add_decision(&queued)
        return self.describe(&queued, test.arms[arm], propensity, name, reading, False)


cdef object unknown_test(object id):
    return KeyError(f"there is no test {id!r}: it was never opened, or was deleted for good")


cdef bint has_arms(ServedTest test, object arms) except -1:
    """Tell cheaply whether these are a test's arms. False may also mean that it cannot tell."""
    if type(arms) is list:
        arms = tuple(arms)
    return type(arms) is tuple and arms == test.arms


cdef class TestRequests(Worker):
    """Gives Experiments the methods that must not cost a Python frame."""

    def open(self, id, arms, *, expires=None, threshold=None):
        """Start a test, unless it is known already.

        The control is the arm called control, ctrl, baseline or original, or else the first.

        It takes effect at once on this worker, and at a sync elsewhere. It is cheap, so a worker
        may call it before every `decide`. The first call fixes `expires`, the time until the test
        is finished with its leader, and `threshold`, which replaces the constructor's. No call
        revives a test that is finished or deleted. Other arms for a known id raise
        `ValueError`.
        """
        cdef ExperimentsCore core = <ExperimentsCore?>self.started()
        core.require_ready()
        cdef ServedTest test = core.test(id) if type(id) is str else None
        if test is None or not has_arms(test, arms):
            self._open(id, arms, expires, threshold)

    def decide(self, id, *, user=None):
        """Choose an arm of a test, and open a window for its reward.

        With `user`, that user gets the same arm each time, as far as the arms' shares stay the
        same. An unknown id raises `KeyError`.
        """
        return (<ExperimentsCore?>self.started()).serve(id, user)
