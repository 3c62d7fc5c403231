"""Rules that sample from a posterior."""

import numpy as np

from satcore._core.models.contest import BetaContest, NormalContest, QuickBetaContest

cimport cython
from libc.float cimport DBL_MAX, DBL_MIN

from satcore._core.selection.choice cimport find_lead, pick_leader, pick_member
from satcore._core.models.divergence cimport sat_bernoulli_kl, sat_gaussian_kl
from satcore._core.selection.kernel cimport Tally, mean_of
from satcore._core.rules.screening cimport Belief, ScreeningKernel
from satcore._core.structures cimport NO_ARM, Arm, Lead, Tournament, sat_tournament_enter


cdef class ThompsonKernel(ScreeningKernel):
    """Thompson 1933."""

    def __init__(self, family, prior, double scale):
        self.bernoulli = family == "bernoulli"
        self.prior.first, self.prior.second = prior
        self.scale = scale

    cdef Arm choose(self) noexcept nogil:
        if self.live or self.query.chances != NULL:
            return NO_ARM
        return self.pick_largest_draw()

    def contest(self, const double[:, ::1] tallies not None, copies, bint quick):
        cdef Belief belief
        cdef Py_ssize_t i
        posteriors = np.empty((tallies.shape[0], 3))
        cdef double[:, ::1] rows = posteriors
        for i in range(tallies.shape[0]):
            belief = self.posterior(Tally(tallies[i, 0], tallies[i, 1]))
            rows[i, 0], rows[i, 1] = belief.first, belief.second
        posteriors[:, 2] = copies
        if self.bernoulli:
            family = QuickBetaContest if quick else BetaContest
        else:
            family = NormalContest
            posteriors[:, 0] -= posteriors[:, 0].max()  # keeps a narrow width from rounding away
        return family(posteriors, 2e-2 if quick else 1e-4)


@cython.final
cdef class SatThompsonKernel(ThompsonKernel):
    """Follows the evidence n KL(m, S), negated below S, and samples once that runs out."""

    cdef Tournament evidence
    cdef double threshold, patience

    def __cinit__(self):
        self.keep_tournament(&self.evidence)

    def __init__(self, double threshold, family, double patience, prior, double scale):
        ThompsonKernel.__init__(self, family, prior, scale)
        self.threshold = threshold
        self.patience = patience

    cdef void update_index(self, Arm arm) noexcept nogil:
        if self.built:
            ScreeningKernel.update_index(self, arm)
        if self.tallies[arm].count < 1:
            return
        cdef double mean = mean_of(self, arm)
        cdef double evidence = self.tallies[arm].count * (
            sat_bernoulli_kl(mean, self.threshold) if self.bernoulli
            else sat_gaussian_kl(mean, self.threshold, self.scale)
        )
        evidence = min(evidence, DBL_MAX)
        if mean < self.threshold:
            # Negative even if the divergence rounds to 0, so the sign tells the cases apart.
            evidence = -max(evidence, DBL_MIN)
        sat_tournament_enter(&self.evidence, arm, evidence, 0)

    cdef Arm choose(self) noexcept nogil:
        cdef Lead best = find_lead(&self.evidence, &self.query, 0)
        cdef Arm arm
        if best.index < 0 and self.live:
            return NO_ARM
        if best.index < 0 and self.untried.size:
            arm = pick_member(&self.untried, &self.query)
            if arm != NO_ARM:
                return arm
            best = find_lead(&self.evidence, &self.query, 0)  # that scan overwrote the leaders
        if best.index >= -self.patience:
            return pick_leader(&self.evidence, &self.query, best)
        return ThompsonKernel.choose(self)
