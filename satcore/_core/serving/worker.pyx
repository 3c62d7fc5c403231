"""What a Recommender and Experiments share on a request: the clock, the queue and the tickets.

As in policy.pyx, a method first runs whatever may be Python code, the clock included. It then
finishes its changes in one critical section, which is all that a sync can make it wait for.
"""

from operator import attrgetter
from reprlib import repr as brief

from satcore._core.serving.decision import Decision
from satcore._core.serving.tickets import key_of

cimport cython
from cpython.object cimport PyObject_GenericSetAttr
from libc.math cimport fabs, llround

from satcore._core.serving.shares cimport scramble
from satcore._core.serving.slots cimport SLOT_BITS
from satcore._core.serving.tickets cimport DecisionId, identifier
from satcore._core.stream cimport draw_uniform, forks
from satcore._core.values cimport arm_key, check_family_reward, read_number

cdef double LATEST_TIME = 9e9  # in seconds: its microseconds are still exact in a double
cdef object allocate = object.__new__

BITS_OF_A_SLOT = SLOT_BITS


cpdef str segment_name(object segment):
    if not isinstance(segment, str):
        raise TypeError(f"a segment must be a str, not {brief(segment)}")
    return arm_key(segment)


cdef class WorkerCore:
    """`on_first_use` may be set to a function, called at a forked process's first request.

    Setting `awaits_first_use` has it called at this process's next one too.
    """

    def __cinit__(self, settings, Signer signer not None, clock, Py_ssize_t queue_limit,
                  Stream stream not None, *_served):
        self.owner = "Experiments" if settings.experiments else "Recommender"
        self.bernoulli, self.revenue = settings.family == "bernoulli", settings.family == "revenue"
        self.window, self.sums_rewards = settings.window, settings.combine == "sum"
        self.signer, self.clock, self.stream, self.guard = signer, clock, stream, object()
        self.work, self.forks_seen = WorkQueue(queue_limit, self.guard), forks
        self.decision_type, self.most_slots = Decision, settings.most_slots

    cdef int notice_fork(self) except -1:
        """In a new process, become a new worker: the parent keeps its own queue and its id."""
        if forks == self.forks_seen:
            return 0
        cdef WorkQueue work = WorkQueue(self.work.limit, self.guard)
        self.stream.seed(None)
        with cython.critical_section(self.guard):
            if forks != self.forks_seen:
                self.work, self.forks_seen, self.awaits_first_use = work, forks, True
        return 0

    @property
    def queue(self):
        """This process's queue."""
        self.notice_fork()
        with cython.critical_section(self.guard):
            return self.work

    cpdef int require_open(self) except -1:
        if self.closed:
            raise ValueError(f"this {self.owner} is closed")
        self.notice_fork()
        if self.awaits_first_use:
            self.awaits_first_use = False
            if self.on_first_use is not None:
                self.on_first_use()
        return 0

    cdef int64_t read_clock(self) except? -1:
        cdef double seconds = read_number(self.clock(), "clock's time")
        if not fabs(seconds) < LATEST_TIME:
            raise ValueError(f"the clock must give seconds, as time.time does, not {seconds}")
        cdef int64_t reading = llround(seconds * 1e6)
        if self.offset < 0 and reading - self.last_reading < self.offset // 2:
            self.offset = 0  # a clock that was ahead has been set right
        self.last_reading = reading
        return reading

    def now(self):
        """The deployment's time, in microseconds."""
        cdef int64_t reading = self.read_clock()
        return reading + self.offset

    def shift_time(self, int64_t shift):
        """Correct the clock by that many microseconds."""
        self.offset += shift
        self.queue.shift_time(shift, self.window)

    cdef Slots plan_slots(self, Py_ssize_t size, const uint64_t* user) except *:
        """Check a slate's size, and decide whether it is rotated. A user's hash decides for it."""
        cdef double luck
        if 0 < self.most_slots < size:
            raise ValueError(
                f"position_weights allows slates of up to {self.most_slots}, not of {size:,}"
            )
        if size < 2 or not self.rotated_share:
            return Slots(-1, 0)
        with cython.critical_section(self.guard):
            luck = draw_uniform(self.stream.rng) if user == NULL else (
                (scramble(~user[0]) >> 11) * 2.0 ** -53
            )
        if luck >= self.rotated_share:
            return Slots(-1, 0)
        return Slots(luck * 2.0 ** 26 % 1, 0)  # its later digits, which the share leaves uniform

    cdef list by_position(self, list decisions, Slots slots):
        if slots.luck >= 0:
            decisions.sort(key=attrgetter("position"))
        return decisions

    cdef object describe(self, const QueuedDecision* queued, object arm, double propensity,
                         str segment, int64_t reading, bint restricted):
        cdef bytes id = (<const char*>&queued.id)[:sizeof(DecisionId)]
        decision = allocate(self.decision_type)  # a frozen __init__ would double a request's time
        position = queued.position % (1 << SLOT_BITS) if self.most_slots else queued.position
        PyObject_GenericSetAttr(decision, "arm", arm)
        PyObject_GenericSetAttr(decision, "propensity", propensity)
        PyObject_GenericSetAttr(decision, "ticket", self.signer.issue(id))
        PyObject_GenericSetAttr(decision, "segment", segment)
        PyObject_GenericSetAttr(decision, "position", position)
        PyObject_GenericSetAttr(decision, "time", reading / 1e6)
        PyObject_GenericSetAttr(decision, "restricted", restricted)
        return decision

    cdef str take_reward(self, object ticket, object value, object event):
        cdef QueuedReward reward
        self.require_open()
        reward.value, reward.event = read_number(value, "reward"), 0
        check_family_reward(reward.value, self.bernoulli, self.revenue)
        if self.sums_rewards:
            if event is None or identifier(event, "an event") == "":
                raise ValueError(
                    "with combine='sum' a reward needs an event, such as its order's number, so "
                    "that a repeat counts only once"
                )
            reward.event = key_of(str(identifier(event, "an event")))
        if not self.signer.verify(ticket, &reward.id):
            if isinstance(ticket, Decision):
                raise TypeError("reward takes a decision's ticket, not the decision")
            with cython.critical_section(self.guard):
                self.work.invalid += 1
            return "invalid"
        reward.received = self.read_clock()
        reward.received += self.offset
        return self.queue_reward(&reward)

    cdef str queue_reward(self, QueuedReward* reward):
        with cython.critical_section(self.guard):
            if reward.id.time <= reward.received - self.window:
                self.work.add_expired(reward)
                self.work.late += 1
                return "expired"
            self.work.add_reward(reward)
            self.work.accepted += 1
        return "accepted"


cdef class Worker:
    """The base of the public classes, for the methods that must not cost a Python frame."""

    cdef WorkerCore started(self):
        if self.core is None:
            raise ValueError(
                f"this {type(self).__name__} was never initialised: its __init__ did not run"
            )
        return self.core

    @property
    def _core(self):
        return self.started()

    def _start(self, WorkerCore core not None):
        if self.core is not None:
            raise ValueError(f"this {self.core.owner} is already initialised")
        self.core = core

    def reward(self, ticket, value=1.0, *, event=None):
        """Queue the reward of a decision, made by any worker.

        Only the earliest one counts; or, with `combine="sum"`, the earliest of each `event`, which
        is then required. It returns "accepted", for a repeat too; "expired" once the decision's
        window has closed; or "invalid". It never raises on a ticket, but does on a bad value.
        """
        return self.started().take_reward(ticket, value, event)
