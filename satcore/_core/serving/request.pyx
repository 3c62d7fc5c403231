"""Draws one request's arms from a segment, by the steps in live_rule.pyx, with their propensities.

A propensity adds up the arm's chances under every step, so it is the true chance of the draw.
"""

cimport cython
from libc.string cimport memset

from satcore._core.selection.catalogue cimport Catalogue
from satcore._core.selection.eligibility cimport close_eligibility, drop_arm, open_eligibility
from satcore._core.selection.exploring cimport mixed
from satcore._core.serving.permutation cimport arm_at
from satcore._core.serving.segment cimport awaits_trial, is_untried, slot_of
from satcore._core.serving.table cimport (
    chance_in_table,
    draw_from_table,
    fill_table,
    make_calculator,
)
from satcore._core.stream cimport draw_below, draw_uniform
from satcore._core.structures cimport NO_ARM
from satcore._core.workspace cimport release, resize

# While excluded arms hold less of a table than this, the other arms keep their proportions.
cdef double MOST_RULED_OUT = 0.02


cdef enum:  # the kinds of arm that are drawn uniformly
    ANY
    UNTRIED
    AWAITING
    SLOTLESS


cdef int require_type(Catalogue catalogue, list exclude) except -1:
    """Refuse an excluded arm of the wrong type, which would else pass for an unknown one."""
    cdef type expected = type(catalogue.keys[0])
    for key in exclude:
        if type(key) is not expected:
            raise TypeError(f"the arms are of type {expected.__name__}, but exclude has {key!r}")
    return 0


