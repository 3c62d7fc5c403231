"""The arm with the largest posterior draw, exactly, from the draws of a few arms.

An arm that seldom passes a cut-off is screened. With the chance p that bounds its tail it proposes
a value above the cut-off, which is accepted so that it has just its own density there. The arms
that propose are found together, by exponential strides through a tree of the hazards -ln(1 - p).
Only if no arm passes the cut-off are the screened ones drawn, each given that it lies below.

Any cut-off gives the same distribution. A good one is taken from an occasional draw of all arms.
"""

from libc.math cimport INFINITY, NAN, isinf, log, log1p, log2, sqrt

from satcore._core.selection.choice cimport list_eligible, pick_largest_score
from satcore._core.selection.kernel cimport belief_of
from satcore._core.stream cimport random_standard_exponential, random_standard_normal
from satcore._core.structures cimport NO_ARM, likely, unlikely


cdef enum:
    MOST_PASSING = 32  # above the log2 of any number of arms
    # In draws for each arm: the work after which a new cut-off is chosen, which takes about 3...
    RETUNE_AFTER = 100
    MISS_COST = 12  # ...and what it counts for if no arm passes.


cdef class ScreeningKernel(IndexedKernel):
    def __cinit__(self):
        self.indexes_untried = True
        self.keep_heap(&self.hazards)

    def extras(self):
        own = {"cutoff": self.cutoff.level, "debt": self.work_since_tuning} if self.tuned else {}
        return own | IndexedKernel.extras(self)

    def restore_extras(self, extras):
        IndexedKernel.restore_extras(self, extras)
        if "cutoff" in extras:
            set_cutoff(self, extras["cutoff"])
            self.work_since_tuning = extras["debt"]

    cdef void rebuild(self) noexcept nogil:
        self.built = False
        IndexedKernel.rebuild(self)

    cdef void update_index(self, Arm arm) noexcept nogil:
        if self.built and not self.query.excluded[arm]:
            set_hazard(self, arm, hazard_of(self, arm))

    cdef void withdraw(self, Arm arm) noexcept nogil:
        IndexedKernel.withdraw(self, arm)
        if self.built:
            set_hazard(self, arm, 0)

    cdef Arm choose(self) noexcept nogil:
        cdef Arm i, listed
        if self.query.chances != NULL:
            return NO_ARM
        if likely(self.tuned and self.query.among == NULL):
            if likely(self.work_since_tuning < <double>RETUNE_AFTER * self.size):
                return pick_largest_score(&self.query, draw_screened(self))
        listed = list_eligible(&self.query)
        for i in range(listed):
            self.query.scores[i] = draw(self, self.query.listed[i])
        if self.query.among == NULL:
            tune(self, listed)
        return pick_largest_score(&self.query, listed)

    cdef double draws_up_to(self, Arm arm) noexcept nogil:
        return NAN


cdef void screen_rivals(ScreeningKernel kernel, Arm leader) noexcept nogil:
    """Exclude the leader until the next rebuild, and set a cut-off that it nearly always passes."""
    kernel.query.excluded[leader] = True
    set_cutoff(kernel, low_quantile(kernel, leader, 3))


cdef void screen_arm(ScreeningKernel kernel, Arm arm, bint is_screened) noexcept nogil:
    """Bring an arm's hazard up to date, or else have it always drawn, which needs no update."""
    if kernel.built:
        set_hazard(kernel, arm, hazard_of(kernel, arm) if is_screened else INFINITY)


cdef bint is_beaten(ScreeningKernel kernel, Arm rival, double value) noexcept nogil:
    """Draw the arms other than a rival, and tell whether any passes the rival's own draw."""
    if unlikely(not kernel.built):
        build(kernel)
    cdef size_t leaf = <size_t>kernel.capacity + rival, node = leaf
    cdef double hazard = kernel.hazards[leaf], others = 0
    cdef double stride = random_standard_exponential(kernel.query.rng)
    cdef bint beaten = False
    cdef Arm i
    while node > 1:
        others += kernel.hazards[node ^ 1]
        node >>= 1
    if others <= stride and value > kernel.cutoff.level:
        return False
    kernel.query.excluded[rival] = True
    set_hazard(kernel, rival, 0)
    for i in range(draw_above(kernel, value, stride)):
        beaten |= kernel.query.scores[i] > value
    kernel.query.excluded[rival] = False
    set_hazard(kernel, rival, hazard)
    return beaten


cdef inline double draw(ScreeningKernel kernel, Arm arm) noexcept nogil:
    cdef Belief belief = belief_of(kernel, arm)
    if not kernel.model.is_normal:
        return sat_draw_beta(kernel.query.rng, belief)
    return belief.first + belief.second * random_standard_normal(kernel.query.rng)


cdef double propose(ScreeningKernel kernel, Arm arm, double best) noexcept nogil:
    """The arm's draw, or -INFINITY if that is below the cut-off or the best so far."""
    cdef Belief belief = belief_of(kernel, arm)
    cdef double shortfall, past = random_standard_exponential(kernel.query.rng)
    if not kernel.model.is_normal:
        past /= sat_beta_decay(belief, kernel.cutoff)
    else:
        past *= belief.second / (kernel.cutoff.level - belief.first) * belief.second
    if kernel.cutoff.level + past < best:
        return -INFINITY
    if not kernel.model.is_normal:
        shortfall = sat_beta_shortfall(belief, kernel.cutoff, past)
    else:
        shortfall = (past / belief.second) * (past / belief.second) / 2
    if random_standard_exponential(kernel.query.rng) > shortfall:
        return kernel.cutoff.level + past
    return -INFINITY


