"""What a Recommender and Experiments share on a request: the clock, the queue and the tickets.

As in policy.pyx, a method first runs whatever may be Python code, the clock included. It then
finishes its changes in one critical section, which is all that a sync can make it wait for.
"""

from operator import attrgetter
from reprlib import repr as brief
from types import GenericAlias

from satcore._core.serving.decision import Decision, decision_type
from satcore._core.serving.tickets import key_of

cimport cython
from cpython.object cimport PyObject_GenericSetAttr
from libc.math cimport fabs, llround
from libc.string cimport memcpy

from satcore._core.models.metric_sums cimport read_metrics
from satcore._core.models.reward_model cimport model_of, require_reward
from satcore._core.serving.event_times cimport (
    checked_against_clock, checked_against_decision, seconds_of,
)
from satcore._core.serving.queue cimport (
    ACCEPTED_REWARDS, EXPIRED_REWARDS, INVALID_REWARDS, HeldReward,
)
from satcore._core.serving.shares cimport scramble
from satcore._core.serving.slots cimport LAST_SLOT, SLOT_BITS
from satcore._core.serving.tickets cimport (
    FORGED, GENUINE, STRAY, UNDECIDED, Finding, Ticket, identifier, parse_ticket,
)
from satcore._core.stream cimport draw_uniform, forks
from satcore._core.values cimport arm_key, read_number

cdef double LATEST_TIME = 9e9  # in seconds: its microseconds are still exact in a double
cdef object allocate = object.__new__

BITS_OF_A_SLOT = SLOT_BITS
# A metric's value is queued as a reward whose event is at least this, as that of no real one is.
METRIC_EVENTS = (2**32 - 1) << 32


def event_of_metric(str name not None):
    return METRIC_EVENTS | key_of(name)


cpdef str segment_name(object segment):
    if not isinstance(segment, str):
        raise TypeError(f"a segment must be a str, not {brief(segment)}")
    return arm_key(segment)


