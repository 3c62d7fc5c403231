"""Rules that sample from a posterior."""

cimport cython

from satcore._core.models.revenue cimport Pool
from satcore._core.models.reward_model cimport signed_evidence
from satcore._core.selection.choice cimport find_lead, pick_leader, pick_member
from satcore._core.selection.kernel cimport sole_satisfier
from satcore._core.structures cimport NO_ARM, Arm, Lead, Tournament, sat_tournament_enter

cdef tuple POOL_NAMES = ("pooled_sales", "mean_sale", "spread", "dispersion", "unpooled_sales")


cdef class ThompsonKernel(ScreeningKernel):
    """Thompson 1933."""

    def extras(self):
        cdef Pool pool = self.model.pool
        extras = ScreeningKernel.extras(self)
        if self.model.has_amounts:
            figures = pool.sales, pool.size, pool.spread, pool.dispersion
            extras.update(zip(POOL_NAMES, [*figures, self.unpooled_sales]))
        return extras

    def restore_extras(self, extras):
        ScreeningKernel.restore_extras(self, extras)
        if self.model.has_amounts and "mean_sale" in extras:
            sales, size, spread, dispersion, unpooled = [extras[name] for name in POOL_NAMES]
            if min(size, spread, dispersion) < 1e-200 or min(sales, unpooled) < 0:
                raise ValueError("its pooled sales are out of range")
            self.model.pool, self.unpooled_sales = Pool(sales, size, spread, dispersion), unpooled

    cdef Arm choose(self) noexcept nogil:
        if self.query.chances != NULL:
            return NO_ARM
        return self.pick_largest_draw()


@cython.final
cdef class SatThompsonKernel(ThompsonKernel):
    """Follows the evidence n KL(m, S), negated below S, and samples once that runs out."""

    cdef Tournament evidence
    cdef double threshold, patience
    cdef bint tries_untried

    def __cinit__(self):
        self.keep_tournament(&self.evidence)

    def __init__(self, double threshold, double patience, bint tries_untried=True):
        self.threshold = threshold
        self.patience = patience
        self.tries_untried = tries_untried

    cdef void update_index(self, Arm arm) noexcept nogil:
        if self.built:
            ScreeningKernel.update_index(self, arm)
        if self.tallies[arm].count < 1:
            return
        cdef double evidence = signed_evidence(&self.model, self.tallies[arm], self.threshold)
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

    cdef Arm settled_on(self, double* threshold) noexcept nogil:
        cdef Lead best = find_lead(&self.evidence, &self.query, 0)
        return sole_satisfier(self, best, self.threshold, threshold) if best.index >= 0 else NO_ARM
