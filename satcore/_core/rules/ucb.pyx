"""Rules built on upper confidence bounds.

A bound U = m + c(t) / sqrt(n) is a line in the width c(t), so a kinetic tournament finds the
largest. The margin z = sqrt(n) (m - S) is at least -c(t) exactly when U is at least S.
"""

cimport cython
from libc.math cimport INFINITY, M_E, M_PI, log, sqrt
from libc.stdint cimport int64_t

from satcore._core.selection.choice cimport (
    best_rival,
    find_lead,
    pick_leader,
    pick_member,
    pick_top,
)
from satcore._core.selection.indexed cimport IndexedKernel
from satcore._core.selection.kernel cimport (
    Choose,
    Reach,
    Tally,
    UpdateIndex,
    mean_of,
    play_until,
    sole_satisfier,
)
from satcore._core.simulation.run cimport Run, count_pulls
from satcore._core.stream cimport bitgen_t, draw_uniform
from satcore._core.structures cimport (
    NO_ARM,
    Arm,
    Lead,
    RankSet,
    Tournament,
    likely,
    sat_rank_set_put,
    sat_tournament_enter,
    sat_tournament_lead,
    sat_tournament_steady_lead,
    sat_tournament_withdraw,
)


cdef extern from "satcore/normal.h" nogil:
    double sat_normal_upper_quantile(double tail)


cdef enum Schedule:
    CLASSIC     # c(t) = scale sqrt(2 ln t)
    ASYMPTOTIC  # c(t) = scale sqrt(2 ln(1 + t (ln t)^2))
    CREDIBLE    # c(t) = scale Phi^-1(1 - 1 / (sqrt(2 pi e) t))


cdef enum Exploit:
    FRACTION
    UCB
    MEAN


cdef class BoundKernel(IndexedKernel):
    cdef Tournament bounds
    cdef Schedule schedule
    cdef double scale
    cdef double threshold  # infinite if the rule has none

    def __cinit__(self):
        self.threshold = INFINITY
        self.keep_tournament(&self.bounds)

    cdef bint keeps_lead(self, Arm arm, Reach reach) noexcept nogil:
        """While no other bound reaches the threshold, each of these rules plays the largest."""
        cdef double later = self.width_at(1 + self.total + reach.steps)
        cdef double rival = best_rival(&self.bounds, self.size, arm, later, INFINITY)
        cdef double count = self.tallies[arm].count + reach.steps
        return rival < min(self.threshold, reach.lowest + self.width() / sqrt(count))

    @cython.final
    cdef inline double width(self) noexcept nogil:
        return self.width_at(1 + self.total)

    @cython.final
    cdef inline double width_at(self, double t) noexcept nogil:
        if self.schedule == CREDIBLE:
            return self.scale * sat_normal_upper_quantile(1 / (sqrt(2 * M_PI * M_E) * t))
        cdef double log_t = log(t)
        if self.schedule == CLASSIC:
            return self.scale * sqrt(2 * log_t)
        return self.scale * sqrt(2 * log(1 + t * log_t * log_t))


