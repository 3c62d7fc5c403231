"""Takes the steps of Thompson sampling at a cost that follows the pulls of the leader's rivals.

Each rival has a duel, which bounds the chance that its draw beats the leader's. With the sum of
those chances a step holds a duel, so the steps between two duels are geometric, and all go to the
leader. A rival that wins its duel is played, unless a third arm's draw is higher still. So each arm
is played with just its own chance. This is thinning.

A duel holds while the two beliefs stay within some limits, and is made anew when they do not. The
limits affect only the speed, as long as they are never checked just because a duel is due: new
duels discard the wait that was drawn, and that one would be lost.
"""

cimport cython
from libc.math cimport INFINITY, cbrt, fabs, floor, isnan, log1p, sqrt
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free

from satcore._core.models.duel cimport bound_duel, draw_winner, lifted, outline_of
from satcore._core.models.family cimport Belief, Tally
from satcore._core.models.reward_model cimport belief
from satcore._core.rewards cimport draw_reward
from satcore._core.rules.screening cimport (
    is_beaten,
    screen_arm,
    screen_rivals,
    set_in_heap,
    sum_heap,
)
from satcore._core.selection.kernel cimport (
    accumulate,
    belief_of,
    mean_of,
    record,
    request_rebuild,
    sales_of,
)
from satcore._core.simulation.feeding cimport (
    feed_in_order,
    fewest_for_sum,
    keep_index,
    longest_leap,
    needs_order,
)
from satcore._core.simulation.profile cimport mean_square_from, steps_within, update_profile
from satcore._core.simulation.run cimport is_due, waits_only_for
from satcore._core.stream cimport draw_uniform, random_standard_exponential
from satcore._core.structures cimport NO_ARM, likely

cdef double MOST_DUELS = 0.65  # in a step; with more, ordinary steps are faster
cdef double CLOSE_RIVAL = 0.3  # its least share of the duels
cdef double FEWEST_PULLS = 128  # of the leader for each arm, so that new duels are not made often
cdef double GROWTH = 1.03  # of a count or a shape, after which a duel is made anew
cdef double NARROWEST = 0.002, FIRST_WIDTH = 0.03, WIDEST = 30
cdef double CUT_LEAP = 0.5  # the work of a leap that the limits cut short, in lost duels
cdef double FEWEST_LEFT = 32  # steps of a phase for each arm, which pay for new duels
cdef double SHRINKAGE = 0.99  # that the shapes of revenue may have; no other shape ever falls


@cython.final
cdef class Thinning:
    def __cinit__(self, ScreeningKernel kernel not None):
        self.kernel, self.width = kernel, FIRST_WIDTH
        self.leader = self.profile.row = NO_ARM

    def __dealloc__(self):
        free(self.rivals)
        free(self.chances)

    cdef Leap leap(self, Run run, double stretch) noexcept nogil:
        """Record the steps up to the next duel, or else that duel's step.

        It gives no steps if the rule must take ordinary ones. `stretch` is 1, but in a test.
        """
        if self.covered == 0:
            if not likely(holds(self, run)) and not renew(self, run):
                return stop(self)
            self.covered = min(self.stride, longest_leap(run))
        if self.wait < 0:
            if self.hazard_at != self.chances[1]:
                if not self.chances[1] <= MOST_DUELS:
                    return stop(self)
                self.hazard_at, self.hazard = self.chances[1], -log1p(-self.chances[1]) / stretch
            self.wait = floor(random_standard_exponential(self.kernel.query.rng) / self.hazard)
            if isnan(self.wait):
                self.wait = INFINITY
        if self.wait > 0 and waits_only_for(run, self.leader):
            return leap_to_duel(self, run)
        self.covered, self.wait = 0, self.wait - 1
        return step_on(self, run, hold_duel(self) if self.wait < 0 else self.leader)


cdef inline bint holds(Thinning self, Run run) noexcept nogil:
    """Tell whether the leader is within its limits, and will be for a whole stride."""
    if self.profile.row != run.first_row + self.leader or self.leader == NO_ARM:
        return False
    cdef Tally tally = self.kernel.tallies[self.leader]
    return (
        self.low_mark * tally.count <= tally.sum <= self.high_mark * tally.count
        and tally.count <= self.last_count
        and not self.kernel.needs_rebuild
        and (not self.kernel.model.has_amounts or sales_hold(self, tally))
    )


cdef bint sales_hold(Thinning self, Tally tally) noexcept nogil:
    """Check a belief in revenue, which depends on more than the tally, now and after zeros."""
    cdef Outline outline
    for _ in range(2):
        outline = leader_outline(self, tally)
        if outline.centre < self.limit.centre or not is_as_narrow(outline, self.limit):
            return False
        tally.count += self.stride
    return True


