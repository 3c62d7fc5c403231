"""UCB with a clock that counts only uncertain rounds.

An index m + spread sqrt(ln n + x) is no line in the clock x = ln n0, so it has a kinetic tournament
of its own. An arm gains on another only if it has fewer observations, and then ever more slowly: a
match stands at least until the tangent of their gap reaches 0.
"""

cimport cython
from libc.math cimport INFINITY, NAN, fabs, isnan, log, sqrt

from satcore._core.models.family cimport Tally
from satcore._core.models.revenue cimport Amounts
from satcore._core.selection.choice cimport (
    list_eligible,
    pick_largest_score,
    pick_member,
    share_with_probe,
)
from satcore._core.selection.indexed cimport IndexedKernel
from satcore._core.selection.kernel cimport Reach, mean_of
from satcore._core.stream cimport draw_below
from satcore._core.structures cimport NO_ARM, Arm


@cython.final
cdef class UncertainUCBKernel(IndexedKernel):
    """Rouyer, Ortner and Auer 2024, Algorithm 1."""

    cdef double threshold, c1, c2, scale
    cdef double uncertain_rounds  # the paper's n0
    cdef double* means  # NaN for an arm that takes no part
    cdef double* log_counts
    cdef double* spreads  # scale sqrt(c1 / n)

    # Heaps: a subtree's winner, how many arms tie with it, and the last clock at which it holds.
    cdef double* winners
    cdef double* ties
    cdef double* expiries
    cdef double clock
    cdef bint built

    def __cinit__(self):
        self.watches_rewards = True
        self.keep_column(&self.means)
        self.keep_column(&self.log_counts)
        self.keep_column(&self.spreads)
        self.keep_heap(&self.winners)
        self.keep_heap(&self.ties)
        self.keep_heap(&self.expiries)

    def __init__(self, double threshold, double c1, double c2, double scale):
        self.threshold = threshold
        self.c1 = c1
        self.c2 = c2
        self.scale = scale

    def extras(self):
        return {"uncertain_rounds": self.uncertain_rounds}

    def restore_extras(self, extras):
        self.uncertain_rounds = extras["uncertain_rounds"]
        if self.uncertain_rounds < 0:
            raise ValueError(f"uncertain_rounds must be 0 or more, not {self.uncertain_rounds}")

    cdef bint uncertain(self, Arm arm) noexcept nogil:
        cdef double count = self.tallies[arm].count
        return count < 1 or mean_of(self, arm) < self.certain_from(count)

    cdef inline double certain_from(self, double count) noexcept nogil:
        return self.threshold + self.scale * sqrt(self.c2 * log(count) / count)

    cdef void before_reward(self, Arm arm) noexcept nogil:
        self.uncertain_rounds += self.uncertain(arm)

    cdef void record_totals(self, Arm arm, double count, double sum) noexcept nogil:
        cdef bint was_untried = self.tallies[arm].count < 1
        IndexedKernel.record_totals(self, arm, count, sum)
        if was_untried or self.uncertain(arm):
            self.uncertain_rounds += count

    cdef void adopt_tallies(self, Arm catalogue_size) noexcept nogil:
        """Set the clock from the totals alone, by whether each arm is uncertain now."""
        cdef Arm arm
        self.uncertain_rounds = 0
        for arm in range(self.size):
            self.uncertain_rounds += self.tallies[arm].count if self.uncertain(arm) else 1

    cdef void update_index(self, Arm arm) noexcept nogil:
        self.means[arm] = mean_of(self, arm)
        self.log_counts[arm] = log(self.tallies[arm].count)
        self.spreads[arm] = self.scale * sqrt(self.c1 / self.tallies[arm].count)
        self.replay_path(arm)

    cdef void withdraw(self, Arm arm) noexcept nogil:
        IndexedKernel.withdraw(self, arm)
        self.means[arm] = NAN
        self.replay_path(arm)

    cdef void rebuild(self) noexcept nogil:
        self.built = False
        IndexedKernel.rebuild(self)

    cdef Arm choose(self) noexcept nogil:
        cdef Arm i, listed, arm = pick_member(&self.untried, &self.query)
        if arm != NO_ARM:
            return arm
        cdef double clock = log(max(1.0, self.uncertain_rounds))
        if self.query.among != NULL:
            listed = list_eligible(&self.query)
            for i in range(listed):
                self.query.scores[i] = self.index(self.query.listed[i], clock)
            return pick_largest_score(&self.query, listed)
        self.set_clock(clock)
        return self.pick_winner()

    cdef Arm settled_on(self, double* threshold) noexcept nogil:
        """The clock stands still for as long as the arm is certain."""
        if self.untried.size:
            return NO_ARM
        self.set_clock(log(max(1.0, self.uncertain_rounds)))
        cdef Arm winner = <Arm>self.winners[1]
        threshold[0] = self.threshold
        if self.ties[1] != 1 or self.tallies[winner].count < 8 or self.uncertain(winner):
            return NO_ARM  # with fewer rewards, its bounds can still widen
        return winner

    cdef bint keeps_lead(self, Arm arm, Reach reach) noexcept nogil:
        """The arm must stay uncertain, so that the clock is known to count each of the steps."""
        cdef double count = self.tallies[arm].count + reach.steps
        if self.untried.size or reach.highest >= self.certain_from(count):
            return False
        cdef double now = log(max(1.0, self.uncertain_rounds))
        cdef double later = log(self.uncertain_rounds + reach.steps)
        cdef double own = reach.lowest + self.scale * sqrt(self.c1 * (log(count) + now) / count)
        cdef Arm other
        for other in range(self.size):
            if other != arm and self.index(other, later) >= own:
                return False
        return True

    cdef void record_leap(self, Arm arm, Tally added, Amounts amounts) noexcept nogil:
        self.uncertain_rounds += added.count * self.uncertain(arm)
        IndexedKernel.record_leap(self, arm, added, amounts)

    cdef inline void set_clock(self, double clock) noexcept nogil:
        self.clock = clock
        if not self.built or self.expiries[1] < clock:
            self.catch_up(1)
            self.built = True

    cdef inline double index(self, Arm arm, double clock) noexcept nogil:
        return self.means[arm] + self.spreads[arm] * sqrt(self.log_counts[arm] + clock)

    cdef inline double index_at(self, size_t node) noexcept nogil:
        return self.index(<Arm>self.winners[node], self.clock) if self.ties[node] else -INFINITY

    cdef Arm pick_winner(self) noexcept nogil:
        cdef Arm rank, ties = <Arm>self.ties[1], on_left
        cdef double top = self.index_at(1)
        cdef size_t node = 1
        if self.query.chances != NULL:
            return share_with_probe(
                &self.query, self.index(self.query.probe, self.clock) == top, ties
            )
        rank = <Arm>draw_below(self.query.rng, ties)
        while self.ties[node] > 1:
            node *= 2
            on_left = <Arm>self.ties[node] if self.index_at(node) == top else 0
            if rank >= on_left:
                rank -= on_left
                node += 1
        return <Arm>self.winners[node]

    cdef void enter_leaf(self, size_t node) noexcept nogil:
        self.winners[node] = node - self.capacity
        self.ties[node] = not isnan(self.means[node - self.capacity])
        self.expiries[node] = INFINITY

    cdef void replay_path(self, Arm arm) noexcept nogil:
        cdef size_t node = <size_t>self.capacity + arm
        if self.built:
            self.enter_leaf(node)
            while node > 1:
                node >>= 1
                self.replay(node)

    cdef void catch_up(self, size_t node) noexcept nogil:
        if self.built and self.expiries[node] >= self.clock:
            return
        self.query.effort += 1
        if node >= <size_t>self.capacity:
            self.enter_leaf(node)
        else:
            self.catch_up(2 * node)
            self.catch_up(2 * node + 1)
            self.replay(node)

    cdef void replay(self, size_t node) noexcept nogil:
        cdef double left = self.index_at(2 * node), right = self.index_at(2 * node + 1)
        cdef size_t won = 2 * node + (right > left), lost = won ^ 1
        cdef double expiry = min(self.expiries[won], self.expiries[lost])
        self.winners[node] = self.winners[won]
        self.ties[node] = self.ties[won] + (self.ties[lost] if left == right else 0)
        if self.ties[lost]:
            expiry = min(expiry, self.clock + self.time_to_overtake(
                <Arm>self.winners[won], <Arm>self.winners[lost], fabs(left - right)
            ))
        self.expiries[node] = expiry

    cdef inline double time_to_overtake(self, Arm winner, Arm loser, double gap) noexcept nogil:
        """How far the clock can run before even rounding might change their order."""
        cdef double count = self.tallies[winner].count, other = self.tallies[loser].count
        if count == other and self.means[winner] == self.means[loser]:
            return INFINITY
        gap -= 1e-14 * (
            fabs(self.means[winner]) + fabs(self.means[loser])
            + 20 * (self.spreads[winner] + self.spreads[loser])  # the root stays below 20
        )
        if gap <= 0 or self.clock == 0:
            return 0
        if count <= other:
            return INFINITY
        cdef double own = self.spreads[winner] / sqrt(self.log_counts[winner] + self.clock)
        cdef double rival = self.spreads[loser] / sqrt(self.log_counts[loser] + self.clock)
        return 2 * gap / (rival * (1 + 1e-14) - own)
