"""Answers a worker's requests from memory, and queues what a sync must carry.

As in policy.pyx, a method first runs whatever may be Python code, the clock included. It then
finishes its changes in one critical section, which is all that a sync can make it wait for.
"""

from reprlib import repr as brief
from types import GenericAlias

from satcore._core.serving.decision import Decision, NoEligibleArm
from satcore._core.serving.tickets import key_of

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject_GenericSetAttr
from libc.math cimport fabs, llround
from libc.stdint cimport int64_t, uint32_t, uint64_t

from satcore._core.selection.choice cimport CHOICE_EFFORT, EFFORT_BUDGET
from satcore._core.serving.arms cimport ArmIndex
from satcore._core.serving.live_rule cimport LiveRule
from satcore._core.serving.queue cimport QueuedDecision, QueuedReward, WorkQueue
from satcore._core.serving.request cimport Request
from satcore._core.serving.segment cimport NEEDS_REBUILD, Segment
from satcore._core.serving.tickets cimport DecisionId, Signer
from satcore._core.stream cimport Stream, follow_forks, forks
from satcore._core.structures cimport NO_ARM, Arm
from satcore._core.values cimport arm_key, check_reward, read_keys, read_number


ctypedef struct Pick:
    QueuedDecision decision
    Arm arm
    double propensity
    bint restricted


cdef double LATEST_TIME = 9e9  # in seconds: its microseconds are still exact in a double
cdef object allocate = object.__new__


cpdef str segment_name(object segment):
    if not isinstance(segment, str):
        raise TypeError(f"a segment must be a str, not {brief(segment)}")
    return arm_key(segment)