@cython.final
cdef class UCB1Kernel(BoundKernel):
    """Auer et al. 2002."""

    # The width when `bounds` last had it exactly, the total then, and a limit on its growth with
    # each observation since. Most choices need no more, and so no logarithm.
    cdef double width_seen, total_seen, growth

    def __init__(self, confidence, double scale):
        self.schedule = CLASSIC if confidence == "classic" else ASYMPTOTIC
        self.scale = scale

    cdef int simulate(self, Run run, int64_t stop) except -1 nogil:
        if self.needs_prepare or self.untried.size or run.delay or not run.rewards.bernoulli:
            return play_until(
                self, run, stop, <Choose>UCB1Kernel.choose, <UpdateIndex>UCB1Kernel.update_index
            )
        self.simulate_plainly(run, stop)
        return 0

    cdef void simulate_plainly(self, Run run, int64_t stop) noexcept nogil:
        """Take play_until's steps without its checks, none of which can apply here any more."""
        cdef const double* means = run.rewards.table + run.first_row
        cdef Tally* tallies = self.tallies
        cdef bitgen_t* rng = run.rng
        cdef Arm arm
        for _ in range(stop - run.step):
            arm = UCB1Kernel.choose(self)
            tallies[arm].count += 1
            tallies[arm].sum += draw_uniform(rng) < means[arm]
            self.total += 1
            UCB1Kernel.update_index(self, arm)
            count_pulls(run, arm, 1)

    cdef inline void update_index(self, Arm arm) noexcept nogil:
        cdef double count = self.tallies[arm].count
        # Sooner done than 1 / sqrt(n), whose division must wait for the root.
        sat_tournament_enter(&self.bounds, arm, mean_of(self, arm), sqrt(count) * (1 / count))

    cdef inline Arm choose(self) noexcept nogil:
        cdef Lead best
        if likely(self.untried.size == 0) and likely(self.query.among == NULL):
            best = sat_tournament_steady_lead(
                &self.bounds, self.width_seen + self.growth * (self.total - self.total_seen)
            )
            if likely(best.ties):
                return pick_leader(&self.bounds, &self.query, best)
        return self.choose_at_exact_width()

    cdef Arm choose_at_exact_width(self) noexcept nogil:
        cdef Arm arm = pick_member(&self.untried, &self.query)
        if arm != NO_ARM:
            return arm
        cdef double width = self.width()
        if self.query.among == NULL:
            self.width_seen = width
            self.total_seen = self.total
            # Under the root stands ln t, or ln f(t), which grows at most 2.5 times as fast.
            self.growth = (1 if self.schedule == CLASSIC else 2.5) * self.scale * (
                self.scale / width / (1 + self.total)
            )
        return pick_top(&self.bounds, &self.query, width)


cdef class ThresholdKernel(BoundKernel):
    """For a rule that keeps `hopeful`: a uniform arm with U >= S, or else the largest U."""

    cdef RankSet hopeful  # the arms with U >= S at the width last seen; the rest are in `bounds`
    cdef double width_seen

    cdef void rebuild(self) noexcept nogil:
        self.width_seen = self.width()
        IndexedKernel.rebuild(self)

    @cython.final
    cdef inline void index_by_bound(self, Arm arm, double mean, double root) noexcept nogil:
        cdef bint hopeful = mean + self.width_seen * (1 / root) >= self.threshold
        sat_rank_set_put(&self.hopeful, arm, hopeful)
        if hopeful:
            sat_tournament_withdraw(&self.bounds, arm)
        else:
            sat_tournament_enter(&self.bounds, arm, mean, 1 / root)

    @cython.final
    cdef Arm pick_by_bound(self) noexcept nogil:
        self.width_seen = self.width()
        cdef Lead best = sat_tournament_lead(&self.bounds, self.width_seen)
        while best.ties and best.index >= self.threshold:
            sat_tournament_withdraw(&self.bounds, best.arm)
            sat_rank_set_put(&self.hopeful, best.arm, True)
            best = sat_tournament_lead(&self.bounds, self.width_seen)
        cdef Arm arm = pick_member(&self.hopeful, &self.query)
        return arm if arm != NO_ARM else pick_top(&self.bounds, &self.query, self.width_seen)


cdef class SatisficingBoundKernel(ThresholdKernel):
    """What the two forms of Sat-UCB share. `bounds` holds only arms with m < S."""

    cdef Tournament exploits
    cdef Exploit exploit

    def __cinit__(self):
        self.keep_tournament(&self.exploits)

    def __init__(self, double threshold, exploit, double scale):
        self.threshold = threshold
        self.exploit = {"fraction": FRACTION, "ucb": UCB, "mean": MEAN}[exploit]
        self.schedule = ASYMPTOTIC
        self.scale = scale

    @cython.final
    cdef inline void enter_exploit(self, Arm arm, double mean, double root) noexcept nogil:
        sat_tournament_enter(
            &self.exploits,
            arm,
            root * (mean - self.threshold) if self.exploit == FRACTION else mean,
            1 / root if self.exploit == UCB else 0,
        )

    @cython.final
    cdef inline Lead find_exploit(self) noexcept nogil:
        return find_lead(&self.exploits, &self.query, self.width() if self.exploit == UCB else 0)

    cdef Arm settled_on(self, double* threshold) noexcept nogil:
        if self.untried.size:
            return NO_ARM
        return sole_satisfier(self, self.find_exploit(), self.threshold, threshold)