cdef class WorkerCore:
    """A request first calls the function `on_first_use`, until that clears `awaits_first_use`.

    The flag is set at the start, and again in each forked process.
    """

    def __cinit__(self, settings, Signer signer not None, clock, Py_ssize_t queue_limit,
                  Stream stream not None, *_served):
        self.owner = settings.owner
        self.reward_model = model_of(settings.options)
        self.adds_events, self.needs_event = settings.adds_events, settings.combine == "sum"
        self.window, self.awaits_first_use, self.segments = settings.window, True, {}
        self.purged_through = -(<int64_t>1 << 62)
        self.signer, self.clock, self.stream, self.guard = signer, clock, stream, object()
        self.work, self.forks_seen = WorkQueue(queue_limit, self.guard), forks
        self.ignores_missing, self.most_slots = settings.missing == "ignore", settings.most_slots
        self.decision_type = decision_type(False, self.ignores_missing)
        self.metrics, self.metric_places = settings.recordable
        cdef Py_ssize_t place
        for name, place in self.metric_places.items():
            if not 0 <= place < (0 if self.metrics is None else self.metrics.metrics):
                raise ValueError("a metric is not among the sums")
            self.metric_events[place] = event_of_metric(name)

    @classmethod
    def __class_getitem__(cls, item):
        return GenericAlias(cls, item)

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
        return self.notice_fork()

    cpdef int require_ready(self) except -1:
        """Check that it is open, and before this process's first answer let it load."""
        self.require_open()
        if self.awaits_first_use and self.on_first_use is not None:
            self.on_first_use()
        return 0

    cpdef object segment(self, str name):
        """Give what the requests of that name draw from, or None."""
        with cython.critical_section(self.guard):
            return self.segments.get(name)

    def put_segment(self, str name not None, segment):
        """Serve from this segment. With None, the name is unknown again."""
        with cython.critical_section(self.guard):
            previous = self.segments.pop(name, None)
            if segment is not None:
                self.segments[name] = segment
        return previous  # so that it is freed outside the critical section

    def names(self):
        cdef list names = []
        with cython.critical_section(self.guard):
            names.extend(self.segments)
        return names

    def hide(self, list arms not None):
        """Keep these arms of the catalogue out of every request, in place of any earlier ones."""
        cdef list hidden = arms[:] or None
        with cython.critical_section(self.guard):
            self.hidden, hidden = hidden, self.hidden

    cdef list with_hidden(self, list excluded):
        """Add the hidden arms to those that a request excludes. Either list may be None."""
        with cython.critical_section(self.guard):
            hidden = self.hidden
        return excluded if hidden is None else hidden + (excluded or [])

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
        if len(decisions) > LAST_SLOT:  # a queued position has no room for the later slots
            for slot, decision in enumerate(decisions):
                PyObject_GenericSetAttr(decision, "position", slot)
        elif slots.luck >= 0:
            decisions.sort(key=attrgetter("position"))
        return decisions

    cdef object describe(self, const QueuedDecision* queued, object arm, double propensity,
                         str segment, int64_t reading, bint restricted):
        decision = allocate(self.decision_type)  # a frozen __init__ would double a request's time
        position = queued.position & LAST_SLOT
        PyObject_GenericSetAttr(decision, "arm", arm)
        PyObject_GenericSetAttr(decision, "propensity", propensity)
        PyObject_GenericSetAttr(decision, "ticket", self.signer.issue(&queued.id))
        PyObject_GenericSetAttr(decision, "segment", segment)
        PyObject_GenericSetAttr(decision, "position", position)
        PyObject_GenericSetAttr(decision, "time", reading / 1e6)
        PyObject_GenericSetAttr(decision, "restricted", restricted)
        return decision

    cdef uint64_t event_key(self, object event) except? 0:
        """Give the hash of a reward's event, or 0 for a reward without one."""
        if event is None and not self.needs_event:
            return 0
        if not self.adds_events:
            is_rate = self.reward_model.is_rate
            reason = "with family='bernoulli'" if is_rate else "with combine='first'"
            remedy = (
                "use a policy that takes family='revenue', as SatThompson does" if is_rate
                else "leave combine out"
            )
            raise ValueError(
                f"{reason} a decision has only one reward, so a second event would be dropped: "
                f"leave event out, or to add the events up, {remedy}"
            )
        if event is None or identifier(event, "an event") == "":
            raise ValueError(
                "the reward needs an event that is not empty, such as its order's number, so that "
                "a repeat counts only once"
            )
        return min(key_of(str(identifier(event, "an event"))), METRIC_EVENTS - 1)

    cdef str take_reward(self, object text, object value, object event, object time):
        self.require_ready()
        if value is None:
            if self.ignores_missing:
                return "accepted"
            raise TypeError(
                "a reward cannot be None here, since a decision without a reward counts as 0: skip "
                "the call, or give a Recommender missing='ignore' to leave such decisions out"
            )
        if value is Ellipsis:
            if self.reward_model.has_amounts:
                raise TypeError(
                    "with family='revenue' a reward needs its amount: call reward(ticket, amount)"
                )
            value = 1.0
        cdef double number = read_number(value, "reward")
        require_reward(&self.reward_model, number)
        cdef double seconds = 0 if time is None else seconds_of(time)
        return self.take(text, number, self.event_key(event), NULL if time is None else &seconds)

    cdef str take_values(self, object text, object values, object time):
        cdef Py_ssize_t places[MOST_METRICS]
        cdef double numbers[MOST_METRICS]
        cdef Py_ssize_t i
        cdef str answer = "accepted"
        self.require_ready()
        cdef double seconds = 0 if time is None else seconds_of(time)
        for i in range(read_metrics(self.metrics, self.metric_places, values, places, numbers)):
            answer = self.take(
                text, numbers[i], self.metric_events[places[i]], NULL if time is None else &seconds
            )
        return answer

    cdef str take(self, object text, double value, uint64_t event, const double* seconds):
        """Take a reward that happened at those seconds on this worker's clock, or else now."""
        cdef HeldReward held
        cdef QueuedReward* reward = &held.reward
        cdef Ticket ticket
        cdef int64_t reading
        reward.value, reward.event, reward.loaded = value, event, 0
        cdef Finding finding = FORGED
        if parse_ticket(text, &ticket):
            finding = self.signer.examine(&ticket)
        elif isinstance(text, Decision):
            raise TypeError("reward and record take a decision's ticket, not the decision")
        if finding == UNDECIDED and ticket.id.time >= LATEST_TIME * 1e6:
            finding = FORGED
        if finding == GENUINE or finding == UNDECIDED:
            reading = self.read_clock()
            reward.id, reward.received = ticket.id, reading + self.offset
            if seconds != NULL:
                reward.loaded = reward.received
                reward.received = checked_against_decision(
                    checked_against_clock(seconds[0], reading, self.offset), ticket.id.time,
                    self.offset,
                )
                if self.is_past_retention(ticket.id.time, reading + self.offset):
                    with cython.critical_section(self.guard):
                        self.work.counters[<int>EXPIRED_REWARDS] += 1
                    return "expired"
        if finding == GENUINE:
            return self.queue_reward(reward, seconds != NULL)
        with cython.critical_section(self.guard):
            if finding != UNDECIDED:
                self.work.counters[<int>INVALID_REWARDS] += 1
                self.work.strays += finding == STRAY and ticket.id.time >= self.work.started
                return "invalid"
            if ticket.id.time <= reward.received - self.window:
                self.work.counters[<int>EXPIRED_REWARDS] += 1
                return "expired"
            held.signature = ticket.signature
            self.work.hold(&held)
        return "pending"

    cdef bint is_past_retention(self, int64_t decided, int64_t now) noexcept:
        """Tell whether the store may no longer know a repeat of that decision's reward.

        It may have purged by a shorter retention than this worker's. A purge of decisions that are
        still open came from a wrong clock, and says nothing.
        """
        return decided <= now - self.window - self.retention or (
            decided <= self.purged_through <= now - self.window
        )

    cdef str queue_reward(self, QueuedReward* reward, bint is_dated):
        """Queue a genuine reward. One that the caller has dated need not be the latest so far."""
        with cython.critical_section(self.guard):
            if reward.id.time <= reward.received - self.window:
                self.work.add_expired(reward)
                self.work.counters[<int>EXPIRED_REWARDS] += 1
                return "expired"
            if is_dated:
                self.work.add_timed_reward(reward)
            else:
                self.work.add_reward(reward)
            self.work.counters[<int>ACCEPTED_REWARDS] += 1
        return "accepted"

    def examine_held(self, bint has_new_secrets, int64_t too_old):
        """Queue the held rewards whose tickets now prove genuine, and return their number.

        It gives up those that prove forged, and those that were received by the time `too_old`.
        """
        cdef WorkQueue work = self.queue
        cdef bytearray waiting = bytearray()
        cdef HeldReward held
        cdef Ticket ticket
        cdef Finding finding
        cdef Py_ssize_t i, released = 0
        with cython.critical_section(self.guard):
            waiting, work.held = work.held, waiting
        for i in range(len(waiting) // <Py_ssize_t>sizeof(HeldReward)):
            memcpy(&held, <char*>waiting + i * sizeof(HeldReward), sizeof(HeldReward))
            ticket.id, ticket.signature = held.reward.id, held.signature
            finding = self.signer.examine(&ticket) if has_new_secrets else UNDECIDED
            with cython.critical_section(self.guard):
                if finding == GENUINE:
                    work.add_timed_reward(&held.reward)
                    work.counters[<int>ACCEPTED_REWARDS] += 1
                    released += 1
                elif finding == UNDECIDED and held.reward.received > too_old:
                    work.hold(&held)
                else:
                    work.counters[<int>INVALID_REWARDS] += 1
        return released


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

    def reward(self, ticket, value=..., *, event=None, time=None):
        """Queue the reward of a decision, made by any worker.

        `value` is 1 by default, as for a click, but is required for revenue.
        With `missing="ignore"`, None stands for no reward: it does nothing, and is "accepted".

        A repeat counts only once. Rewards that name different events, such as two orders, add up,
        and so do different amounts of revenue that name none.

        It returns "accepted", for a repeat too; "expired" once the decision's window has closed; or
        "invalid". While an outage of the store keeps this worker from checking the ticket, it
        returns "pending", and the reward counts once the ticket proves genuine. It never raises on
        a ticket, but does on a bad value or time.

        `time` is when the reward happened, for events that are loaded later, within the retention.
        It is seconds on this worker's clock, as `Decision.time` is, a datetime with a time zone, or
        a `numpy.datetime64` in UTC. The window is then judged by it, even if the decision has
        closed. Past the retention the answer is "expired". A time that is more than 5 s in the
        future, or before its decision, raises ValueError. If rewards come late as a rule, the
        deployment keeps its decisions open until they have come.
        """
        return self.started().take_reward(ticket, value, event, time)

    def record(self, ticket, values, *, time=None):
        """Queue what else was measured of a decision, by the metrics' names, on any worker.

        The metrics are those of the `limits`, and "cost" for the two cheapest policies. Each counts
        once for a decision, with its earliest value. It takes `time`, and answers, as `reward`
        does.
        """
        return self.started().take_values(ticket, values, time)
