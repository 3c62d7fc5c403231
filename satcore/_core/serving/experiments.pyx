"""Answers the requests of Experiments, from each test's shares as of the last sync."""

from array import array
from reprlib import repr as brief

from satcore._core.serving import plan as plans
from satcore._core.serving.decision import Decision

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint32_t, uint64_t

from satcore._core.serving.queue cimport QueuedDecision
from satcore._core.serving.shares cimport scramble, wins_race
from satcore._core.serving.tickets cimport GENUINE, DecisionId, Ticket, parse_ticket
from satcore._core.serving.worker cimport Worker, WorkerCore
from satcore._core.stream cimport draw_uniform, follow_forks
from satcore._core.values cimport arm_key

cdef uint64_t BUCKETS = plans.BUCKETS, MOST_VISITS = plans.MOST_VISITS
cdef int BUCKET_SHIFT = plans.BUCKET_SHIFT, TAG_BITS = plans.TAG_BITS
cdef uint32_t NOT_DRAWN = plans.NOT_DRAWN, UNKNOWN_SHARES = plans.UNKNOWN_SHARES


cpdef str test_name(object id):
    if not isinstance(id, str):
        raise TypeError(f"a test's id must be a str, not {brief(id)}")
    return arm_key(id)


@cython.final
@cython.no_gc
cdef class ServedTest:
    """One test, as requests need it. A sync replaces it when its plan changes.

    From the time `ends_at` on, it gives only the arm at the position `last_arm`. That is -1 until
    the test is finished, or a request finds that it has expired.
    """

    cdef readonly uint64_t key
    cdef readonly object plan
    cdef readonly int64_t ends_at
    cdef readonly Py_ssize_t last_arm
    cdef public tuple opened_with  # the arms and the split of an `open` that has proved harmless

    cdef uint64_t first_key
    cdef tuple arms
    cdef bytes shares, tags  # a double and a uint64 for each arm
    cdef frozenset removed
    cdef uint32_t number

    def __cinit__(self, uint64_t key, plan):
        has_ended = plan.shipped is not None
        self.key, self.plan, self.last_arm = key, plan, plan.shipped if has_ended else -1
        self.ends_at = -(<int64_t>1 << 62) if has_ended else plan.expires_at
        self.first_key, self.arms, self.number = plan.first_key, plan.arms, plan.number
        shares = [1] * len(self.arms) if has_ended else plan.shares
        tags = plan.tags
        if not (len(shares) == len(tags) == len(self.arms) > self.last_arm and sum(shares) > 0):
            raise ValueError("a test needs a share for each arm, and one to end with")
        self.shares, self.tags = array("d", shares).tobytes(), array("Q", tags).tobytes()
        self.removed, self.opened_with = frozenset(plan.removed), (plan.current_arms, None)

    cdef inline double share_of(self, Py_ssize_t arm) noexcept:
        return (<const double*><const char*>self.shares)[arm]

    cdef inline uint64_t tag_of(self, Py_ssize_t arm) noexcept:
        return (<const uint64_t*><const char*>self.tags)[arm]

    cdef Py_ssize_t find(self, uint64_t tag) noexcept:
        """Give the position of the arm with that tag, or -1 if the test has never had it."""
        cdef Py_ssize_t arm
        for arm in range(len(self.arms)):
            if self.tag_of(arm) == tag:
                return arm
        return -1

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
            if wins_race(user, self.tag_of(arm) + 1, self.share_of(arm), &best):
                winner = arm
        return winner


# What a decision says of its user.
ctypedef struct Visit:
    Py_ssize_t arm    # its position, or -1 while it is not known
    uint64_t bucket   # or 0 likewise
    uint64_t earlier  # the visits before this one on which the user had this arm
    uint32_t shares   # the number of those that the arm was drawn by
    uint64_t racer    # the user's hash, if there is a user


