"""Answers a contextual Recommender's requests from memory, and queues each decision's input."""

from satcore._core.serving.decision import ContextualDecision, no_eligible_arm

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject_GenericSetAttr
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from satcore._core.contextual.candidates cimport open_candidates
from satcore._core.contextual.encoding cimport entries_of, read_pairs_of
from satcore._core.contextual.learning cimport WORK_BUDGET
from satcore._core.contextual.model cimport INPUT_ROOM
from satcore._core.contextual.scores cimport arm_at, drop
from satcore._core.selection.eligibility cimport Eligibility, close_eligibility
from satcore._core.serving.model_segment cimport ModelSegment
from satcore._core.serving.queue cimport QueuedDecision
from satcore._core.serving.shares cimport scramble
from satcore._core.serving.slots cimport Slots, position_of
from satcore._core.serving.tickets cimport DecisionId
from satcore._core.serving.worker cimport segment_name
from satcore._core.stream cimport follow_forks
from satcore._core.structures cimport NO_ARM, Arm
from satcore._core.values cimport arm_key, read_keys


ctypedef struct Pick:
    QueuedDecision decision
    Arm arm, pair_row
    double propensity
    bint restricted


# What stays the same for all of one request's picks.
ctypedef struct Demand:
    Py_ssize_t size
    int64_t reading  # of the clock
    const uint64_t* user
    Slots slots
    double* context


@cython.final
cdef class ModelCore(WorkerCore):
    """The segments that a worker serves. `start_segments` must be called before any request."""

    def __cinit__(self, settings, signer, clock, queue_limit, stream, Encoder encoder not None,
                  Py_ssize_t pair_width):
        if pair_width < 0 or encoder.width + pair_width + 4 > INPUT_ROOM:
            raise ValueError("the input is too wide")
        self.encoder, self.pair_width, self.segments = encoder, pair_width, {}
        self.scores, self.decision_type = Scores(), ContextualDecision

    def slate(self, Py_ssize_t size, segment, among, exclude, user, context, pairs):
        return self.serve(size, segment, among, exclude, user, context, pairs)

    cdef list serve(self, Py_ssize_t size, object segment, object among, object exclude,
                    object user, object context, object pairs):
        cdef double entries[INPUT_ROOM]
        self.require_ready()
        cdef str name = segment if type(segment) is str else segment_name(segment)
        cdef list among_keys = None if among is None else read_keys(among, "among")
        cdef list excluded = None if exclude is None else read_keys(exclude, "exclude")
        excluded = self.with_hidden(excluded)
        cdef uint64_t user_key = 0 if user is None else self.signer.user_key(name, user)
        if context is None and self.encoder.names:
            raise TypeError("the policy is contextual, so a request needs its context")
        self.encoder.encode(context, entries)
        pairs = read_pairs_of(pairs, self.pair_width, among)
        if pairs is not None and among is None:
            raise ValueError("pairs needs among, to name its rows: the catalogue can change")
        values = dict(context) if hasattr(context, "keys") else self.encoder.in_order(context)
        cdef Demand demand
        cdef list decisions = [], taken = excluded
        follow_forks(self.stream)
        demand.size, demand.context = size, entries
        demand.user = NULL if user is None else &user_key
        demand.slots = self.plan_slots(size, demand.user)
        demand.reading = self.read_clock()
        while extend(self, decisions, &demand, name, among_keys, taken, pairs, values):
            open_segment(self, name)
            if decisions:
                taken = (excluded or []) + [arm_key(each.arm) for each in decisions]
            PyErr_CheckSignals()
        return self.by_position(decisions, demand.slots)

    # The sync keeps the segments up to date through the methods below.

    def start_segments(self, new_segment):
        """Start unknown segments with this function, and list the names of those that are open."""
        cdef list names = []
        with cython.critical_section(self.guard):
            self.new_segment, new_segment = new_segment, self.new_segment
            names.extend(self.segments)
        return names

    def segment(self, str name not None):
        """The segment that a request of that name would draw from."""
        with cython.critical_section(self.guard):
            found, new_segment = self.segments.get(name), self.new_segment
        return new_segment(name) if found is None else found

    def put_segment(self, str name not None, ModelSegment segment):
        """Serve from this segment. With None, the name's next request starts it afresh."""
        with cython.critical_section(self.guard):
            previous = self.segments.pop(name, None)
            if segment is not None:
                self.segments[name] = segment
        return previous

    def count_open(self, ModelSegment segment not None, const uint64_t[:] arm_keys not None):
        """Count queued decisions against their arms' caps."""
        cdef Py_ssize_t i
        cdef Arm arm
        with cython.critical_section(self.guard):
            for i in range(arm_keys.shape[0]):
                arm = segment.arms.position_of_key(arm_keys[i])
                if arm != NO_ARM:
                    segment.cap_left[arm] -= 1