cdef inline Leap leap_to_duel(Thinning self, Run run) noexcept nogil:
    """Play the leader until the next duel, or for as long as the limits are sure to hold."""
    cdef double steps = min(self.wait, self.covered), total
    cdef double before = self.kernel.tallies[self.leader].sum
    cdef Leap leap = Leap(self.leader, <int64_t>steps)
    self.balance -= CUT_LEAP * (steps == self.covered)
    if needs_order(self.kernel) or (not run.rewards.bernoulli and steps < fewest_for_sum(run)):
        leap = feed_in_order(self.kernel, run, &self.profile, self.leader, steps, False)
    else:
        self.kernel.query.effort += run.rewards.values
        total = run.rewards.draw_many(self.profile.row, leap.steps, run.rng).sum
        accumulate(self.kernel, self.leader, steps, total, keep_index)
    self.wait, self.covered = self.wait - leap.steps, self.covered - leap.steps
    if self.kernel.needs_rebuild or (
        self.kernel.model.has_amounts and self.kernel.tallies[self.leader].sum != before
    ):
        self.covered = 0  # The limits allow neither for an alarm nor for a sale.
    return leap


cdef inline Arm hold_duel(Thinning self) noexcept nogil:
    """Pick a rival by its chance, and give the arm that is played."""
    cdef const double* chances = self.chances
    cdef double target = draw_uniform(self.kernel.query.rng) * chances[1]
    cdef size_t node = 1, capacity = self.kernel.capacity
    while node < capacity:
        node *= 2
        if target >= chances[node] and chances[node + 1] > 0:
            target -= chances[node]
            node += 1
    cdef Arm rival = <Arm>(node - capacity)
    cdef double value = draw_winner(
        &self.rivals[rival].duel, belief_of(self.kernel, rival),
        belief_of(self.kernel, self.leader), self.kernel.model.is_normal, self.kernel.query.rng,
    )
    if value == -INFINITY:
        self.balance += 1
        return self.leader
    return self.leader if is_beaten(self.kernel, rival, value) else rival


cdef inline Leap step_on(Thinning self, Run run, Arm arm) noexcept nogil:
    """Play an arm, and record the reward that is due: another arm's, perhaps, with a delay."""
    cdef double reward = draw_reward(run.rewards, run.first_row + arm, run.rng)
    cdef Arm due = arm
    if is_due(run, &due, &reward):
        record(self.kernel, due, reward, keep_index)
        if due != self.leader:
            update_rival(self, due)
    return Leap(arm, 1)


cdef inline void update_rival(Thinning self, Arm arm) noexcept nogil:
    """Follow a rival's new reward. One that holds many of the duels is not worth screening."""
    cdef size_t node = <size_t>self.kernel.capacity + arm
    screen_arm(self.kernel, arm, self.chances[node] < CLOSE_RIVAL * self.chances[1])
    if not rival_holds(self, arm):
        set_in_heap(self.chances, node, bound_rival(self, arm))
        self.wait = -1


cdef inline bint rival_holds(Thinning self, Arm arm) noexcept nogil:
    cdef const Rival* rival = &self.rivals[arm]
    cdef Outline outline = rival_outline(self, arm)
    cdef Tally tally = self.kernel.tallies[arm]
    return (
        rival.stale <= outline.centre <= rival.limit.centre
        and is_as_narrow(outline, rival.limit)
        and outline.first <= GROWTH * rival.limit.first
        and outline.second <= GROWTH * rival.limit.second
        and tally.sum <= rival.highest * tally.count
    )


cdef double bound_rival(Thinning self, Arm arm) noexcept nogil:
    """Make a rival's duel, and give its chance: infinite if the rule would not draw at all."""
    cdef Rival* rival = &self.rivals[arm]
    cdef Outline outline = rival_outline(self, arm)
    # This width about balances the duels that it loses against those that are made anew.
    cdef double width = deviation(self, outline) / cbrt(1000 + self.kernel.tallies[arm].count)
    rival.highest = self.kernel.draws_up_to(arm)
    rival.stale, rival.limit = outline.centre - width, widened(self, outline)
    rival.limit.centre += width
    rival.duel = bound_duel(rival.limit, self.limit, self.kernel.model.is_normal)
    self.kernel.query.effort += 2
    return INFINITY if isnan(rival.highest) else rival.duel.chance


