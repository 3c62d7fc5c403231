"""Draws the arms of a contextual Recommender, and queues each decision's input."""

from satcore._core.serving.decision import decision_type

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from cpython.object cimport PyObject_GenericSetAttr
from libc.string cimport memcpy, memset

from satcore._core.contextual.candidates cimport open_candidates
from satcore._core.contextual.encoding cimport Encoder, entries_of, read_pairs_of
from satcore._core.contextual.model cimport INPUT_ROOM
from satcore._core.contextual.scores cimport Scores, arm_at, drop
from satcore._core.contextual.solving cimport WORK_BUDGET
from satcore._core.contextual.vectors cimport Product, vectors
from satcore._core.selection.eligibility cimport Eligibility, close_eligibility
from satcore._core.serving.arms cimport ServedSegment
from satcore._core.serving.core cimport CatalogueCore, Demand, Pick, name_pick, racer
from satcore._core.serving.model_segment cimport ModelSegment
from satcore._core.structures cimport Arm


cdef inline void copy_padded(double* to, Py_ssize_t size, const double* source,
                             Py_ssize_t given) noexcept:
    """Copy a context as one of that size, with the four zeros that follow it."""
    given = min(given, size)
    memcpy(to, source, 8 * given)
    memset(to + given, 0, 8 * (size + 4 - given))


cdef class ModelCore(CatalogueCore):
    def __cinit__(self, settings, signer, clock, queue_limit, stream, features,
                  Py_ssize_t pair_width):
        cdef Encoder encoder = <Encoder?>features._encoder
        if pair_width < 0 or encoder.width + pair_width + 4 > INPUT_ROOM:
            raise ValueError("the input is too wide")
        self.features, self.encoder, self.pair_width = features, encoder, pair_width
        self.newcomers = Newcomers()
        self.scores, self.decision_type = Scores(), decision_type(True, self.ignores_missing)

    def use_features(self, features, const double[:, ::1] conversion not None):
        """Encode by these features from now on, and multiply the queued inputs by a matrix."""
        cdef Encoder encoder = <Encoder?>features._encoder
        cdef Py_ssize_t rows, old = conversion.shape[0], new = conversion.shape[1]
        cdef bytearray inputs = bytearray()
        with cython.critical_section(self.guard):
            if old - self.pair_width != self.encoder.width or not (
                new - self.pair_width == encoder.width <= INPUT_ROOM - 4 - self.pair_width
            ):
                raise ValueError("the conversion does not fit the features")
            rows = len(self.work.inputs) // (8 * old)
            PyByteArray_Resize(inputs, 8 * rows * new)
            if rows:
                vectors.multiply(Product(
                    <double*>PyByteArray_AS_STRING(inputs), new, rows, new, old,
                    <const double*>PyByteArray_AS_STRING(self.work.inputs), old, 1,
                    &conversion[0, 0], new, False, False,
                ))
            self.work.inputs, self.work.input_bytes = inputs, 8 * new
            self.features, features = features, self.features
            self.encoder, encoder = encoder, self.encoder

    cdef object read_context(self, double* encoded, object context, object pairs, object among):
        """Give the pairs, a copy of the context for the decisions' rows, and the encoder."""
        cdef Encoder encoder
        with cython.critical_section(self.guard):
            encoder = self.encoder
        if context is None and encoder.names:
            raise TypeError("the policy is contextual, so a request needs its context")
        cdef list unknown = encoder.encode(context, encoded)
        pairs = read_pairs_of(pairs, self.pair_width, among)
        if pairs is not None and among is None:
            raise ValueError("pairs needs among, to name its rows: the catalogue can change")
        if unknown is not None:
            self.newcomers.note(unknown)
        return pairs, encoder.copy_of(context), encoder

    cdef Py_ssize_t draw_picks(self, ServedSegment served, Demand* demand, Pick* picks, list among,
                               list exclude, object context) except -1:
        cdef ModelSegment segment = <ModelSegment?>served
        cdef Scores scores = self.scores
        cdef Py_ssize_t made = 0, width = self.encoder.width, pair_width = self.pair_width
        cdef double input[INPUT_ROOM]
        cdef Eligibility eligible
        cdef Pick* pick
        cdef Arm place
        if segment.model.shape.pair != pair_width:
            raise ValueError("the model does not fit the features")
        # While a sync brings wider features, the request, the queue and the model may differ.
        cdef Py_ssize_t given = (<Encoder?>(<tuple?>context)[2]).width
        cdef Py_ssize_t known = segment.model.shape.context
        cdef double scored[INPUT_ROOM]
        copy_padded(input, width, demand.context, given)
        copy_padded(scored, known, demand.context, given)
        open_candidates(scores, &eligible, segment.model, segment.arms.catalogue, scored, among,
                        exclude, (<tuple>context)[0], False)
        demand.eligible = eligible.size
        try:
            while made < min(demand.wanted, eligible.size) and (
                made * 200 * scores.size <= WORK_BUDGET
            ):
                pick = &picks[made]
                if demand.user == NULL:
                    place = segment.draw(scores, self.stream.rng, &pick.propensity)
                else:
                    place = segment.draw_for_user(scores, racer(demand, made), &pick.propensity)
                pick.arm = arm_at(scores, place)
                if pair_width:
                    pick.pair_row = scores.pair_rows[place]
                    memcpy(input + width, scores.pairs + pick.pair_row * pair_width,
                           pair_width * sizeof(double))
                name_pick(pick, demand, segment, made)
                self.work.add_with_input(&pick.decision, input, width + pair_width)
                segment.count_open(pick.arm)
                drop(scores, place)
                made += 1
        finally:
            close_eligibility(&eligible)
        return made

    cdef int add_context(self, object decision, const Pick* pick, object context) except -1:
        cdef const double* pair
        pairs, values, encoder = <tuple>context
        shown = ()
        if self.pair_width:
            pair = entries_of(pairs) + pick.pair_row * self.pair_width
            shown = tuple([pair[i] for i in range(self.pair_width)])
        PyObject_GenericSetAttr(decision, "_names", (<Encoder>encoder).names)
        PyObject_GenericSetAttr(decision, "_context", values)
        return PyObject_GenericSetAttr(decision, "_pair", shown)