cdef int open_segment(ModelCore core, str name) except -1:
    with cython.critical_section(core.guard):
        if name in core.segments:
            return 0
        new_segment = core.new_segment
    segment = <ModelSegment?>new_segment(name)
    with cython.critical_section(core.guard):
        if new_segment is core.new_segment:
            core.segments.setdefault(name, segment)
    return 0


cdef int extend(ModelCore core, list decisions, Demand* demand, str name, list among, list exclude,
                object pairs, object values) except -1:
    """Add to a slate. Return whether it paused, for Ctrl-C or for an unknown segment."""
    cdef ModelSegment segment
    cdef Eligibility eligible
    cdef bytearray memory = bytearray()
    cdef Py_ssize_t i, j, made, wanted, first = len(decisions)
    cdef Pick* picks
    cdef const double* pair
    with cython.critical_section(core.guard):
        segment = core.segments.get(name)
        if segment is None:
            return True
        if segment.model.shape.context != core.encoder.width or (
            segment.model.shape.pair != core.pair_width
        ):
            raise ValueError("the model does not fit the features")
        if segment.named_in is not core.work.names:
            core.work.names[segment.key] = name
            segment.named_in = core.work.names
        open_candidates(core.scores, &eligible, segment.model, segment.arms.catalogue,
                        demand.context, among, exclude, pairs, False)
        try:
            wanted = min(demand.size - first, eligible.size)
            PyByteArray_Resize(memory, wanted * sizeof(Pick))
            picks = <Pick*>PyByteArray_AS_STRING(memory)
            made = draw_picks(core, segment, demand, picks, first, wanted)
        finally:
            close_eligibility(&eligible)
    if not eligible.size and not decisions:
        raise no_eligible_arm(segment.arms.catalogue.keys[0], among)
    for i in range(made):
        decision = core.describe(
            &picks[i].decision, segment.arms.catalogue.labels[picks[i].arm], picks[i].propensity,
            name, demand.reading, picks[i].restricted,
        )
        shown = ()
        if core.pair_width:
            pair = entries_of(pairs) + picks[i].pair_row * core.pair_width
            shown = tuple([pair[j] for j in range(core.pair_width)])
        PyObject_GenericSetAttr(decision, "_names", core.encoder.names)
        PyObject_GenericSetAttr(decision, "_context", values)
        PyObject_GenericSetAttr(decision, "_pair", shown)
        decisions.append(decision)
    return made < wanted


cdef Py_ssize_t draw_picks(ModelCore core, ModelSegment segment, Demand* demand, Pick* picks,
                           Py_ssize_t first, Py_ssize_t wanted) except -1:
    """Draw and queue decisions from the open scores, and return their number."""
    cdef Scores scores = core.scores
    cdef Py_ssize_t made, width = core.encoder.width
    cdef double input[INPUT_ROOM]
    cdef Pick* pick
    cdef Arm place
    memcpy(input, demand.context, width * sizeof(double))
    for made in range(wanted):
        if made * 200 * scores.size > WORK_BUDGET:
            return made
        pick = &picks[made]
        pick.restricted = scores.remaining < segment.arms.size
        if demand.user == NULL:
            place = segment.draw(scores, core.stream.rng, &pick.propensity)
        else:  # each pick has a race of its own, so that it is independent of the earlier ones
            place = segment.draw_for_user(
                scores, demand.user[0] ^ scramble(first + made), &pick.propensity
            )
        pick.arm = arm_at(scores, place)
        if core.pair_width:
            pick.pair_row = scores.pair_rows[place]
            memcpy(input + width, scores.pairs + pick.pair_row * core.pair_width,
                   core.pair_width * sizeof(double))
        pick.decision.id = DecisionId(
            0, 0, demand.reading + core.offset, segment.key, segment.arms.keys[pick.arm],
            segment.arms.revision,
        )
        pick.decision.position = position_of(&demand.slots, first + made, wanted - made)
        core.work.add_with_input(&pick.decision, input, width + core.pair_width)
        segment.cap_left[pick.arm] -= 1
        drop(scores, place)
    return wanted
