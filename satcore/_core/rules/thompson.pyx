"""Rules that sample from a posterior."""

from satcore._core.models.family import BetaFamily, NormalFamily

cimport cython

from satcore._core.selection.choice cimport find_lead, pick_leader, pick_member
from satcore._core.models.divergence cimport signed_evidence
from satcore._core.selection.kernel cimport mean_of
from satcore._core.rules.screening cimport ScreeningKernel
from satcore._core.structures cimport NO_ARM, Arm, Lead, Tournament, sat_tournament_enter


cdef class ThompsonKernel(ScreeningKernel):
    """Thompson 1933."""

    def __init__(self, family, prior, double scale):
        self.bernoulli = family == "bernoulli"
        self.prior.first, self.prior.second = prior
        self.scale = scale

    cdef Arm choose(self) noexcept nogil:
        if self.query.chances != NULL:
            return NO_ARM
        return self.pick_largest_draw()

    def family(self):
        prior = self.prior.first, self.prior.second
        return BetaFamily(prior, True) if self.bernoulli else NormalFamily(prior, self.scale)


@cython.final
cdef class SatThompsonKernel(ThompsonKernel):
    """Follows the evidence n KL(m, S), negated below S, and samples once that runs out."""

    cdef Tournament evidence
    cdef double threshold, patience
    cdef bint tries_untried

    def __cinit__(self):
        self.keep_tournament(&self.evidence)

    def __init__(self, double threshold, family, double patience, prior, double scale,
                 bint tries_untried=True):
        ThompsonKernel.__init__(self, family, prior, scale)
        self.threshold = threshold
        self.patience = patience
        self.tries_untried = tries_untried

    cdef void update_index(self, Arm arm) noexcept nogil:
        if self.built:
            ScreeningKernel.update_index(self, arm)
        if self.tallies[arm].count < 1:
            return
        cdef double evidence = signed_evidence(
            self.tallies[arm].count, mean_of(self, arm), self.threshold, self.bernoulli, self.scale
        )
        sat_tournament_enter(&self.evidence, arm, evidence, 0)

    cdef Arm choose(self) noexcept nogil:
        cdef Lead best = find_lead(&self.evidence, &self.query, 0)
        cdef Arm arm
        if best.index < 0 and self.untried.size and self.tries_untried:
            arm = pick_member(&self.untried, &self.query)
            if arm != NO_ARM:
                return arm
            best = find_lead(&self.evidence, &self.query, 0)  # that scan overwrote the leaders
        if best.index >= -self.patience:
            return pick_leader(&self.evidence, &self.query, best)
        return ThompsonKernel.choose(self)