@cython.final
cdef class RecommenderCore:
    """The segments that a worker serves, its queue and its clock.

    `rules` has the live rule of each segment that differs from `rule`. `on_first_use` may be set to
    a function, which is called at the first request in each forked process.
    """

    cdef Signer signer
    cdef object clock
    cdef int64_t window
    cdef LiveRule rule
    cdef dict rules
    cdef Stream stream
    cdef public bint closed
    cdef public object on_first_use

    cdef ArmIndex arms  # of the segments that requests open
    cdef dict segments  # by name
    cdef Request request  # its critical section also guards the segments and the queue

    cdef WorkQueue work
    cdef unsigned long forks_seen
    cdef bint awaits_first_use

    cdef readonly int64_t offset  # from the clock's time to the deployment's
    cdef int64_t last_reading

    def __cinit__(self, Signer signer not None, clock, int64_t window, Py_ssize_t queue_limit,
                  LiveRule rule not None, dict rules not None, ArmIndex arms not None):
        self.signer, self.clock, self.window = signer, clock, window
        self.rule, self.rules, self.stream = rule, rules, rule.stream
        self.arms, self.segments, self.request = arms, {}, Request()
        self.work, self.forks_seen = WorkQueue(queue_limit, self.request), forks

    cdef int notice_fork(self) except -1:
        """In a new process, become a new worker: the parent keeps its own queue and its id."""
        if forks == self.forks_seen:
            return 0
        cdef WorkQueue work = WorkQueue(self.work.limit, self.request)
        self.stream.seed(None)
        with cython.critical_section(self.request):
            if forks != self.forks_seen:
                self.work, self.forks_seen, self.awaits_first_use = work, forks, True
        return 0

    @property
    def queue(self):
        """This process's queue."""
        self.notice_fork()
        with cython.critical_section(self.request):
            return self.work

    cpdef int require_open(self) except -1:
        if self.closed:
            raise ValueError("this Recommender is closed")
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

    def slate(self, Py_ssize_t size, segment, among, exclude):
        return self.serve(size, segment, among, exclude)

    cdef list serve(self, Py_ssize_t size, object segment, object among, object exclude):
        self.require_open()
        cdef str name = segment if type(segment) is str else segment_name(segment)
        cdef list among_keys = None if among is None else read_keys(among, "among")
        cdef list excluded = None if exclude is None else read_keys(exclude, "exclude")
        cdef int64_t reading = self.read_clock()
        cdef list decisions = [], taken = excluded
        follow_forks(self.stream)
        while self.extend(decisions, size, name, among_keys, taken, reading):
            self.open_segment(name)
            if decisions:
                taken = (excluded or []) + [arm_key(each.arm) for each in decisions]
            PyErr_CheckSignals()
        return decisions

    cdef int open_segment(self, str name) except -1:
        """Start an unknown segment, which costs the same for any catalogue."""
        cdef ArmIndex arms
        with cython.critical_section(self.request):
            if name in self.segments:
                return 0
            arms = self.arms
        segment = Segment(key_of(name), self.rules.get(name, self.rule), arms, None, 0, None)
        with cython.critical_section(self.request):
            if arms is self.arms:
                self.segments.setdefault(name, segment)
        return 0

    cdef int extend(self, list decisions, Py_ssize_t size, str name, list among, list exclude,
                    int64_t reading) except -1:
        """Add to a slate. Return whether it paused, for Ctrl-C or for an unknown segment."""
        cdef Segment segment
        cdef Pick only
        cdef Pick* picks = &only
        cdef Py_ssize_t i, made = 0, first = len(decisions), wanted = size - first
        cdef bint paused = False, none_eligible
        try:
            with cython.critical_section(self.request):
                segment = self.segments.get(name)
                if segment is None:
                    return True
                if wanted > 1:
                    wanted = min(wanted, segment.arms.size)
                    picks = <Pick*>PyMem_Malloc(wanted * sizeof(Pick))
                    if picks == NULL:
                        raise MemoryError(f"no memory for a slate of {wanted:,}")
                if segment.named_in is not self.work.names:
                    self.work.names[segment.key] = name
                    segment.named_in = self.work.names
                self.request.open(segment, among, exclude, wanted)
                try:
                    none_eligible = self.request.eligible.size == 0
                    made = self.draw_picks(picks, wanted, first, reading + self.offset, &paused)
                finally:
                    self.request.close()
                    self.request.segment = None
            # No object is made above: that could start the collector, and so a finaliser.
            for i in range(made):
                decisions.append(self.describe(&picks[i], segment.arms, name, reading))
        finally:
            if picks != &only:
                PyMem_Free(picks)
        if none_eligible and not decisions:
            raise no_eligible_arm(segment.arms, among)
        return paused

    cdef Py_ssize_t draw_picks(self, Pick* picks, Py_ssize_t wanted, Py_ssize_t first, int64_t now,
                               bint* paused) except -1:
        """Draw and queue the open request's decisions, and return their number."""
        cdef Request request = self.request
        cdef Segment segment = request.segment
        # Resuming costs in proportion to the arms taken: spread that over more work.
        cdef int64_t budget = EFFORT_BUDGET + CHOICE_EFFORT * request.eligible.excluded_size
        cdef Py_ssize_t made = 0
        cdef Pick* pick
        while made < wanted and request.eligible.size:
            if request.effort > budget:
                paused[0] = True
                break
            pick = &picks[made]
            pick.restricted = request.eligible.size < segment.arms.size
            pick.arm = request.draw(&pick.propensity)
            pick.decision.id = DecisionId(
                0, 0, now, segment.key, segment.arms.keys[pick.arm], segment.arms.revision
            )
            pick.decision.position = <uint32_t>(first + made)
            self.work.add_decision(&pick.decision)
            made += 1
            if made < wanted:
                request.drop(pick.arm)
                request.effort += CHOICE_EFFORT
            segment.count_open(pick.arm)
        return made

    cdef object describe(self, const Pick* pick, ArmIndex arms, str name, int64_t reading):
        cdef bytes id = (<const char*>&pick.decision.id)[:sizeof(DecisionId)]
        decision = allocate(Decision)  # its frozen __init__ would double a request's time
        PyObject_GenericSetAttr(decision, "arm", arms.catalogue.labels[pick.arm])
        PyObject_GenericSetAttr(decision, "propensity", pick.propensity)
        PyObject_GenericSetAttr(decision, "ticket", self.signer.issue(id))
        PyObject_GenericSetAttr(decision, "segment", name)
        PyObject_GenericSetAttr(decision, "position", pick.decision.position)
        PyObject_GenericSetAttr(decision, "time", reading / 1e6)
        PyObject_GenericSetAttr(decision, "restricted", pick.restricted)
        return decision

    cdef str take_reward(self, object ticket, object value):
        cdef QueuedReward reward
        self.require_open()
        reward.value = read_number(value, "reward")
        check_reward(reward.value, self.rule.bernoulli)
        if not self.signer.verify(ticket, &reward.id):
            if isinstance(ticket, Decision):
                raise TypeError("reward takes a decision's ticket, not the decision")
            return "invalid"
        reward.received = self.read_clock()
        reward.received += self.offset
        with cython.critical_section(self.request):
            if reward.id.time <= reward.received - self.window:
                self.work.add_expired(&reward)
                return "expired"
            self.work.add_reward(&reward)
        return "accepted"

    # The sync keeps the segments up to date through the methods below.

    def set_arms(self, ArmIndex arms not None):
        """Open new segments with this catalogue, and list the names of those that are open."""
        cdef list names = []
        with cython.critical_section(self.request):
            self.arms, arms = arms, self.arms
            names.extend(self.segments)
        return names

    def segment(self, str name not None):
        with cython.critical_section(self.request):
            return self.segments.get(name)

    def put_segment(self, str name not None, Segment segment):
        """Serve from this segment. With None, the name's next request starts it afresh."""
        with cython.critical_section(self.request):
            previous = self.segments.pop(name, None)
            if segment is not None:
                self.segments[name] = segment
        return previous

    def update_segment(self, Segment segment not None):
        """Take in the changes to a segment's statistics. Return False if it must be rebuilt."""
        cdef Py_ssize_t row = 0
        while segment.built_from is not None:
            with cython.critical_section(self.request):
                row = segment.update(row)
            if row == 0 or row == NEEDS_REBUILD:
                return row == 0
            with nogil:  # gives waiting requests a turn
                pass
        return False

    def count_open(self, Segment segment not None, const uint64_t[:] arm_keys not None):
        """Count queued decisions against their arms' caps."""
        cdef Py_ssize_t i
        cdef Arm arm
        with cython.critical_section(self.request):
            for i in range(arm_keys.shape[0]):
                arm = segment.arms.position_of_key(arm_keys[i])
                if arm != NO_ARM:
                    segment.count_open(arm)


