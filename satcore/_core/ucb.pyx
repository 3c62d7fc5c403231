"""Rules built on upper confidence bounds.

A bound U = m + c(t) / sqrt(n) is a line in the width c(t), so a kinetic tournament finds the
largest. The margin z = sqrt(n) (m - S) is at least -c(t) exactly when U is at least S.
"""

cimport cython
from libc.math cimport log, sqrt
from libc.stdint cimport int64_t

from satcore._core.choice cimport (
    find_lead,
    list_eligible,
    pick_largest_score,
    pick_leader,
    pick_member,
    pick_top,
)
from satcore._core.kernel cimport Choose, Kernel, Place, mean_of, play_until
from satcore._core.run cimport Run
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


cdef enum Schedule:
    CLASSIC     # c(t) = scale sqrt(2 ln t)
    ASYMPTOTIC  # c(t) = scale sqrt(2 ln(1 + t (ln t)^2))


cdef enum Exploit:
    FRACTION
    UCB
    MEAN


cdef class BoundKernel(Kernel):
    cdef Tournament bounds
    cdef Schedule schedule
    cdef double scale

    def __cinit__(self):
        self.keep_tournament(&self.bounds)

    @cython.final
    cdef inline double width(self) noexcept nogil:
        cdef double t = 1 + self.total, log_t = log(t)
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
        return play_until(self, run, stop, <Choose>UCB1Kernel.choose, <Place>UCB1Kernel.place)

    cdef inline void place(self, Arm arm) noexcept nogil:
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


cdef class SatisficingBoundKernel(BoundKernel):
    """What the two forms of Sat-UCB share. `bounds` holds only arms with m < S."""

    cdef Tournament exploits
    cdef Exploit exploit
    cdef double threshold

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


@cython.final
cdef class SatUCBPlusKernel(SatisficingBoundKernel):
    """Michel 2024, Algorithm 3. Its index is min(2, 1 + z / c(t)), so the largest z wins."""

    cdef void place(self, Arm arm) noexcept nogil:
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


@cython.final
cdef class SatUCBKernel(SatisficingBoundKernel):
    """Michel, Hajiabolhassan and Ortner 2023.

    A tried arm is in one place: `exploits` if m >= S, else `hopeful` if U >= S at the width last
    seen, else `bounds`.
    """

    cdef RankSet hopeful
    cdef double width_seen

    def __cinit__(self):
        self.keep_set(&self.hopeful)

    cdef void rebuild(self) noexcept nogil:
        self.width_seen = self.width()
        Kernel.rebuild(self)

    cdef void place(self, Arm arm) noexcept nogil:
        cdef double mean = mean_of(self, arm), root = sqrt(self.tallies[arm].count)
        cdef bint hopeful = False
        if mean >= self.threshold:
            self.enter_exploit(arm, mean, root)
        else:
            sat_tournament_withdraw(&self.exploits, arm)
            hopeful = mean + self.width_seen * (1 / root) >= self.threshold
        sat_rank_set_put(&self.hopeful, arm, hopeful)
        if mean >= self.threshold or hopeful:
            sat_tournament_withdraw(&self.bounds, arm)
        else:
            sat_tournament_enter(&self.bounds, arm, mean, 1 / root)

    cdef Arm choose(self) noexcept nogil:
        cdef Arm arm = pick_member(&self.untried, &self.query)
        if arm == NO_ARM:
            arm = pick_leader(&self.exploits, &self.query, self.find_exploit())
        if arm == NO_ARM:
            self.promote_hopeful()
            arm = pick_member(&self.hopeful, &self.query)
        if arm == NO_ARM:
            arm = pick_top(&self.bounds, &self.query, self.width_seen)
        return arm

    cdef void promote_hopeful(self) noexcept nogil:
        self.width_seen = self.width()
        cdef Lead best = sat_tournament_lead(&self.bounds, self.width_seen)
        while best.ties and best.index >= self.threshold:
            sat_tournament_withdraw(&self.bounds, best.arm)
            sat_rank_set_put(&self.hopeful, best.arm, True)
            best = sat_tournament_lead(&self.bounds, self.width_seen)


@cython.final
cdef class UncertainUCBKernel(Kernel):
    """Rouyer, Ortner and Auer 2024, Algorithm 1."""

    cdef double threshold, c1, c2, scale
    cdef double uncertain_rounds  # the paper's n0
    cdef double* means
    cdef double* log_counts
    cdef double* spreads  # scale sqrt(c1 / n)

    def __cinit__(self):
        self.watches_rewards = True
        self.keep_column(&self.means)
        self.keep_column(&self.log_counts)
        self.keep_column(&self.spreads)

    def __init__(self, double threshold, double c1, double c2, double scale):
        self.threshold = threshold
        self.c1 = c1
        self.c2 = c2
        self.scale = scale

    def extras(self):
        return {"uncertain_rounds": self.uncertain_rounds}

    def restore_extras(self, extras):
        self.uncertain_rounds = extras["uncertain_rounds"]

    cdef bint uncertain(self, Arm arm) noexcept nogil:
        cdef double count = self.tallies[arm].count
        return count < 1 or (
            mean_of(self, arm) < self.threshold + self.scale * sqrt(self.c2 * log(count) / count)
        )

    cdef void before_reward(self, Arm arm) noexcept nogil:
        self.uncertain_rounds += self.uncertain(arm)

    cdef void record_totals(self, Arm arm, double count, double sum) noexcept nogil:
        cdef bint was_untried = self.tallies[arm].count < 1
        Kernel.record_totals(self, arm, count, sum)
        if was_untried or self.uncertain(arm):
            self.uncertain_rounds += count

    cdef void place(self, Arm arm) noexcept nogil:
        self.means[arm] = mean_of(self, arm)
        self.log_counts[arm] = log(self.tallies[arm].count)
        self.spreads[arm] = self.scale * sqrt(self.c1 / self.tallies[arm].count)

    cdef Arm choose(self) noexcept nogil:
        cdef Arm arm = pick_member(&self.untried, &self.query)
        if arm != NO_ARM:
            return arm
        cdef double log_rounds = log(max(1.0, self.uncertain_rounds))
        cdef Arm i, listed = list_eligible(&self.query)
        for i in range(listed):
            arm = self.query.listed[i]
            self.query.scores[i] = (
                self.means[arm] + self.spreads[arm] * sqrt(self.log_counts[arm] + log_rounds)
            )
        return pick_largest_score(&self.query, listed)
