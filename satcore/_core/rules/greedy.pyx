"""Rules that exploit the largest empirical mean."""

cimport cython
from libc.math cimport INFINITY, exp, isnan

from satcore._core.selection.choice cimport (
    best_rival,
    explores,
    find_lead,
    list_eligible,
    pick_any,
    pick_by_weight,
    pick_leader,
    pick_member,
    pick_top,
)
from satcore._core.selection.indexed cimport IndexedKernel
from satcore._core.selection.kernel cimport Reach, mean_of, sole_satisfier
from satcore._core.stream cimport draw_uniform
from satcore._core.structures cimport NO_ARM, Arm, Lead, Tournament, sat_tournament_enter


cdef class GreedyKernel(IndexedKernel):
    cdef Tournament means

    def __cinit__(self):
        self.keep_tournament(&self.means)

    cdef void update_index(self, Arm arm) noexcept nogil:
        sat_tournament_enter(&self.means, arm, mean_of(self, arm), 0)


@cython.final
cdef class EpsilonGreedyKernel(GreedyKernel):
    cdef bint decays
    cdef double epsilon

    def __init__(self, epsilon):
        self.decays = epsilon is None
        self.epsilon = epsilon or 0

    cdef void adopt_tallies(self, Arm catalogue_size) noexcept nogil:
        if self.decays:
            self.decays, self.epsilon = False, scheduled_epsilon(catalogue_size, self.total)

    cdef Arm choose(self) noexcept nogil:
        cdef Arm arm = pick_member(&self.untried, &self.query)
        if arm != NO_ARM:
            return arm
        if explores(&self.query, self.exploring_chance()):
            return pick_any(&self.query)
        return pick_top(&self.means, &self.query, 0)

    cdef inline double exploring_chance(self) noexcept nogil:
        return scheduled_epsilon(self.size, self.total) if self.decays else self.epsilon

    cdef bint keeps_lead(self, Arm arm, Reach reach) noexcept nogil:
        return best_rival(&self.means, self.size, arm, 0, INFINITY) < reach.lowest


cdef inline double scheduled_epsilon(Arm arms, double total) noexcept nogil:
    return min(1.0, arms / (10 * (1 + total)))


cdef class SimpleSatKernel(GreedyKernel):
    """Michel 2024, Algorithm 1."""

    cdef double threshold

    def __init__(self, double threshold):
        self.threshold = threshold

    cdef Arm choose(self) noexcept nogil:
        cdef Arm arm = pick_member(&self.untried, &self.query)
        if arm != NO_ARM:
            return arm
        cdef Lead best = find_lead(&self.means, &self.query, 0)
        if best.index >= self.threshold:
            return pick_leader(&self.means, &self.query, best)
        return self.explore(best.index)

    cdef Arm settled_on(self, double* threshold) noexcept nogil:
        if self.untried.size:
            return NO_ARM
        return sole_satisfier(
            self, find_lead(&self.means, &self.query, 0), self.threshold, threshold
        )

    cdef Arm explore(self, double best_mean) noexcept nogil:
        return pick_any(&self.query)