@cython.final
cdef class SatUCBPlusKernel(SatisficingBoundKernel):
    """Michel 2024, Algorithm 3. Its index is min(2, 1 + z / c(t)), so the largest z wins."""

    cdef void update_index(self, Arm arm) noexcept nogil:
        cdef double mean = mean_of(self, arm), root = sqrt(self.tallies[arm].count)
        if mean >= self.threshold or self.exploit == FRACTION:
            self.enter_exploit(arm, mean, root)
        else:
            sat_tournament_withdraw(&self.exploits, arm)
        if mean >= self.threshold:
            sat_tournament_withdraw(&self.bounds, arm)
        else:
            sat_tournament_enter(&self.bounds, arm, mean, 1 / root)

    cdef Arm choose(self) noexcept nogil:
        cdef Arm arm = pick_member(&self.untried, &self.query)
        if arm != NO_ARM:
            return arm
        cdef Lead best = self.find_exploit()
        if best.ties and (self.exploit != FRACTION or best.index >= 0):
            return pick_leader(&self.exploits, &self.query, best)
        cdef double width = self.width()
        if best.ties and best.index >= -width:
            return pick_leader(&self.exploits, &self.query, best)
        return pick_top(&self.bounds, &self.query, width)

    cdef bint keeps_lead(self, Arm arm, Reach reach) noexcept nogil:
        """It also stays on the largest z, for as long as that arm's bound reaches the threshold."""
        cdef double margin = reach.lowest - self.threshold
        cdef double own = margin * sqrt(self.tallies[arm].count + reach.steps * (margin < 0))
        return (
            self.exploit == FRACTION
            and own > -self.width()
            and own > best_rival(&self.exploits, self.size, arm, 0, INFINITY)
        ) or BoundKernel.keeps_lead(self, arm, reach)


@cython.final
cdef class SatUCBKernel(SatisficingBoundKernel):
    """Michel, Hajiabolhassan and Ortner 2023. An arm with m >= S is in `exploits` alone."""

    def __cinit__(self):
        self.keep_set(&self.hopeful)

    cdef void update_index(self, Arm arm) noexcept nogil:
        cdef double mean = mean_of(self, arm), root = sqrt(self.tallies[arm].count)
        if mean >= self.threshold:
            self.enter_exploit(arm, mean, root)
            sat_rank_set_put(&self.hopeful, arm, False)
            sat_tournament_withdraw(&self.bounds, arm)
        else:
            sat_tournament_withdraw(&self.exploits, arm)
            self.index_by_bound(arm, mean, root)

    cdef Arm choose(self) noexcept nogil:
        cdef Arm arm = pick_member(&self.untried, &self.query)
        if arm == NO_ARM:
            arm = pick_leader(&self.exploits, &self.query, self.find_exploit())
        return arm if arm != NO_ARM else self.pick_by_bound()


@cython.final
cdef class SatUCLKernel(ThresholdKernel):
    """Reverdy et al. 2017, with a flat prior."""

    def __cinit__(self):
        self.keep_set(&self.hopeful)

    def __init__(self, double threshold, double scale):
        self.threshold = threshold
        self.schedule = CREDIBLE
        self.scale = scale

    cdef void update_index(self, Arm arm) noexcept nogil:
        self.index_by_bound(arm, mean_of(self, arm), sqrt(self.tallies[arm].count))

    cdef Arm choose(self) noexcept nogil:
        cdef Arm arm = pick_member(&self.untried, &self.query)
        return arm if arm != NO_ARM else self.pick_by_bound()