cdef bint renew(Thinning self, Run run) noexcept nogil:
    """Make all the duels anew, for the leader or else the last arm played, if they are worth it."""
    cdef Arm arm, leader = run.latest if self.leader == NO_ARM else self.leader
    cdef size_t capacity = self.kernel.capacity
    cdef double total = 0
    if (
        self.kernel.needs_rebuild
        or self.kernel.tallies[leader].count < FEWEST_PULLS * (self.kernel.size + 4)
        or longest_leap(run) < FEWEST_LEFT * self.kernel.size
        or not reserve(self)
    ):
        return False
    if self.leader != NO_ARM:
        # Widen the limits unless their lost duels cost more than the cut leaps and this renewal.
        self.width *= 1.25 if self.balance < self.kernel.size else 0.8
        self.width = min(max(self.width, NARROWEST), WIDEST)
    self.balance = 0
    update_profile(&self.profile, run, leader)
    if not bound_leader(self, leader):
        return False
    for arm in range(self.kernel.size):
        self.chances[capacity + arm] = 0 if arm == leader else bound_rival(self, arm)
        total += self.chances[capacity + arm]
        if not total <= MOST_DUELS:
            self.width = max(self.width / 2, min(self.width, FIRST_WIDTH))
            return False
    sum_heap(self.chances, capacity)
    self.leader, self.wait, self.hazard_at = leader, -1, -1
    screen_rivals(self.kernel, leader)
    return not self.kernel.model.has_amounts or sales_hold(self, self.kernel.tallies[leader])


cdef bint bound_leader(Thinning self, Arm leader) noexcept nogil:
    """Set the leader's limits, and tell whether the rule draws while it is within them."""
    cdef double count = self.kernel.tallies[leader].count, mean = mean_of(self.kernel, leader)
    cdef double highest = self.kernel.draws_up_to(leader)
    cdef Belief found = belief_of(self.kernel, leader)
    if not highest >= mean:
        return False
    cdef double variance = mean_square_from(&self.profile, mean)
    cdef double margin = self.width * sqrt(variance / count) + 1e-12 * fabs(mean)
    cdef double lowest = mean - 2 * margin  # that the mean can be within a stride
    self.low_mark, self.high_mark = mean - margin, mean + min(margin, (highest - mean) / 2)
    self.last_count = GROWTH * count
    self.stride = min(
        steps_within(&self.profile, Tally(count, self.low_mark * count), lowest, 1),
        steps_within(&self.profile, Tally(count, self.high_mark * count), highest, -1),
        self.last_count - count,
    )
    self.limit = widened(self, outline_of(found, self.kernel.model.is_normal))
    if self.kernel.model.has_amounts:
        self.stride = min(self.stride, count * margin / mean / 2)
        self.limit.centre *= 1 - 2 * margin / mean
    else:
        self.limit.centre = min(
            centre_at(self, count, lowest), centre_at(self, self.last_count + self.stride, lowest)
        )
    self.stride = 1 + floor(self.stride)  # the last reward of a leap may leave the limits
    return self.stride >= 1 and (self.kernel.model.is_normal or min(found.first, found.second) >= 1)


cdef Leap stop(Thinning self) noexcept nogil:
    """Go back to ordinary steps, for which the rule's indices must be made anew."""
    if self.leader != NO_ARM:
        request_rebuild(self.kernel)
    self.leader, self.covered = NO_ARM, 0
    return Leap(0, 0)


cdef bint reserve(Thinning self) noexcept nogil:
    if self.rivals == NULL:
        self.rivals = <Rival*>calloc(self.kernel.capacity, sizeof(Rival))
    if self.chances == NULL:
        self.chances = <double*>calloc(self.kernel.capacity, 2 * sizeof(double))
    return self.rivals != NULL and self.chances != NULL


cdef inline Outline rival_outline(Thinning self, Arm arm) noexcept nogil:
    cdef bint is_normal = self.kernel.model.is_normal
    return outline_of(lifted(belief_of(self.kernel, arm), is_normal), is_normal)


cdef inline Outline leader_outline(Thinning self, Tally tally) noexcept nogil:
    cdef Belief found = belief(&self.kernel.model, tally, sales_of(self.kernel, self.leader))
    return outline_of(found, False)


cdef inline double centre_at(Thinning self, double count, double mean) noexcept nogil:
    if self.kernel.model.is_rate:
        mean = min(max(mean, 0.0), 1.0)
    cdef Belief found = belief(&self.kernel.model, Tally(count, count * mean), 0)
    return outline_of(found, self.kernel.model.is_normal).centre


cdef inline double deviation(Thinning self, Outline outline) noexcept nogil:
    """Give about the standard deviation of a draw, in the unit of the centre."""
    if self.kernel.model.is_normal:
        return 1 / sqrt(outline.first)
    return outline.centre * sqrt(1 / outline.first + 1 / outline.second)


cdef inline Outline widened(Thinning self, Outline outline) noexcept nogil:
    cdef double factor = SHRINKAGE if self.kernel.model.has_amounts else 1
    return Outline(outline.centre, factor * outline.first, factor * outline.second)


cdef inline bint is_as_narrow(Outline outline, Outline limit) noexcept nogil:
    return outline.first >= limit.first and outline.second >= limit.second