@cython.final
cdef class PotentialSatKernel(SimpleSatKernel):
    """Michel 2024, Algorithm 2. Weights are relative to the largest, so they cannot overflow."""

    cdef bint exponential
    cdef double temperature
    # Heaps: a subtree's best mean, and its weights relative to that mean's.
    cdef double* bests
    cdef double* sums
    cdef bint built

    def __cinit__(self):
        self.keep_heap(&self.bests)
        self.keep_heap(&self.sums)

    def __init__(self, double threshold, potential, temperature):
        self.threshold = threshold
        self.exponential = potential == "exponential"
        self.temperature = temperature or 0

    cdef void rebuild(self) noexcept nogil:
        self.built = False
        IndexedKernel.rebuild(self)

    cdef void update_index(self, Arm arm) noexcept nogil:
        GreedyKernel.update_index(self, arm)
        self.set_leaf(arm, self.leaf_mean(arm))

    cdef void withdraw(self, Arm arm) noexcept nogil:
        IndexedKernel.withdraw(self, arm)
        self.set_leaf(arm, -INFINITY)

    cdef Arm explore(self, double best_mean) noexcept nogil:
        cdef Arm i, listed
        cdef size_t node = 1
        if self.query.among != NULL:
            listed = list_eligible(&self.query)
            for i in range(listed):
                self.query.scores[i] = self.weight(mean_of(self, self.query.listed[i]), best_mean)
            return pick_by_weight(&self.query, listed)
        if not self.built:
            self.build()
        if self.query.chances != NULL:
            node = <size_t>self.capacity + self.query.probe
            self.query.chances[self.query.probe] += (
                self.query.share * self.mass(node, best_mean) / self.sums[1]
            )
            return self.query.probe
        cdef double on_left, target = draw_uniform(self.query.rng) * self.sums[1]
        while node < <size_t>self.capacity:
            node *= 2
            on_left = self.mass(node, best_mean)
            if target >= on_left and self.sums[node + 1]:
                target -= on_left
                node += 1
        return <Arm>(node - self.capacity)

    cdef inline double weight(self, double mean, double best_mean) noexcept nogil:
        if self.exponential:
            return exp((mean - best_mean) / self.temperature)
        cdef double ratio = (self.threshold - best_mean) / (self.threshold - mean)
        return ratio * ratio

    cdef inline double mass(self, size_t node, double best_mean) noexcept nogil:
        return self.sums[node] * self.weight(self.bests[node], best_mean) if self.sums[node] else 0

    cdef inline double leaf_mean(self, Arm arm) noexcept nogil:
        """-INFINITY for an arm that is never drawn by weight."""
        if arm >= self.size or self.query.excluded[arm] or self.tallies[arm].count < 1:
            return -INFINITY
        return mean_of(self, arm) if mean_of(self, arm) < self.threshold else -INFINITY

    cdef inline void merge(self, size_t node) noexcept nogil:
        cdef size_t best = 2 * node + (self.bests[2 * node + 1] > self.bests[2 * node])
        self.bests[node] = self.bests[best]
        self.sums[node] = self.sums[best] + self.mass(best ^ 1, self.bests[best])

    cdef void set_leaf(self, Arm arm, double mean) noexcept nogil:
        cdef size_t node = <size_t>self.capacity + arm
        if self.built and self.bests[node] != mean:
            self.bests[node], self.sums[node] = mean, mean > -INFINITY
            while node > 1:
                node >>= 1
                self.merge(node)

    cdef void build(self) noexcept nogil:
        cdef Py_ssize_t node
        for node in range(2 * <Py_ssize_t>self.capacity - 1, 0, -1):
            if node < self.capacity:
                self.merge(node)
            else:
                self.bests[node] = self.leaf_mean(<Arm>(node - self.capacity))
                self.sums[node] = self.bests[node] > -INFINITY
        self.built = True
        self.query.effort += self.capacity


# Other threads can outdate a potential while it is computed, but hardly this often in a row.
cdef int MOST_PASSES = 1000


@cython.final
cdef class CallablePotentialKernel(SimpleSatKernel):
    """Algorithm 2 with the user's potential, which prepare() calls so that choose() need not."""

    cdef object potential
    cdef double* gaps  # where each arm's potential was last taken
    cdef double* potentials

    def __cinit__(self):
        self.keep_column(&self.gaps)
        self.keep_column(&self.potentials)

    def __init__(self, double threshold, potential, temperature):
        self.threshold = threshold
        self.potential = potential

    cdef bint outdated(self, Arm arm) noexcept nogil:
        cdef double gap = self.threshold - mean_of(self, arm)
        return self.tallies[arm].count >= 1 and gap > 0 and gap != self.gaps[arm]

    cdef void update_index(self, Arm arm) noexcept nogil:
        GreedyKernel.update_index(self, arm)
        if self.outdated(arm):
            self.needs_prepare = True

    cdef int prepare(self) except -1 nogil:
        with gil:
            for _ in range(MOST_PASSES):
                if self.needs_rebuild:
                    IndexedKernel.prepare(self)
                if not self.take_potentials():
                    self.needs_prepare = False
                    return 0
            raise ValueError("the potential keeps changing the policy that calls it")

    cdef bint take_potentials(self) except -1:
        """Whether any was outdated. Each call to the potential may change any part of self."""
        cdef bint found = False
        cdef double gap, value
        cdef Arm arm
        self.query.effort += self.size
        for arm in range(self.size):
            if not self.outdated(arm):
                continue
            found = True
            gap = self.threshold - mean_of(self, arm)
            value = self.potential(gap)
            if isnan(value) or value < 0:
                raise ValueError(f"the potential must be 0 or more, but at {gap} it is {value}")
            if self.needs_rebuild:  # so the arms may have moved
                break
            self.gaps[arm] = gap
            self.potentials[arm] = value
        return found

    cdef Arm explore(self, double best_mean) noexcept nogil:
        cdef Arm i, listed = list_eligible(&self.query)
        cdef double value, smallest = self.potentials[self.query.listed[0]]
        for i in range(listed):
            smallest = min(smallest, self.potentials[self.query.listed[i]])
        for i in range(listed):
            value = self.potentials[self.query.listed[i]]
            self.query.scores[i] = 1 if value == smallest else smallest / value
        return pick_by_weight(&self.query, listed)