cdef inline double hazard_of(ScreeningKernel kernel, Arm arm) noexcept nogil:
    cdef Belief belief = belief_of(kernel, arm)
    cdef double chance = (
        sat_beta_tail(belief, kernel.cutoff) if not kernel.model.is_normal
        else sat_normal_tail(belief, kernel.cutoff.level)
    )
    return -log1p(-chance) if chance <= 0.5 else INFINITY


cdef inline void set_hazard(ScreeningKernel kernel, Arm arm, double hazard) noexcept nogil:
    set_in_heap(kernel.hazards, <size_t>kernel.capacity + arm, hazard)


cdef void build(ScreeningKernel kernel) noexcept nogil:
    cdef double* hazards = kernel.hazards
    cdef Py_ssize_t capacity = kernel.capacity
    cdef Arm arm
    for arm in range(kernel.capacity):
        hazards[capacity + arm] = (
            hazard_of(kernel, arm) if arm < kernel.size and not kernel.query.excluded[arm] else 0
        )
    sum_heap(hazards, capacity)
    kernel.built = True
    kernel.query.effort += kernel.size


cdef inline Arm draw_screened(ScreeningKernel kernel) noexcept nogil:
    if unlikely(not kernel.built):
        build(kernel)
    return draw_above(kernel, -INFINITY, random_standard_exponential(kernel.query.rng))


cdef Arm draw_above(ScreeningKernel kernel, double best, double stride) noexcept nogil:
    """List the arms that may have beaten `best` and each other, with their draws, and count them.

    `stride` is the first of the exponential draws.
    """
    cdef const double* hazards = kernel.hazards
    cdef size_t node = 1, capacity = kernel.capacity
    cdef double value, drawn = 0
    cdef Arm arm, listed = 0
    while node:
        if hazards[node] <= stride:
            stride -= hazards[node]
        elif node < capacity:
            node *= 2
            continue
        else:
            arm = <Arm>(node - capacity)
            drawn += 1
            if isinf(hazards[node]):
                value = draw(kernel, arm)
            else:
                value = propose(kernel, arm, best)
                stride = random_standard_exponential(kernel.query.rng)
            kernel.query.listed[listed], kernel.query.scores[listed] = arm, value
            listed += (value >= best) & (value > -INFINITY)
            best = max(best, value)
        while node & 1:  # on to the next subtree to the right
            node >>= 1
        node += node > 0
    kernel.work_since_tuning += 1 + drawn * (1 + drawn / MOST_PASSING)
    kernel.query.effort += 2 * <Arm>drawn
    return listed if likely(best > kernel.cutoff.level) else draw_below_cutoff(kernel, listed)


cdef Arm draw_below_cutoff(ScreeningKernel kernel, Arm listed) noexcept nogil:
    cdef const double* hazards = kernel.hazards + kernel.capacity
    cdef double value
    cdef Arm i, arm, kept = 0
    for i in range(listed):  # rounding may have left a proposal on the cut-off
        kernel.query.listed[kept] = kernel.query.listed[i]
        kernel.query.scores[kept] = kernel.query.scores[i]
        kept += isinf(hazards[kernel.query.listed[i]]) != 0
    for arm in range(kernel.size):
        if not (kernel.query.excluded[arm] or isinf(hazards[arm])):
            value = draw(kernel, arm)
            while value > kernel.cutoff.level:  # at most half the time
                value = draw(kernel, arm)
            kernel.query.listed[kept], kernel.query.scores[kept] = arm, value
            kept += 1
    kernel.work_since_tuning += <double>MISS_COST * kernel.size
    kernel.query.effort += kernel.size
    return kept


cdef void tune(ScreeningKernel kernel, Arm listed) noexcept nogil:
    """A cut-off that all arms miss about once in K draws: one that log2(K) of the listed draws
    passed or, if it is higher, a low quantile of one arm."""
    cdef double top[MOST_PASSING]
    cdef double value, level = -INFINITY, deviations = max(sqrt(2 * log(listed)) - 0.5, 1.0)
    cdef int rank, last = <int>log2(listed) + 1
    cdef Arm i
    for rank in range(last + 1):
        top[rank] = -INFINITY
    for i in range(listed):
        value, rank = kernel.query.scores[i], last
        if value <= top[last]:
            continue
        while rank and top[rank - 1] < value:
            top[rank] = top[rank - 1]
            rank -= 1
        top[rank] = value
        level = max(level, low_quantile(kernel, kernel.query.listed[i], deviations))
    set_cutoff(kernel, max(level, top[last]))


cdef double low_quantile(ScreeningKernel kernel, Arm arm, double deviations) noexcept nogil:
    """Give the draw that lies about that many standard deviations below an arm's usual one."""
    cdef Belief belief = belief_of(kernel, arm)
    if not kernel.model.is_normal:
        belief = Belief(
            log(belief.first / belief.second), sqrt(1 / belief.first + 1 / belief.second)
        )
    return belief.first - deviations * belief.second


cdef void set_cutoff(ScreeningKernel kernel, double level) noexcept nogil:
    if not kernel.model.is_normal:
        kernel.cutoff = sat_beta_cutoff(level)
    else:
        kernel.cutoff.level = min(max(level, -1e100), 1e100)  # as a saved number must be
    kernel.tuned, kernel.built, kernel.work_since_tuning = True, False, 0
