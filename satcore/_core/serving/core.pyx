"""Answers a Recommender's requests from memory, and queues what a sync must carry.

This is the course of every request. plain_core.pyx and model_core.pyx draw the arms.
"""

from types import GenericAlias

from satcore._core.serving.decision import no_eligible_arm

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Malloc

from satcore._core.contextual.model cimport INPUT_ROOM
from satcore._core.serving.worker cimport Worker, segment_name
from satcore._core.stream cimport follow_forks
from satcore._core.structures cimport NO_ARM
from satcore._core.values cimport arm_key, read_keys


cdef class CatalogueCore(WorkerCore):
    """The segments that share a catalogue. `start_segments` must be called before any request."""

    cdef object read_context(self, double* encoded, object context, object pairs, object among):
        if context is not None or pairs is not None:
            raise TypeError(
                "context and pairs are for a contextual policy, such as ContextualSatThompson"
            )

    cdef Py_ssize_t draw_picks(self, ServedSegment segment, Demand* demand, Pick* picks, list among,
                               list exclude, object context) except -1:
        raise NotImplementedError

    cdef int add_context(self, object decision, const Pick* pick, object context) except -1:
        return 0

    def slate(self, Py_ssize_t size, segment, among, exclude, user, context, pairs):
        return self.serve(size, segment, among, exclude, user, context, pairs)

    cdef list serve(self, Py_ssize_t size, object segment, object among, object exclude,
                    object user, object context, object pairs):
        cdef double encoded[INPUT_ROOM]
        cdef Demand demand
        self.require_ready()
        cdef str name = segment if type(segment) is str else segment_name(segment)
        cdef list among_keys = None if among is None else read_keys(among, "among")
        cdef list excluded = None if exclude is None else read_keys(exclude, "exclude")
        excluded = self.with_hidden(excluded)
        if isinstance(user, str) and not user:  # or all anonymous visitors would share one arm
            user = None
        cdef uint64_t user_key = 0 if user is None else self.signer.user_key(name, user)
        context = self.read_context(encoded, context, pairs, among)
        cdef int64_t reading = self.read_clock()
        cdef list decisions = [], taken = excluded
        follow_forks(self.stream)
        demand.now, demand.context = reading + self.offset, encoded
        demand.user = NULL if user is None else &user_key
        demand.slots = self.plan_slots(size, demand.user)
        while self.extend(decisions, size, &demand, name, among_keys, taken, context, reading):
            self.open_segment(name)
            if decisions:
                taken = (excluded or []) + [arm_key(each.arm) for each in decisions]
            PyErr_CheckSignals()
        return self.by_position(decisions, demand.slots)

    cdef int64_t decide_at(self, str name, int64_t now, object context, Pick* pick) except -1:
        """Make and queue a decision without a ticket, for a rehearsal, and give its effort."""
        cdef double encoded[INPUT_ROOM]
        cdef Demand demand = Demand(now + self.offset, NULL, Slots(-1, 0), &encoded[0], 0, 1, 0, 0)
        context = self.read_context(encoded, context, None, None)
        if name not in self.segments:
            self.open_segment(name)
        with cython.critical_section(self.guard):
            self.draw_picks(self.enter(name), &demand, pick, None, None, context)
        return demand.effort

    cdef int open_segment(self, str name) except -1:
        """Start an unknown segment, unless a sync brings another catalogue meanwhile."""
        with cython.critical_section(self.guard):
            if name in self.segments:
                return 0
            new_segment = self.new_segment
        segment = new_segment(name)
        with cython.critical_section(self.guard):
            if new_segment is self.new_segment:
                self.segments.setdefault(name, segment)
        return 0

    cdef ServedSegment enter(self, str name):
        """Give the segment of that name, or None, and see that the queue has the name."""
        cdef ServedSegment segment = self.segments.get(name)
        if segment is not None and segment.named_in is not self.work.names:
            self.work.names[segment.key] = name
            segment.named_in = self.work.names
        return segment

    cdef int extend(self, list decisions, Py_ssize_t size, Demand* demand, str name, list among,
                    list exclude, object context, int64_t reading) except -1:
        """Add to a slate. Return whether it paused, for Ctrl-C or for an unknown segment."""
        cdef ServedSegment segment
        cdef Pick only
        cdef Pick* picks = &only
        cdef Py_ssize_t i, made = 0
        demand.first = len(decisions)
        try:
            with cython.critical_section(self.guard):
                segment = self.enter(name)
                if segment is None:
                    return True
                demand.wanted = min(size - demand.first, segment.arms.size)
                if demand.wanted > 1:
                    picks = <Pick*>PyMem_Malloc(demand.wanted * sizeof(Pick))
                    if picks == NULL:
                        raise MemoryError(f"no memory for a slate of {demand.wanted:,}")
                made = self.draw_picks(segment, demand, picks, among, exclude, context)
            # No object is made above: that could start the collector, and so a finaliser.
            for i in range(made):
                decision = self.describe(
                    &picks[i].decision, segment.arms.catalogue.labels[picks[i].arm],
                    picks[i].propensity, name, reading, picks[i].restricted,
                )
                self.add_context(decision, &picks[i], context)
                decisions.append(decision)
        finally:
            if picks != &only:
                PyMem_Free(picks)
        if not demand.eligible and not decisions:
            raise no_eligible_arm(segment.arms.catalogue.keys[0], among)
        return made < min(demand.wanted, demand.eligible)

    def start_segments(self, new_segment):
        """Start unknown segments with this function from now on."""
        with cython.critical_section(self.guard):
            self.new_segment, new_segment = new_segment, self.new_segment

    def count_open(self, ServedSegment segment not None, const uint64_t[:] arm_keys not None):
        """Count queued decisions against their arms' caps."""
        cdef Py_ssize_t i
        cdef Arm arm
        with cython.critical_section(self.guard):
            for i in range(arm_keys.shape[0]):
                arm = segment.arms.position_of_key(arm_keys[i])
                if arm != NO_ARM:
                    segment.count_open(arm)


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
        each time, as far as the arms' shares stay the same. An empty `user` counts as none. A
        contextual policy needs the `context`; and, if it has pair features, `pairs` with a row for
        each arm of `among`.
        """
        cdef CatalogueCore core = <CatalogueCore?>self.started()
        return core.serve(1, segment, among, exclude, user, context, pairs)[0]
