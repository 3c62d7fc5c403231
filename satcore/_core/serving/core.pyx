"""Answers a Recommender's requests from memory, and queues what a sync must carry."""

from types import GenericAlias

from satcore._core.serving.decision import no_eligible_arm
from satcore._core.serving.tickets import key_of

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Malloc

from satcore._core.selection.choice cimport CHOICE_EFFORT, EFFORT_BUDGET
from satcore._core.serving.model_core cimport ModelCore
from satcore._core.serving.segment cimport NEEDS_REBUILD
from satcore._core.serving.shares cimport draw_for_user, scramble
from satcore._core.serving.slots cimport position_of
from satcore._core.serving.tickets cimport DecisionId
from satcore._core.serving.worker cimport Worker, segment_name
from satcore._core.stream cimport follow_forks
from satcore._core.structures cimport NO_ARM
from satcore._core.values cimport arm_key, read_keys


@cython.final
cdef class RecommenderCore(WorkerCore):
    """The segments that a worker serves.

    `rules` has the live rule of each segment that differs from `rule`.
    """

    def __cinit__(self, settings, signer, clock, queue_limit, stream, LiveRule rule not None,
                  dict rules not None, ArmIndex arms not None):
        self.rule, self.rules = rule, rules
        self.arms, self.segments, self.request = arms, {}, Request()

    def slate(self, Py_ssize_t size, segment, among, exclude, user, context, pairs):
        refuse_context(context, pairs)
        return self.serve(size, segment, among, exclude, user)

    cdef list serve(self, Py_ssize_t size, object segment, object among, object exclude,
                    object user):
        self.require_ready()
        cdef str name = segment if type(segment) is str else segment_name(segment)
        cdef list among_keys = None if among is None else read_keys(among, "among")
        cdef list excluded = None if exclude is None else read_keys(exclude, "exclude")
        excluded = self.with_hidden(excluded)
        cdef uint64_t user_key = 0 if user is None else self.signer.user_key(name, user)
        cdef const uint64_t* for_user = NULL if user is None else &user_key
        cdef int64_t reading = self.read_clock()
        cdef list decisions = [], taken = excluded
        follow_forks(self.stream)
        cdef Slots slots = self.plan_slots(size, for_user)
        while self.extend(decisions, size, name, among_keys, taken, reading, for_user, &slots):
            self.open_segment(name)
            if decisions:
                taken = (excluded or []) + [arm_key(each.arm) for each in decisions]
            PyErr_CheckSignals()
        return self.by_position(decisions, slots)

    cdef int decide_at(self, str name, int64_t now, Pick* pick) except -1:
        """Make and queue one decision, as `serve` does, but without a ticket. For a rehearsal."""
        cdef Slots slots = Slots(-1, 0)
        cdef bint paused
        if name not in self.segments:
            self.open_segment(name)
        with cython.critical_section(self.guard):
            self.open_request(self.segments[name], name, None, None, 1, False)
            try:
                self.draw_picks(pick, 1, 0, now + self.offset, NULL, &slots, &paused)
            finally:
                self.request.close()
                self.request.segment = None
        return 0

    cdef int open_request(self, Segment segment, str name, list among, list exclude,
                          Py_ssize_t picks, bint listed) except -1:
        if segment.named_in is not self.work.names:
            self.work.names[segment.key] = name
            segment.named_in = self.work.names
        return self.request.open(segment, among, exclude, picks, listed)

    cdef int open_segment(self, str name) except -1:
        """Start an unknown segment, which costs the same for any catalogue."""
        cdef ArmIndex arms
        with cython.critical_section(self.guard):
            if name in self.segments:
                return 0
            arms = self.arms
        segment = Segment(key_of(name), self.rules.get(name, self.rule), arms, None, 0, None)
        with cython.critical_section(self.guard):
            if arms is self.arms:
                self.segments.setdefault(name, segment)
        return 0

    cdef int extend(self, list decisions, Py_ssize_t size, str name, list among, list exclude,
                    int64_t reading, const uint64_t* user, Slots* slots) except -1:
        """Add to a slate. Return whether it paused, for Ctrl-C or for an unknown segment."""
        cdef Segment segment
        cdef Pick only
        cdef Pick* picks = &only
        cdef Py_ssize_t i, made = 0, first = len(decisions), wanted = size - first
        cdef bint paused = False, none_eligible
        try:
            with cython.critical_section(self.guard):
                segment = self.segments.get(name)
                if segment is None:
                    return True
                if wanted > 1:
                    wanted = min(wanted, segment.arms.size)
                    picks = <Pick*>PyMem_Malloc(wanted * sizeof(Pick))
                    if picks == NULL:
                        raise MemoryError(f"no memory for a slate of {wanted:,}")
                self.open_request(segment, name, among, exclude, wanted, user != NULL)
                try:
                    none_eligible = self.request.eligible.size == 0
                    made = self.draw_picks(
                        picks, wanted, first, reading + self.offset, user, slots, &paused
                    )
                finally:
                    self.request.close()
                    self.request.segment = None
            # No object is made above: that could start the collector, and so a finaliser.
            for i in range(made):
                decisions.append(self.describe(
                    &picks[i].decision, segment.arms.catalogue.labels[picks[i].arm],
                    picks[i].propensity, name, reading, picks[i].restricted,
                ))
        finally:
            if picks != &only:
                PyMem_Free(picks)
        if none_eligible and not decisions:
            raise no_eligible_arm(segment.arms.catalogue.keys[0], among)
        return paused

    cdef Py_ssize_t draw_picks(self, Pick* picks, Py_ssize_t wanted, Py_ssize_t first, int64_t now,
                               const uint64_t* user, Slots* slots, bint* paused) except -1:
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
            if user == NULL:
                pick.arm = request.draw(&pick.propensity)
            else:  # each slot has a race of its own, so that it is independent of the earlier ones
                pick.arm = draw_for_user(
                    request, user[0] ^ scramble(first + made), &pick.propensity
                )
            pick.decision.id = DecisionId(
                0, 0, now, segment.key, segment.arms.keys[pick.arm], segment.arms.revision
            )
            pick.decision.position = position_of(
                slots, first + made, min(wanted - made, request.eligible.size)
            )
            self.work.add_decision(&pick.decision)
            made += 1
            if made < wanted:
                request.drop(pick.arm)
                request.effort += CHOICE_EFFORT
            segment.count_open(pick.arm)
        return made

    # The sync keeps the segments up to date through the methods below.

    def set_arms(self, ArmIndex arms not None):
        """Open new segments with this catalogue, and list the names of those that are open."""
        cdef list names = []
        with cython.critical_section(self.guard):
            self.arms, arms = arms, self.arms
            names.extend(self.segments)
        return names

    def segment(self, str name not None):
        with cython.critical_section(self.guard):
            return self.segments.get(name)

    def put_segment(self, str name not None, Segment segment):
        """Serve from this segment. With None, the name's next request starts it afresh."""
        with cython.critical_section(self.guard):
            previous = self.segments.pop(name, None)
            if segment is not None:
                self.segments[name] = segment
        return previous

    def update_segment(self, Segment segment not None):
        """Take in the changes to a segment's statistics. Return False if it must be rebuilt."""
        cdef Py_ssize_t row = 0
        while segment.built_from is not None:
            with cython.critical_section(self.guard):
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
        with cython.critical_section(self.guard):
            for i in range(arm_keys.shape[0]):
                arm = segment.arms.position_of_key(arm_keys[i])
                if arm != NO_ARM:
                    segment.count_open(arm)


cdef inline int refuse_context(object context, object pairs) except -1:
    if context is not None or pairs is not None:
        raise TypeError(
            "context and pairs are for a contextual policy, such as ContextualSatThompson"
        )
    return 0


cdef class Requests(Worker):
    """Gives a Recommender its `decide`, which must not cost a Python frame."""

    @classmethod
    def __class_getitem__(cls, item):
        return GenericAlias(cls, item)

    def decide(self, segment="", *, among=None, exclude=None, user=None, context=None,
               pairs=None):
        """Choose one arm for a segment, and open a window for its reward.

        `among` limits the choice to those arms, and `exclude` rules arms out. Both ignore unknown
        arms. If no arm remains, it raises `NoEligibleArm`. With `user`, that user gets the same arm
        each time, as far as the arms' shares stay the same. A contextual policy needs the
        `context`; and, if it has pair features, `pairs` with a row for each arm of `among`.
        """
        cdef WorkerCore core = self.started()
        if type(core) is ModelCore:
            return (<ModelCore>core).serve(1, segment, among, exclude, user, context, pairs)[0]
        refuse_context(context, pairs)
        return (<RecommenderCore?>core).serve(1, segment, among, exclude, user)[0]