@cython.final
@cython.no_gc
cdef class Request:
    """One object serves all of a worker's requests, in turn, so that its scratch is reused."""

    def __dealloc__(self):
        release(self.chances)

    cdef int reserve(self, Py_ssize_t size) except -1:
        cdef size_t entry_bytes = 2 * sizeof(double) + 2 * sizeof(Arm)
        if size >= self.capacity:
            self.chances = <double*>resize(self.chances, size + 1, entry_bytes)
            self.capacity = size + 1
            memset(self.chances, 0, self.capacity * sizeof(double))
            self.own_table.passed = self.chances + self.capacity
            self.own_table.slots = <Arm*>(self.own_table.passed + self.capacity)
            self.uncapped = self.own_table.slots + self.capacity
        return 0

    cdef int open(self, Segment segment, list among, list exclude, Py_ssize_t picks,
                  bint listed) except -1:
        cdef Arm i, size = segment.arms.size
        if exclude is not None:
            require_type(segment.arms.catalogue, exclude)
        self.reserve(segment.capacity)
        if segment.rule.family is not None:
            if self.calculator is None:
                self.calculator = make_calculator(segment.rule.family)
            self.calculator.family = segment.rule.family
        open_eligibility(
            &self.eligible, segment.arms.catalogue, among, exclude, picks, False, listed
        )
        self.segment, self.rng = segment, segment.rule.stream.rng
        self.effort, self.weighed_at, self.excluded_from_grid = 0, -1, 0
        self.table = NULL
        if self.eligible.listed != NULL:
            self.untried = self.awaiting = self.slotless = 0
            for i in range(self.eligible.size):
                self.count(self.eligible.listed[i], 1)
            return 0
        self.untried, self.slotless = size - segment.tried, size - segment.size
        self.awaiting = self.untried - segment.capped
        for i in range(self.eligible.excluded_size):
            self.exclude(self.eligible.excluded[i])
        return 0

    cdef void count(self, Arm arm, int sign) noexcept nogil:
        """Add an arm to the numbers of eligible arms of each kind, or take it off."""
        cdef Arm slot = slot_of(self.segment, arm)
        self.slotless += sign * (slot == NO_ARM)
        if self.segment.tracks_trials and is_untried(self.segment, slot):
            self.untried += sign
            self.awaiting += sign * awaits_trial(self.segment, arm)

    cdef void exclude(self, Arm arm) noexcept nogil:
        cdef Arm slot = slot_of(self.segment, arm)
        self.segment.arms.excluded[arm] = True
        self.count(arm, -1)
        if self.eligible.listed == NULL and slot != NO_ARM:
            if not self.segment.kernel.query.excluded[slot]:
                self.segment.kernel.set_excluded(slot, True)

    cdef void drop(self, Arm arm) noexcept nogil:
        """Rule out a slate's pick. Call it before the pick counts against its cap."""
        if self.eligible.listed != NULL:  # it searches the list, at far less than a step an arm
            self.effort += self.eligible.size // 256
        drop_arm(&self.eligible, arm)
        self.exclude(arm)

    cdef void drop_breaking(self) noexcept nogil:
        """Rule out the arms that break a limit, the worst first, while any other is eligible.

        The request must have been opened with room for them among its picks.
        """
        cdef Arm i, arm
        for i in range(self.segment.breaking.shape[0]):
            arm = self.segment.breaking[i]
            if self.eligible.size > 1 and is_eligible(self, arm):
                self.drop(arm)

    cdef void close(self) noexcept:
        cdef Arm i, slot
        for i in range(self.eligible.excluded_size):
            self.segment.arms.excluded[self.eligible.excluded[i]] = False
            slot = slot_of(self.segment, self.eligible.excluded[i])
            if slot == NO_ARM:
                continue
            self.segment.bar_if_capped(slot, self.segment.cap_left[slot])
            if i < self.excluded_from_grid:
                self.segment.grid.set_excluded(slot, False)
        if self.segment.size:
            self.segment.kernel.query.among = NULL
        close_eligibility(&self.eligible)

    cdef Arm draw(self, double* propensity) except -1 nogil:
        """Draw an eligible arm, and give its propensity."""
        cdef double explore = self.segment.rule.explore
        cdef double trial = self.segment.rule.trial if self.untried > 0 else 0
        cdef bint by_trial = self.awaiting > 0 and self.prefers_untried(self.segment.cap_left)
        cdef bint by_rule = not by_trial and self.offer_uncapped(self.segment.cap_left)
        cdef double chance = -1, luck = draw_uniform(self.rng)
        cdef Arm slot, arm = NO_ARM
        if luck < explore:
            arm = self.draw_uniform_arm(ANY)
        elif luck < explore + trial:
            arm = self.draw_uniform_arm(UNTRIED)
        elif by_trial:
            arm = self.draw_uniform_arm(AWAITING)
        elif by_rule:
            slot = self.segment.kernel.choose()
            by_rule = slot != NO_ARM
            if by_rule:
                arm = arm_at(&self.segment.slots, slot)
        if arm == NO_ARM and self.segment.rule.family is None:
            arm = self.draw_uniform_arm(ANY)
        elif arm == NO_ARM:
            arm = self.draw_thompson()

        slot = slot_of(self.segment, arm)
        if by_trial:
            chance = <double>awaits_trial(self.segment, arm) / self.awaiting
        elif by_rule:
            chance = self.chance_by_rule(slot)
        if chance < 0 and self.segment.rule.family is None:
            chance = 1.0 / self.eligible.size
        elif chance < 0:
            chance = self.chance_by_thompson(slot)
        cdef bint on_trial = trial > 0 and is_untried(self.segment, slot)
        chance = mixed(chance, explore, trial, self.eligible.size, self.untried, on_trial)
        propensity[0] = min(chance, 1.0)
        if self.segment.size:
            self.effort += self.segment.kernel.query.effort
            self.segment.kernel.query.effort = 0
        return arm

    cdef bint prefers_untried(self, const double* cap_left) noexcept nogil:
        """Tell whether the rule would play an untried arm, if one is eligible and under its cap."""
        if not (self.segment.rule.weighs_untried and self.segment.size):
            return self.segment.rule.tries_untried_first
        self.offer_uncapped(cap_left)
        return self.segment.kernel.prefers_untried()

    cdef bint offer_uncapped(self, const double* cap_left) noexcept nogil:
        """Point the kernel at the eligible arms under their caps, and say whether it may pick."""
        cdef Arm i, slot, size = 0
        if not self.segment.size:
            return False
        if self.eligible.listed == NULL:
            size = self.segment.size - self.segment.kernel.query.excluded_count
        else:
            for i in range(self.eligible.size):
                slot = slot_of(self.segment, self.eligible.listed[i])
                if slot != NO_ARM and not self.segment.kernel.query.excluded[slot]:
                    self.uncapped[size] = slot
                    size += 1
            self.segment.kernel.query.among = self.uncapped
            self.segment.kernel.query.among_size = size
            self.effort += self.eligible.size
        if not size or not self.segment.rule.is_relative:
            return size > 0
        self.segment.kernel.has_absent_rivals = self.slotless > 0
        slot = self.segment.kernel.choose()
        return slot != NO_ARM and cap_left[slot] >= 1

    cdef Arm draw_uniform_arm(self, int kind) noexcept nogil:
        """Draw an eligible arm of a kind, of which there must be one, by rejecting the others."""
        cdef Arm arm, first = 0, size = self.segment.arms.size
        if kind == SLOTLESS:
            first = self.segment.size
        elif kind != ANY:
            first = self.segment.tried + (self.segment.capped if kind == AWAITING else 0)
        while self.eligible.listed == NULL:
            arm = first + <Arm>draw_below(self.rng, size - first)
            if kind != ANY:
                arm = arm_at(&self.segment.slots if kind == SLOTLESS else &self.segment.trials, arm)
            if not self.segment.arms.excluded[arm]:
                return arm
            self.effort += 1
        while True:
            arm = self.eligible.listed[draw_below(self.rng, self.eligible.size)]
            if (
                kind == ANY
                or (kind == UNTRIED and is_untried(self.segment, slot_of(self.segment, arm)))
                or (kind == AWAITING and awaits_trial(self.segment, arm))
                or (kind == SLOTLESS and slot_of(self.segment, arm) == NO_ARM)
            ):
                return arm

    cdef double chance_by_rule(self, Arm slot) noexcept nogil:
        """The chance that the kernel picks a slot, or -1 if it leaves the pick to step 5."""
        cdef Arm probe = 0 if slot == NO_ARM else slot
        self.chances[probe] = 0
        self.segment.kernel.query.chances, self.segment.kernel.query.share = self.chances, 1
        self.segment.kernel.query.probe = probe
        cdef bint picks = self.segment.kernel.choose() != NO_ARM
        self.segment.kernel.query.chances = NULL
        if not picks:
            return -1
        return 0 if slot == NO_ARM else self.chances[slot]

    cdef int weigh(self) except -1 nogil:
        """Bring the Thompson draw up to date with the eligible arms."""
        cdef Arm slot, excluded = self.eligible.excluded_size
        if self.weighed_at == excluded:
            return 0
        self.cells = NULL
        if self.segment.grid is not None and self.eligible.listed == NULL and self.table == NULL:
            while self.excluded_from_grid < excluded:
                slot = slot_of(self.segment, self.eligible.excluded[self.excluded_from_grid])
                if slot != NO_ARM:
                    self.segment.grid.set_excluded(slot, True)
                self.excluded_from_grid += 1
            self.cells = &self.segment.grid.whole
            if excluded:
                self.cells = &self.segment.grid.restricted
                self.segment.grid.weigh(&self.segment.grid.restricted, self.slotless)
                self.effort += self.segment.grid.cells
            if self.cells.size == 0:
                self.segment.grid.too_shallow, self.cells = True, NULL
        if self.cells == NULL:
            self.weigh_table()
        self.weighed_at = excluded
        return 0

    cdef int weigh_table(self) except -1 nogil:
        """Keep the table in use while little of it is ruled out, and else compute a new one."""
        cdef Arm i, slot, size = 0, counted = self.weighed_at
        if self.table == NULL and self.segment.grid is None and self.eligible.listed == NULL:
            self.table, self.ruled_out, counted = &self.segment.table, 0, 0
        if self.table != NULL:
            for i in range(counted, self.eligible.excluded_size):
                slot = slot_of(self.segment, self.eligible.excluded[i])
                self.ruled_out += chance_in_table(self.table, slot)
            if self.ruled_out < MOST_RULED_OUT:
                return 0
        if self.eligible.listed != NULL:
            for i in range(self.eligible.size):
                slot = self.own_table.slots[size] = slot_of(self.segment, self.eligible.listed[i])
                size += slot != NO_ARM
        else:
            for slot in range(self.segment.size):
                self.own_table.slots[size] = slot
                size += not self.segment.arms.excluded[arm_at(&self.segment.slots, slot)]
        self.own_table.size, self.own_table.copies = size, self.slotless
        fill_table(&self.own_table, self.calculator, self.segment.kernel)
        self.table, self.ruled_out = &self.own_table, 0
        self.effort += 16 * <int64_t>size
        return 0

    cdef Arm draw_thompson(self) except -1 nogil:
        cdef Arm slot
        self.weigh()
        if self.cells != NULL:
            slot = self.segment.grid.draw(self.cells, self.rng)
            if slot == NO_ARM:
                return self.draw_uniform_arm(SLOTLESS)
            return arm_at(&self.segment.slots, slot)
        while True:  # the table may still hold some arms that have been ruled out
            slot = draw_from_table(self.table, self.rng)
            if slot == NO_ARM:
                if <Arm>draw_below(self.rng, self.table.copies) < self.slotless:
                    return self.draw_uniform_arm(SLOTLESS)
            elif not self.segment.arms.excluded[arm_at(&self.segment.slots, slot)]:
                return arm_at(&self.segment.slots, slot)

    cdef double chance_by_thompson(self, Arm slot) except -1 nogil:
        self.weigh()
        if self.cells != NULL:
            return self.segment.grid.chance(self.cells, slot)
        return chance_in_table(self.table, slot) / (1 - self.ruled_out)


cdef bint is_eligible(Request request, Arm arm) noexcept nogil:
    if request.eligible.listed == NULL:
        return not request.segment.arms.excluded[arm]
    cdef Arm half, low = 0, size = request.eligible.size
    while size > 1:
        half = size // 2
        low += half if request.eligible.listed[low + half] <= arm else 0
        size -= half
    return request.eligible.listed[low] == arm
