"""UCB with a clock that counts only uncertain rounds."""

cimport cython
from libc.math cimport log, sqrt

from satcore._core.choice cimport list_eligible, pick_largest_score, pick_member
from satcore._core.kernel cimport Kernel, mean_of
from satcore._core.structures cimport NO_ARM, Arm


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

    cdef void go_live(self) noexcept nogil:
        """Totals do not say which rounds were uncertain, so each arm's present state decides."""
        cdef Arm arm
        Kernel.go_live(self)
        for arm in range(self.size):
            self.uncertain_rounds += self.tallies[arm].count if self.uncertain(arm) else 1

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
