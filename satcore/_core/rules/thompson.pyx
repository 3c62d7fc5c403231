"""Rules that sample from a posterior."""

from satcore._core.models.family import BetaFamily, NormalFamily
from satcore._core.models.revenue import untried_shapes

cimport cython

from satcore._core.models.revenue cimport Pool, as_beta_tally
from satcore._core.rules.screening cimport belief_of
from satcore._core.selection.choice cimport find_lead, pick_leader, pick_member
from satcore._core.selection.kernel cimport Tally, sole_satisfier
from satcore._core.structures cimport NO_ARM, Lead, Tournament, sat_tournament_enter

cdef tuple POOL_NAMES = ("pooled_sales", "mean_sale", "spread", "dispersion", "unpooled_sales")


def family_of(str name, prior, double scale, bint precise):
    """The family that computes the posteriors' distribution functions."""
    if name == "gaussian":
        return NormalFamily(prior, scale)
    return BetaFamily(untried_shapes(prior) if name == "revenue" else prior, precise)


cdef class ThompsonKernel(ScreeningKernel):
    """Thompson 1933."""

    def __init__(self, family, prior, double scale):
        if self.capacity:
            raise ValueError("a kernel's family is fixed once it has started")
        self.bernoulli, self.revenue = family == "bernoulli", family == "revenue"
        self.gaussian = not (self.bernoulli or self.revenue)
        self.prior.first, self.prior.second = prior
        self.scale = scale

    def extras(self):
        extras = ScreeningKernel.extras(self)
        if self.revenue:
            figures = self.pool.sales, self.pool.size, self.pool.spread, self.pool.dispersion
            extras.update(zip(POOL_NAMES, [*figures, self.unpooled_sales]))
        return extras

    def restore_extras(self, extras):
        ScreeningKernel.restore_extras(self, extras)
        if self.revenue and "mean_sale" in extras:
            sales, size, spread, dispersion, unpooled = [extras[name] for name in POOL_NAMES]
            if min(size, spread, dispersion) < 1e-200 or min(sales, unpooled) < 0:
                raise ValueError("its pooled sales are out of range")
            self.pool, self.unpooled_sales = Pool(sales, size, spread, dispersion), unpooled

    cdef Arm choose(self) noexcept nogil:
        if self.query.chances != NULL:
            return NO_ARM
        return self.pick_largest_draw()

    def family(self):
        name = "gaussian" if self.gaussian else "revenue" if self.revenue else "bernoulli"
        return family_of(name, (self.prior.first, self.prior.second), self.scale, True)

    cdef void to_family_tallies(self, Tally* tallies) noexcept nogil:
        cdef Arm arm
        ScreeningKernel.to_family_tallies(self, tallies)
        for arm in range(self.size if self.revenue else 0):
            tallies[arm] = as_beta_tally(self.prior, belief_of(self, arm))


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
        cdef double evidence = evidence_of(self, arm, self.threshold, self.scale)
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