@cython.final
cdef class ExperimentsCore(WorkerCore):
    """The tests that a worker serves, by id.

    For any other id, a request asks the function `archived`, which gives a test or None. For a
    test that has expired since the last sync, `at_expiry` gives the position of the arm to show.
    For a ticket with an arm that this worker does not know, `ask_store` gets the id and the tag.
    """

    cdef public object archived, at_expiry, ask_store

    cpdef ServedTest require_test(self, object id):
        cdef str name = test_name(id)
        cdef ServedTest test = self.segment(name)
        if test is None and self.archived is not None:
            test = self.archived(name)
        if test is None:
            raise unknown_test(id)
        return test

    cdef object serve(self, object id, object user, object previous):
        self.require_ready()
        cdef str name = id if type(id) is str else test_name(id)
        if isinstance(user, str) and not user:  # or all anonymous visitors would share one arm
            user = None
        cdef uint64_t user_key = 0 if user is None else self.signer.user_key(name, user)
        cdef int64_t reading = self.read_clock(), now = reading + self.offset
        cdef ServedTest test = self.require_test(name)
        cdef Visit visit = Visit(-1, 0, 0, 0, user_key)
        cdef QueuedDecision queued
        cdef double propensity = 1
        if previous is not None:
            test = self.recall(name, test, previous, &visit)
        if now >= test.ends_at and test.last_arm < 0:
            test.last_arm = range(len(test.arms))[self.at_expiry(test)]
        cdef bint is_kept = visit.arm >= 0 and now < test.ends_at
        cdef double luck
        cdef uint64_t offset
        follow_forks(self.stream)
        with cython.critical_section(self.guard):
            luck = draw_uniform(self.stream.rng) if user is None else 0
            if now >= test.ends_at:
                visit.arm, visit.shares = test.last_arm, NOT_DRAWN
            elif not is_kept:
                visit.arm = test.draw(luck) if user is None else test.draw_for_user(visit.racer)
                visit.shares, propensity = test.number, min(test.share_of(visit.arm), 1.0)
            # A view without a user gets a bucket too, since its ticket may come back as `previous`.
            if not visit.bucket:
                visit.bucket = 1 + scramble(user_key + <uint64_t>(luck * 2.0 ** 53)) % BUCKETS
            offset = visit.bucket << BUCKET_SHIFT | visit.earlier << TAG_BITS
            offset |= test.tag_of(visit.arm)
            queued.id = DecisionId(0, 0, now, test.key, test.first_key + offset, visit.shares)
            queued.position = 0
            self.work.add_decision(&queued)
        return self.describe(&queued, test.arms[visit.arm], propensity, name, reading, is_kept)

    cdef ServedTest recall(self, str name, ServedTest test, object previous, Visit* visit):
        """Take over what a user's earlier ticket says, if it is genuine and of this test.

        It gives the test, which is a newer one if the ticket has an arm that was just added.
        """
        cdef Ticket ticket
        if not parse_ticket(previous, &ticket):
            if isinstance(previous, Decision):
                raise TypeError("previous takes a decision's ticket, not the decision")
            return test
        cdef uint64_t offset = ticket.id.arm - test.first_key
        cdef uint64_t bucket = offset >> BUCKET_SHIFT, tag = offset % (<uint64_t>1 << TAG_BITS)
        if ticket.id.segment != test.key or bucket > BUCKETS or ticket.id.revision == NOT_DRAWN:
            return test
        if self.signer.examine(&ticket) != GENUINE:
            return test
        if test.find(tag) < 0:
            self.ask_store(name, tag)
            test = self.require_test(name)
        cdef Py_ssize_t arm = test.find(tag)
        visit.bucket = bucket
        if arm < 0 or arm in test.removed:
            # The other arms have lost this user's race already, so a fair draw needs a new one.
            visit.racer ^= scramble(tag + scramble(ticket.id.revision))
        else:
            visit.arm, visit.earlier = arm, min((offset >> TAG_BITS & MOST_VISITS) + 1, MOST_VISITS)
            visit.shares = ticket.id.revision if bucket else UNKNOWN_SHARES
        return test


cdef object unknown_test(object id):
    return KeyError(f"there is no test {id!r}: it was never opened, or was deleted for good")


cdef bint is_open(ServedTest test, object arms, object split) except -1:
    """Tell cheaply whether `open` has nothing to do. False may also mean that it cannot tell."""
    known_arms, known_split = test.opened_with
    if type(arms) is list:
        arms = tuple(arms)
    if split is not None and not (type(split) in (dict, str) and split == known_split):
        return False
    return type(arms) is tuple and arms == known_arms


cdef class TestRequests(Worker):
    """Gives Experiments the methods that must not cost a Python frame."""

    def open(self, id, arms, *, expires=None, threshold=None, split=None):
        """Start a test, unless it is known already.

        The control is the arm called control, ctrl, baseline or original, or else the first. With
        `split`, which maps each arm to its share in any unit or is "even", the shares stay fixed.
        At `expires` the test ends with its leader if that is likely to beat the control, and else
        with the control. `threshold` replaces the constructor's. The first call fixes those three.

        It takes effect at once on this worker, and at a sync elsewhere. It is cheap, so a worker
        may call it before every `decide`, with any list of arms that the test has had. Other arms
        for a known id raise `ValueError`. No call revives a test that is finished or deleted.
        """
        cdef ExperimentsCore core = <ExperimentsCore?>self.started()
        core.require_ready()
        cdef ServedTest test = core.segment(id) if type(id) is str else None
        if test is None or not is_open(test, arms, split):
            self._open(id, arms, expires, threshold, split)

    def decide(self, id, *, user=None, previous=None):
        """Choose an arm of a test, and open a window for its reward.

        With `user`, that user gets the same arm each time, as far as the arms' shares stay the
        same. With `previous`, any earlier ticket of that user, the arm is that ticket's for as long
        as the test runs, and its propensity is 1. One that is invalid, or is of another test or of
        a removed arm, is ignored. Either lets the verdict count users and not views. An empty
        `user` counts as none. An unknown id raises `KeyError`.
        """
        return (<ExperimentsCore?>self.started()).serve(id, user, previous)
