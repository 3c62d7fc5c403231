"""Rules that judge each arm by its own margin over the threshold, without a clock."""

cimport cython
from libc.math cimport log, sqrt

from satcore._core.selection.choice cimport find_lead, pick_any, pick_member, pick_next, pick_top
from satcore._core.selection.indexed cimport IndexedKernel
from satcore._core.selection.kernel cimport mean_of, sole_satisfier
from satcore._core.structures cimport (
    NO_ARM,
    Arm,
    Lead,
    RankSet,
    Tournament,
    sat_rank_set_member,
    sat_rank_set_put,
    sat_tournament_enter,
)


@cython.final
cdef class RiskSensitiveSatKernel(IndexedKernel):
    """Tamatsukuri and Takahashi 2019."""

    cdef Tournament values
    cdef double threshold

    def __cinit__(self):
        self.keep_tournament(&self.values)

    def __init__(self, double threshold):
        self.threshold = threshold

    cdef void update_index(self, Arm arm) noexcept nogil:
        cdef double value = self.tallies[arm].count * (mean_of(self, arm) - self.threshold)
        sat_tournament_enter(&self.values, arm, value, 0)

    cdef Arm choose(self) noexcept nogil:
        cdef Arm arm = pick_member(&self.untried, &self.query)
        return arm if arm != NO_ARM else pick_top(&self.values, &self.query, 0)

    cdef Arm settled_on(self, double* threshold) noexcept nogil:
        if self.untried.size:
            return NO_ARM
        return sole_satisfier(
            self, find_lead(&self.values, &self.query, 0), self.threshold, threshold
        )


cdef class CandidateSatKernel(IndexedKernel):
    """Hüyük and Tekin 2021."""

    cdef RankSet candidates
    cdef double threshold, scale
    cdef Arm unswept  # the arms at the end of the catalogue that the sweep has yet to pass

    def __cinit__(self):
        self.keep_set(&self.candidates)

    def __init__(self, double threshold, double scale):
        self.threshold = threshold
        self.scale = scale

    def extras(self):
        return {"unswept": self.unswept}

    def restore_extras(self, extras):
        unswept = extras["unswept"]
        if not 0 <= unswept <= self.size or unswept % 1:
            raise ValueError(f"a sweep of {self.size} arms cannot have {unswept} left")
        self.unswept = int(unswept)

    cdef void append(self) noexcept nogil:
        self.unswept += self.unswept > 0
        IndexedKernel.append(self)

    cdef void remove(self, Arm arm) noexcept nogil:
        self.unswept -= arm >= self.size - self.unswept
        IndexedKernel.remove(self, arm)

    cdef void update_index(self, Arm arm) noexcept nogil:
        cdef double count = self.tallies[arm].count
        cdef double slack = self.scale * sqrt(4 * log(count) / count)
        sat_rank_set_put(&self.candidates, arm, mean_of(self, arm) - self.threshold > -slack)

    cdef Arm choose(self) noexcept nogil:
        cdef Arm arm = pick_member(&self.untried, &self.query)
        if arm == NO_ARM and self.unswept:
            arm = self.sweep_from(self.size - self.unswept)
        if arm == NO_ARM:
            arm = pick_member(&self.candidates, &self.query)
        return arm if arm != NO_ARM else self.sweep_from(0)

    cdef Arm settled_on(self, double* threshold) noexcept nogil:
        if self.untried.size or self.unswept or self.candidates.size != 1:
            return NO_ARM
        cdef Lead only = Lead(0, sat_rank_set_member(&self.candidates, 0), 1)
        return sole_satisfier(self, only, self.threshold, threshold)

    cdef Arm sweep_from(self, Arm start) noexcept nogil:
        cdef Arm arm = pick_next(&self.query, start)
        if self.query.chances == NULL:
            self.unswept = 0 if arm == NO_ARM else self.size - 1 - arm
        return arm


@cython.final
cdef class ServedCandidateSatKernel(CandidateSatKernel):
    """Draws a uniform arm where the plain rule sweeps, since workers share no place in a sweep."""

    cdef Arm sweep_from(self, Arm start) noexcept nogil:
        return pick_any(&self.query)
