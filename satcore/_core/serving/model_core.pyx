"""Draws the arms of a contextual Recommender, and queues each decision's input."""

from satcore._core.serving.decision import decision_type

from cpython.object cimport PyObject_GenericSetAttr
from libc.string cimport memcpy

from satcore._core.contextual.candidates cimport open_candidates
from satcore._core.contextual.encoding cimport Encoder, entries_of, read_pairs_of
from satcore._core.contextual.model cimport INPUT_ROOM
from satcore._core.contextual.scores cimport Scores, arm_at, drop
from satcore._core.contextual.solving cimport WORK_BUDGET
from satcore._core.selection.eligibility cimport Eligibility, close_eligibility
from satcore._core.serving.arms cimport ServedSegment
from satcore._core.serving.core cimport CatalogueCore, Demand, Pick, name_pick, racer
from satcore._core.serving.model_segment cimport ModelSegment
from satcore._core.structures cimport Arm


cdef class ModelCore(CatalogueCore):
    def __cinit__(self, settings, signer, clock, queue_limit, stream, Encoder encoder not None,
                  Py_ssize_t pair_width):
        if pair_width < 0 or encoder.width + pair_width + 4 > INPUT_ROOM:
            raise ValueError("the input is too wide")
        self.encoder, self.pair_width = encoder, pair_width
        self.scores, self.decision_type = Scores(), decision_type(True, self.ignores_missing)

    cdef object read_context(self, double* encoded, object context, object pairs, object among):
        """Give the pairs, and a copy of the context for the decisions' rows."""
        if context is None and self.encoder.names:
            raise TypeError("the policy is contextual, so a request needs its context")
        self.encoder.encode(context, encoded)
        pairs = read_pairs_of(pairs, self.pair_width, among)
        if pairs is not None and among is None:
            raise ValueError("pairs needs among, to name its rows: the catalogue can change")
        return pairs, dict(context) if hasattr(context, "keys") else self.encoder.in_order(context)

    cdef Py_ssize_t draw_picks(self, ServedSegment served, Demand* demand, Pick* picks, list among,
                               list exclude, object context) except -1:
        cdef ModelSegment segment = <ModelSegment?>served
        cdef Scores scores = self.scores
        cdef Py_ssize_t made = 0, width = self.encoder.width, pair_width = self.pair_width
        cdef double input[INPUT_ROOM]
        cdef Eligibility eligible
        cdef Pick* pick
        cdef Arm place
        if segment.model.shape.context != width or segment.model.shape.pair != pair_width:
            raise ValueError("the model does not fit the features")
        open_candidates(scores, &eligible, segment.model, segment.arms.catalogue, demand.context,
                        among, exclude, (<tuple?>context)[0], False)
        demand.eligible = eligible.size
        memcpy(input, demand.context, width * sizeof(double))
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
        pairs, values = <tuple>context
        shown = ()
        if self.pair_width:
            pair = entries_of(pairs) + pick.pair_row * self.pair_width
            shown = tuple([pair[i] for i in range(self.pair_width)])
        PyObject_GenericSetAttr(decision, "_names", self.encoder.names)
        PyObject_GenericSetAttr(decision, "_context", values)
        return PyObject_GenericSetAttr(decision, "_pair", shown)
