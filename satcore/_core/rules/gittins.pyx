"""SatGittins: an arm whose mean reaches the threshold, or else the largest Gittins index.

The prior and the horizon are set anew whenever the total count has grown by a fixed share, and all
the indices with them. In between, only the index of the arm that was played changes.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.float cimport DBL_MIN
from libc.math cimport NAN, asin, ceil, isnan, round, sin, sqrt
from libc.stdint cimport int64_t

from satcore._core.models.family cimport Belief, Tally, beta_belief
from satcore._core.models.gittins cimport fit_prior, index_shortfall
from satcore._core.models.rounding cimport MOST_UNROUNDED, rounded
from satcore._core.rules.relative cimport RelativeKernel
from satcore._core.selection.choice cimport best_rival, find_lead, pick_leader, pick_member
from satcore._core.selection.indexed cimport IndexedKernel
from satcore._core.selection.kernel cimport (
    Kernel,
    Reach,
    mean_of,
    request_rebuild,
    sole_satisfier,
)
from satcore._core.structures cimport (
    NO_ARM,
    Arm,
    Lead,
    RankSet,
    Tournament,
    sat_tournament_enter,
    unlikely,
)

cdef double GROWTH = 1.4  # of the total count, from one fit to the next
# At the total count t, with k arms tried, an arm with a posterior of strength n gets the horizon
# 1 + HORIZON (t + 30) / (k + 1)^(3/4) / n^(1/2). So the rule needs no true horizon. The divisors
# make up for two things that the index assumes: that no other arm could be tried instead, and that
# one try reveals the mean.
cdef double HORIZON = 140
# A served fit of many arms has these steps: to each doubling of its counts and its prior's
# strength, and to each standard deviation of that prior. They are far finer than GROWTH.
cdef double STEPS = 8
cdef tuple SAVED = ("alpha", "beta", "fitted_at", "fitted_arms")


cdef enum:
    CACHED = 1024  # indices
    FEWEST_CACHING = 100  # arms


ctypedef struct CachedIndex:
    Tally tally
    double index


ctypedef struct Fit:
    Belief prior
    double total  # the total count at the time
    double arms   # how many had been tried


# An index is kept less the threshold, and so is negative.
ctypedef struct Indices:
    Tournament tree  # of the tried arms
    double threshold  # NaN for one that moves
    Fit fit
    double horizon  # the part that all arms share
    double untried  # the index of every untried arm
    CachedIndex* cache  # or NULL. In a large catalogue, most arms share a few tallies


cdef class GittinsKernel(IndexedKernel):
    cdef Indices indices

    def __cinit__(self):
        self.follows_rewards = True
        self.keep_tournament(&self.indices.tree)
        start_indices(&self.indices, 1)

    def __init__(self, double threshold):
        start_indices(&self.indices, threshold)

    def __dealloc__(self):
        PyMem_Free(self.indices.cache)

    def extras(self):
        return extras_of(&self.indices)

    def restore_extras(self, extras):
        restore(&self.indices, extras)

    cdef int reserve(self, Py_ssize_t size) except -1:
        if size >= FEWEST_CACHING and self.indices.cache == NULL:  # it also works without
            self.indices.cache = <CachedIndex*>PyMem_Malloc(CACHED * sizeof(CachedIndex))
            clear_cache(&self.indices)
        return IndexedKernel.reserve(self, size)

    cdef void update_index(self, Arm arm) noexcept nogil:
        cdef double margin = mean_of(self, arm) - self.indices.threshold
        sat_tournament_enter(
            &self.indices.tree, arm,
            self.tallies[arm].count * margin * margin if margin >= 0
            else cached_index(self, &self.indices, self.tallies[arm]),
            0,
        )

    cdef void after_rewards(self, Arm arm, Tally added) noexcept nogil:
        IndexedKernel.after_rewards(self, arm, added)
        fit_if_due(self, &self.indices)

    cdef Arm choose(self) noexcept nogil:
        return pick_by_index(self, &self.indices, &self.untried)

    cdef Arm settled_on(self, double* threshold) noexcept nogil:
        cdef Lead best = find_lead(&self.indices.tree, &self.query, 0)
        return sole_satisfier(self, best, self.indices.threshold, threshold)

    cdef bint keeps_lead(self, Arm arm, Reach reach) noexcept nogil:
        """An index is lowest with the lowest posterior mean, and the most rewards behind that."""
        cdef Belief prior = self.indices.fit.prior
        cdef double count = self.tallies[arm].count, lowest = max(reach.lowest, 0.0)
        cdef double mean = (prior.first + count * lowest) / (prior.first + prior.second + count)
        cdef double successes = count * lowest + reach.steps * min(mean, lowest)
        cdef double own = index_of(&self.indices, Tally(count + reach.steps, successes))
        return best_rival(&self.indices.tree, self.size, arm, 0, self.indices.untried) < own

    cdef double most_at_once(self, double largest) noexcept nogil:
        """The next fit must see the tallies as they are at its own step."""
        cdef double until_fit = ceil(GROWTH * self.indices.fit.total + 1 - self.total)
        return min(IndexedKernel.most_at_once(self, largest), until_fit)


@cython.final
cdef class ServedGittinsKernel(GittinsKernel):
    """Picks among the tried arms under their caps, but none clearly worse than a capped one.

    Its fit depends only on the latest sync's tallies, so that all workers have the same prior.
    """

    cdef double floor  # of the indices that are worth a try

    cdef void adopt_tallies(self, Arm catalogue_size) noexcept nogil:
        """Fit the prior to the arms in `query.among`. If the fit changes, ask for a rebuild."""
        cdef Arm arm, tried = 0
        cdef double size, mean, gap, threshold = self.indices.threshold
        cdef double total = self.total, arms
        cdef Belief belief
        cdef Belief prior = fit_prior(
            self.tallies, self.query.among, self.query.among_size, threshold
        )
        if self.size > MOST_UNROUNDED:
            prior = rounded_prior(prior)
        self.floor = -1
        for arm in range(self.size):
            tried += self.tallies[arm].count >= 1
            belief = beta_belief(prior, self.tallies[arm].count, self.tallies[arm].sum)
            size = belief.first + belief.second
            mean = belief.first / size
            gap = min(mean - threshold, 0.0)
            if gap > self.floor:
                self.floor = max(self.floor, gap - sqrt(mean * (1 - mean) / size))
        arms = tried
        if self.size > MOST_UNROUNDED:
            total, arms = rounded(total, STEPS), rounded(arms, STEPS)
        cdef Fit fit = self.indices.fit
        if (
            prior.first != fit.prior.first or prior.second != fit.prior.second
            or total != fit.total or arms != fit.arms
        ):
            take_fit(&self.indices, prior, total, arms)
            request_rebuild(self)

    cdef bint prefers_untried(self) noexcept nogil:
        """Tell whether an untried arm has a larger index than the eligible ones, and the floor."""
        cdef double untried = self.indices.untried
        return untried >= self.floor and (
            find_lead(&self.indices.tree, &self.query, 0).index < untried
        )

    cdef Arm choose(self) noexcept nogil:
        cdef Lead lead = find_lead(&self.indices.tree, &self.query, 0)
        if not lead.index >= self.floor:
            return NO_ARM
        return pick_leader(&self.indices.tree, &self.query, lead)


@cython.final
cdef class RelativeGittinsKernel(RelativeKernel):
    """Settles as SatThompson does. Until then it plays the largest index of the mean itself."""

    cdef Indices indices

    def __cinit__(self):
        self.follows_rewards = True
        self.keep_tournament(&self.indices.tree)
        start_indices(&self.indices, NAN)

    def extras(self):
        return {**RelativeKernel.extras(self), **extras_of(&self.indices)}

    def restore_extras(self, extras):
        RelativeKernel.restore_extras(self, extras)
        restore(&self.indices, extras)

    cdef void update_index(self, Arm arm) noexcept nogil:
        RelativeKernel.update_index(self, arm)
        if self.tallies[arm].count >= 1:
            sat_tournament_enter(
                &self.indices.tree, arm, cached_index(self, &self.indices, self.tallies[arm]), 0
            )

    cdef void after_rewards(self, Arm arm, Tally added) noexcept nogil:
        RelativeKernel.after_rewards(self, arm, added)
        fit_if_due(self, &self.indices)

    cdef Arm choose(self) noexcept nogil:
        cdef Arm arm = self.settled_arm()
        return pick_by_index(self, &self.indices, &self.untried) if arm == NO_ARM else arm


cdef Arm pick_by_index(Kernel kernel, Indices* indices, const RankSet* untried) noexcept nogil:
    cdef Lead best = find_lead(&indices.tree, &kernel.query, 0)
    cdef Arm arm
    if best.index < indices.untried and untried.size:
        arm = pick_member(untried, &kernel.query)
        if arm != NO_ARM:
            return arm
        best = find_lead(&indices.tree, &kernel.query, 0)  # that scan overwrote the leaders
    return pick_leader(&indices.tree, &kernel.query, best)


cdef double index_of(const Indices* indices, Tally tally) noexcept nogil:
    cdef Belief belief = beta_belief(indices.fit.prior, tally.count, tally.sum)
    cdef double horizon = 1 + indices.horizon / sqrt(belief.first + belief.second)
    cdef double ceiling = 1 if isnan(indices.threshold) else indices.threshold
    return -max(index_shortfall(belief, ceiling, horizon), DBL_MIN)


cdef inline double cached_index(Kernel kernel, Indices* indices, Tally tally) noexcept nogil:
    cdef CachedIndex* entry = NULL
    if indices.cache != NULL and tally.count < 2 * CACHED:
        entry = &indices.cache[(<int64_t>tally.count + 163 * <int64_t>tally.sum) % CACHED]
        if entry.tally.count == tally.count and entry.tally.sum == tally.sum:
            return entry.index
    cdef double index = index_of(indices, tally)
    kernel.query.effort += 8
    if entry != NULL:
        entry.tally, entry.index = tally, index
    return index


cdef void start_indices(Indices* indices, double threshold) noexcept nogil:
    indices.threshold = threshold
    take_fit(indices, fit_prior(NULL, NULL, 0, 0.5 if isnan(threshold) else threshold), 0, 0)


cdef void take_fit(Indices* indices, Belief prior, double total, double arms) noexcept nogil:
    cdef double root = sqrt(arms + 1)
    indices.fit.prior, indices.fit.total, indices.fit.arms = prior, total, arms
    indices.horizon = HORIZON * (total + 30) / (root * sqrt(root))
    indices.untried = index_of(indices, Tally(0, 0))
    clear_cache(indices)


cdef Belief rounded_prior(Belief prior) noexcept nogil:
    """Round the mean as the arcsine of its root, where the deviation is the same for any mean."""
    cdef double size = prior.first + prior.second, strength = rounded(size, STEPS)
    cdef double step = 1 / (2 * sqrt(strength) * STEPS)
    cdef double root = sin(round(asin(sqrt(prior.first / size)) / step) * step)
    return Belief(strength * root * root, strength * (1 - root * root))


cdef void clear_cache(Indices* indices) noexcept nogil:
    cdef int i
    for i in range(CACHED if indices.cache != NULL else 0):
        indices.cache[i].tally.count = -1


cdef inline void fit_if_due(Kernel kernel, Indices* indices) noexcept nogil:
    """The total falls if the rule forgets, or if an arm is removed."""
    if unlikely(not indices.fit.total <= kernel.total < GROWTH * indices.fit.total + 1):
        refit(kernel, indices)


cdef void refit(Kernel kernel, Indices* indices) noexcept nogil:
    cdef Arm* tried = kernel.query.listed
    cdef Arm i, size = 0
    cdef double centre = indices.threshold, successes = 0
    for i in range(kernel.size):
        tried[size] = i
        size += kernel.tallies[i].count >= 1
    if isnan(centre):
        for i in range(size):
            successes += kernel.tallies[tried[i]].sum
        centre = (successes + 1) / (kernel.total + 2)
    take_fit(indices, fit_prior(kernel.tallies, tried, size, centre), kernel.total, size)
    kernel.query.effort += kernel.size
    if size > kernel.capacity // 16:
        request_rebuild(kernel)
    for i in range(0 if kernel.needs_rebuild else size):
        kernel.update_index(tried[i])


cdef dict extras_of(const Indices* indices):
    cdef Fit fit = indices.fit
    return dict(zip(SAVED, [fit.prior.first, fit.prior.second, fit.total, fit.arms]))


cdef int restore(Indices* indices, dict extras) except -1:
    if "fitted_at" in extras:
        alpha, beta, total, arms = [extras[name] for name in SAVED]
        if not (0.5 <= min(alpha, beta) <= max(alpha, beta) <= 1e6 and min(arms, total) >= 0):
            raise ValueError("its learned prior is out of range")
        take_fit(indices, Belief(alpha, beta), total, arms)
    return 0
