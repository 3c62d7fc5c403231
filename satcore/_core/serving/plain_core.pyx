"""Draws the arms of a Recommender without context."""

import numpy as np

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int64_t, uint32_t

from satcore._core.selection.choice cimport CHOICE_EFFORT, EFFORT_BUDGET
from satcore._core.serving.arms cimport ArmIndex, ServedSegment
from satcore._core.serving.core cimport CatalogueCore, Demand, Pick, name_pick, racer
from satcore._core.serving.request cimport Request
from satcore._core.serving.segment cimport NEEDS_REBUILD, Segment
from satcore._core.serving.shares cimport draw_for_user
from satcore._core.serving.stats cimport StoredStats
from satcore._core.structures cimport NO_ARM, Arm


@cython.final
cdef class PlainCore(CatalogueCore):
    cdef Request request

    def __cinit__(self):
        self.request = Request()

    cdef Py_ssize_t draw_picks(self, ServedSegment served, Demand* demand, Pick* picks, list among,
                               list exclude, object context) except -1:
        cdef Request request = self.request
        cdef Segment segment = <Segment?>served
        cdef Py_ssize_t made = 0
        cdef Pick* pick
        cdef Py_ssize_t breaking = 0 if segment.breaking is None else segment.breaking.shape[0]
        request.open(segment, among, exclude, demand.wanted + breaking, demand.user != NULL)
        # Resuming costs in proportion to the arms taken: spread that over more work.
        cdef int64_t budget = EFFORT_BUDGET + CHOICE_EFFORT * request.eligible.excluded_size
        demand.eligible = request.eligible.size
        if breaking:  # A slate that needs those arms too goes on with them in another call.
            request.drop_breaking()
            budget += request.effort
        try:
            while made < demand.wanted and request.eligible.size and request.effort <= budget:
                pick = &picks[made]
                if demand.user == NULL:
                    pick.arm = request.draw(&pick.propensity)
                else:
                    pick.arm = draw_for_user(request, racer(demand, made), &pick.propensity)
                name_pick(pick, demand, segment, made)
                self.work.add_decision(&pick.decision)
                made += 1
                if made < demand.wanted:
                    request.drop(pick.arm)
                    request.effort += CHOICE_EFFORT
                segment.count_open(pick.arm)
        finally:
            demand.effort = request.effort
            request.close()
            request.segment = None
        return made

    def set_breaking(self, Segment segment not None, const uint32_t[::1] ids not None):
        """Say which arms of a segment break a limit, by their ids and with the worst first."""
        positions = [segment.arms.position_of_id(id) for id in ids]
        cdef const Arm[::1] arms = np.array([arm for arm in positions if arm != NO_ARM], np.int32)
        with cython.critical_section(self.guard):
            segment.breaking, arms = arms, segment.breaking

    def update_segment(self, StoredStats stats not None, ArmIndex arms not None, double now,
                       double longest, give_way):
        """Take in the changes to a named segment's statistics. Return False if it must be rebuilt.

        It must also be rebuilt for other arms, for another threshold, or at the age `longest`.
        It calls `give_way` between two steps, so that waiting requests have a turn.
        """
        cdef Segment segment = self.segment(stats.name)
        cdef Py_ssize_t row = 0
        if (
            segment is None or segment.built_from is not stats or segment.arms is not arms
            or segment.stored_threshold != stats.threshold
            or fabs(now - segment.built_at) >= longest
        ):
            return False
        while True:
            with cython.critical_section(self.guard):
                row = segment.update(row)
            if row == 0 or row == NEEDS_REBUILD:
                return row == 0
            give_way()