cdef object no_eligible_arm(ArmIndex arms, list among):
    kind = type(arms.catalogue.keys[0])
    message = "no arm is eligible: among and exclude leave none of the catalogue"
    if among and type(among[0]) is not kind:
        message += f", whose arms are of type {kind.__name__}"
    return NoEligibleArm(message)


cdef class Requests:
    """Gives a Recommender the two methods that must not cost a Python frame."""

    cdef RecommenderCore core

    @classmethod
    def __class_getitem__(cls, item):
        return GenericAlias(cls, item)

    @cython.final
    cdef inline RecommenderCore started(self):
        if self.core is None:
            raise ValueError("this Recommender was never initialised: its __init__ did not run")
        return self.core

    @property
    def _core(self):
        return self.started()

    def _start(self, RecommenderCore core not None):
        if self.core is not None:
            raise ValueError("this Recommender is already initialised")
        self.core = core

    def decide(self, segment="", *, among=None, exclude=None):
        """Choose one arm for a segment, and open a window for its reward.

        `among` limits the choice to those arms, and `exclude` rules arms out. Both ignore unknown
        arms. If no arm remains, it raises `NoEligibleArm`.
        """
        return self.started().serve(1, segment, among, exclude)[0]

    def reward(self, ticket, value=1.0):
        """Queue the reward of a decision, made by any worker. Only the earliest one counts.

        It returns "accepted", for a repeat too; "expired" once the decision's window has closed;
        or "invalid". It never raises on a ticket, but does on a bad value.
        """
        return self.started().take_reward(ticket, value)
