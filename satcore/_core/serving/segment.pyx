"""What a worker keeps to serve one segment: its arms' tallies and caps, ready to draw from.

It holds nothing for an arm that has never been shown, and a sync updates only the arms that have
changed. It is built anew when that is not enough, such as for a new catalogue.

A learned prior, or the pool of revenue, bears on every arm. In a large segment it is rounded, so
that it seldom changes.
"""

cimport cython
from libc.math cimport exp2
from libc.stdint cimport uint64_t
from libc.string cimport memset

from satcore._core.models.gittins cimport MOST_FITTED
from satcore._core.models.revenue cimport Pool, pool_of
from satcore._core.models.rounding cimport MOST_UNROUNDED, rounded
from satcore._core.selection.kernel cimport belief_of, request_rebuild
from satcore._core.serving.arms cimport ArmIndex
from satcore._core.serving.grid cimport FEWEST_CELLS, MOST_CELLS, SPARE_CELLS
from satcore._core.serving.permutation cimport arm_at, move_arm, reserve_swaps
from satcore._core.serving.stats cimport OPEN, figures_of, row_at
from satcore._core.serving.table cimport fill_table, make_calculator
from satcore._core.workspace cimport release, resize


cdef enum:
    MOST_IN_TABLE = 64  # slots: for more, a grid is faster
    MOST_HAZARDS = 1 << 25  # in a grid that is deepened: 128 MiB
    ROWS_AT_ONCE = 1024  # that an update takes in before requests get a turn
    GRID_ROWS_AT_ONCE = 16  # the same with a grid, in which a row takes far longer
    ROWS_LOOKED_AT = 16384  # the same for those that have not changed
    # The steps to each doubling of a rounded pool's figures. They are fine enough to move a
    # Thompson draw by at most about 0.01 in total variation.
    SIZE_STEPS = 256
    SPREAD_STEPS = 64


@cython.final
@cython.no_gc
cdef class Segment(ServedSegment):
    """`stats` may be None. `previous` is the segment that this one replaces, or None."""

    def __cinit__(self, uint64_t key, LiveRule rule not None, ArmIndex arms not None,
                  StoredStats stats, double now, Segment previous):
        cdef int cells = FEWEST_CELLS
        cdef bint outgrown = False
        self.key, self.rule, self.arms, self.built_from, self.built_at = key, rule, arms, stats, now
        self.breaking = None
        self.slots.size = self.trials.size = self.held.size = arms.size
        self.control = NO_ARM if rule.control is None else arms.catalogue.look_up(rule.control)
        if rule.model.has_amounts and stats is not None and stats.layout.figures < 4:
            raise ValueError("the statistics lack the amounts of revenue")
        self.stored_threshold = None if stats is None else stats.threshold
        self.unit_rewards = stats is None or stats.unit_rewards
        self.tracks_trials = rule.tries_untried_first or rule.trial > 0
        if previous is not None and previous.grid is not None:
            cells = previous.grid.most_cells * (4 if wants_deeper_grid(previous) else 1)
            outgrown = previous.grid.outgrown
        self.build(cells, outgrown)

    def __dealloc__(self):
        release(self.slots.cells)
        release(self.trials.cells)
        release(self.held.cells)
        release(self.cap_left)
        release(self.shares)
        release(self.table.passed)

    cdef double weight_of(self, Row* row) noexcept nogil:
        """What brings a row's figures to the time `built_at`, so that later changes only add."""
        cdef Py_ssize_t time = self.built_from.layout.time
        if not time:
            return 1
        cdef double age = self.built_at - figures_of(row)[time]
        return exp2(min(-age / self.built_from.layout.half_life, 0.02))

    cdef double figure_of(self, Row* row, Py_ssize_t column) noexcept nogil:
        """Give one of the figures that the rule learns from, less what it forgets of that."""
        cdef const double* figures = figures_of(row) + column
        cdef Py_ssize_t watch = self.built_from.layout.watch
        cdef double forgotten = figures[watch] if self.rule.forgets and watch else 0
        return figures[self.built_from.layout.recent] - forgotten

    cdef Amounts amounts_of(self, Row* row) noexcept nogil:
        cdef double weight = self.weight_of(row)
        return Amounts(
            max(self.figure_of(row, SALES) * weight, 0.0),
            max(self.figure_of(row, SQUARES) * weight, 0.0),
        )

    cdef Tally tally_of(self, Row* row) noexcept nogil:
        cdef double weight = self.weight_of(row), total = self.figure_of(row, SUM) * weight
        cdef double count = max(self.figure_of(row, SEEN) * weight, 0.0)
        if self.rule.model.least >= 0:
            total = max(total, 0.0)
        if self.unit_rewards or self.rule.model.is_rate:  # rounding may take it out of range
            total = min(max(total, 0.0), count)
        return Tally(count, total)

    cdef int build(self, int cells, bint outgrown) except -1:
        """`outgrown` says that the arms have moved too far for the previous segment's grid."""
        cdef Py_ssize_t i, rows = 0 if self.built_from is None else self.built_from.size
        cdef size_t row_bytes = sizeof(Tally) + sizeof(Amounts) + sizeof(Arm)
        cdef Tally* tallies = <Tally*>resize(NULL, rows, row_bytes)
        cdef Amounts* amounts = <Amounts*>(tallies + rows)
        cdef Arm* positions = <Arm*>(amounts + rows)
        cdef Kernel kernel = None
        cdef Row* row
        try:
            with nogil:  # no other thread can reach it yet
                for i in range(rows):
                    row = row_at(self.built_from, i)
                    row.changed = False
                    positions[i] = self.arms.position_of_id(row.id)
                    tallies[self.size] = self.tally_of(row)
                    if self.rule.model.has_amounts:
                        amounts[self.size] = self.amounts_of(row)
                    if positions[i] != NO_ARM and tallies[self.size].count > 0:
                        reserve_swaps(&self.slots, 1)
                        move_arm(&self.slots, positions[i], self.size)
                        self.size += 1
            if self.size:
                kernel = self.rule.make_kernel(tallies, amounts, self.size)
                kernel.control = NO_ARM if self.control == NO_ARM else slot_of(self, self.control)
                self.kernel, self.capacity = kernel, min(kernel.capacity, self.arms.size)
                self.cap_left = <double*>resize(NULL, self.capacity, 2 * sizeof(double))
                self.synced_cap_left = self.cap_left + self.capacity
            with nogil:
                if self.size:
                    adopt_tallies(self)
                    kernel.prepare()
                for i in range(rows):
                    if positions[i] != NO_ARM:
                        row = row_at(self.built_from, i)
                        self.set_cap(
                            positions[i], slot_of(self, positions[i]), self.tally_of(row),
                            figures_of(row)[OPEN],
                        )
                if self.size:
                    build_lazy_trees(kernel)
            if self.rule.family is not None and self.size > MOST_IN_TABLE:
                self.grid = ThompsonGrid(
                    self.rule.family, cells, outgrown and affords_spare_cells(self, cells)
                )
                with nogil:
                    self.grid.build(kernel, self.capacity, self.arms.size - self.size)
            elif self.rule.family is not None:
                self.table.passed = <double*>resize(NULL, self.capacity, sizeof(double))
                refill_table(self)
        finally:
            release(tallies)
        return 0

    cdef Py_ssize_t update(self, Py_ssize_t start) except -1:
        """Take in some changed rows of `built_from`, from that one on, and say where to go on.

        It returns 0 once all are in, and NEEDS_REBUILD if only a new segment can take them in.
        Either way this one can still serve.
        """
        cdef StoredStats stats = self.built_from
        cdef Py_ssize_t i = start, taken = 0
        cdef bint fits = True, learned = False
        cdef int outcome
        release(self.shares)
        self.shares = NULL
        if stats.unit_rewards != self.unit_rewards:
            return NEEDS_REBUILD
        cdef Py_ssize_t end = min(stats.size, start + ROWS_LOOKED_AT)
        cdef Py_ssize_t most = ROWS_AT_ONCE if self.grid is None else GRID_ROWS_AT_ONCE
        while i < end and taken < most and fits:
            if row_at(stats, i).changed:
                outcome = self.take_row(row_at(stats, i))
                fits, learned = outcome != UNFIT, learned or outcome != SAME_TALLY
                taken += 1
            i += 1
        self.has_learned |= learned
        if fits and self.has_learned and i == stats.size:
            self.has_learned, learned = False, True
            fits = readopt_tallies(self)
        if self.grid is not None:
            if learned:
                fits &= self.grid.refresh(self.arms.size - self.size)
            fits &= not wants_deeper_grid(self)
        elif learned and self.rule.family is not None:
            refill_table(self)
        if not fits:
            return NEEDS_REBUILD
        return i if i < stats.size else 0

    cdef int take_row(self, Row* row) except -1:
        cdef Arm arm = self.arms.position_of_id(row.id)
        row.changed = False
        if arm == NO_ARM:
            return SAME_TALLY
        cdef Arm slot = slot_of(self, arm)
        cdef Tally tally = self.tally_of(row)
        cdef Tally old = Tally(0, 0) if slot == NO_ARM else self.kernel.tallies[slot]
        cdef bint falls = tally.count < old.count * (1 - 1e-9)
        cdef int outcome = NEW_TALLY
        if tally.count == old.count and tally.sum == old.sum and has_amounts_of(self, slot, row):
            outcome = SAME_TALLY
        elif tally.count <= 0 or not self.rule.updates_in_place:
            return UNFIT
        elif falls and not (self.rule.forgets and tally.count >= 1):
            return UNFIT  # Only a rule that forgets lets a count fall, and the arm must stay tried.
        else:
            if slot == NO_ARM:
                if self.size == self.capacity:  # which a table also reaches at MOST_IN_TABLE
                    return UNFIT
                reserve_swaps(&self.slots, 1)
                move_arm(&self.slots, arm, self.size)
                slot = self.size
                self.size += 1
                self.kernel.append()
                if arm == self.control:
                    self.kernel.control = slot
            if not falls:
                tally.count = max(tally.count, old.count)
            self.kernel.tallies[slot] = tally
            if self.rule.model.has_amounts:
                self.kernel.amounts[slot] = self.amounts_of(row)
            self.kernel.total += tally.count - old.count
            if not self.kernel.query.excluded[slot]:
                self.kernel.update_membership(slot)
            if self.grid is not None:
                if not self.grid.set_belief(slot, belief_of(self.kernel, slot)):
                    outcome = UNFIT
        self.set_cap(arm, slot, tally, figures_of(row)[OPEN])
        return outcome

    cdef int set_cap(self, Arm arm, Arm slot, Tally tally, double open) except -1 nogil:
        cdef double left = self.rule.cap(tally, self.unit_rewards, self.arms.size) - open
        if slot != NO_ARM:
            self.cap_left[slot] = self.synced_cap_left[slot] = left
            self.bar_if_capped(slot, left)
        if self.rule.tries_untried_first:
            self.set_held(arm, tally.count < 1 and left < 1)
        return self.set_trial(arm, tally.count >= 1, left < 1)

    cdef void bar_if_capped(self, Arm slot, double left) noexcept nogil:
        """Keep an arm from the rule's pick or not, by the decisions that it may still open."""
        cdef bint barred = left < 1 and not self.rule.is_relative
        if self.kernel.query.excluded[slot] != barred:
            self.kernel.set_excluded(slot, barred)

    cdef int set_held(self, Arm arm, bint held) except -1 nogil:
        if held != is_held(self, arm):
            reserve_swaps(&self.held, 1)
            self.held_size += 1 if held else -1
            move_arm(&self.held, arm, self.held_size - held)
        return 0

    cdef int set_trial(self, Arm arm, bint tried, bint capped) except -1 nogil:
        """Move an arm to its part of `trials`. A tried arm never becomes untried here."""
        if not self.tracks_trials or index_of(&self.trials, arm) < self.tried:
            return 0
        reserve_swaps(&self.trials, 2)
        capped = tried or (capped and self.rule.tries_untried_first)
        if capped and awaits_trial(self, arm):
            move_arm(&self.trials, arm, self.tried + self.capped)
            self.capped += 1
        elif not capped and not awaits_trial(self, arm):
            self.capped -= 1
            move_arm(&self.trials, arm, self.tried + self.capped)
        if tried:
            move_arm(&self.trials, arm, self.tried)
            self.tried += 1
            self.capped -= 1
        return 0

    cdef int count_open(self, Arm arm) except -1 nogil:
        cdef Arm slot = slot_of(self, arm)
        if self.rule.tries_untried_first and is_untried(self, slot):
            self.set_trial(arm, False, True)
        if slot != NO_ARM:
            self.cap_left[slot] -= 1
            if self.cap_left[slot] < 1 and not self.kernel.query.excluded[slot]:
                self.bar_if_capped(slot, 0)
        return 0


# What take_row gives.
cdef enum:
    SAME_TALLY
    NEW_TALLY
    UNFIT


cdef inline bint has_amounts_of(Segment segment, Arm slot, Row* row) noexcept:
    """Tell whether a slot's amounts, if it has any, are those of a row."""
    if slot == NO_ARM or not segment.rule.model.has_amounts:
        return True
    cdef Amounts own = segment.kernel.amounts[slot], stored = segment.amounts_of(row)
    return own.sales == stored.sales and own.squares == stored.squares


cdef void adopt_tallies(Segment segment) noexcept nogil:
    """Derive what the rule takes from all the tallies. The kernel may then need a rebuild."""
    if segment.rule.model.has_amounts:
        repool(segment.kernel)
    if segment.rule.learns_prior:
        segment.kernel.query.among = segment.kernel.query.listed
        segment.kernel.query.among_size = sample_tried(segment, segment.kernel.query.listed)
    segment.kernel.adopt_tallies(segment.arms.size)
    segment.kernel.query.among = NULL


cdef bint readopt_tallies(Segment segment) except -1:
    """Do the same after an update, and say whether that spares the segment a rebuild."""
    cdef Kernel kernel = segment.kernel
    cdef Arm slot
    if segment.rule.learns_prior or segment.rule.model.has_amounts:
        adopt_tallies(segment)
    if not kernel.needs_rebuild:
        return True
    if segment.size > ROWS_AT_ONCE or (segment.rule.model.has_amounts and segment.grid is not None):
        # The old indices serve until a new segment is ready, so that no request waits for it.
        kernel.needs_rebuild = kernel.needs_prepare = False
        return False
    kernel.prepare()
    for slot in range(segment.size):
        segment.bar_if_capped(slot, segment.cap_left[slot])
    build_lazy_trees(kernel)
    return True


cdef void repool(Kernel kernel) noexcept nogil:
    """A new dispersion alone is ignored, since it scales every arm's evidence alike."""
    cdef Pool old = kernel.model.pool, pool = pool_of(kernel.tallies, kernel.amounts, kernel.size)
    if kernel.size > MOST_UNROUNDED:
        pool.size, pool.spread = rounded(pool.size, SIZE_STEPS), rounded(pool.spread, SPREAD_STEPS)
    if pool.size != old.size or pool.spread != old.spread or (pool.sales > 0) != (old.sales > 0):
        kernel.model.pool = pool
        request_rebuild(kernel)


cdef Arm sample_tried(Segment segment, Arm* slots) noexcept nogil:
    """List the tried arms' slots, or those at every second position, every fourth and so on.

    It goes by the positions in the catalogue, since the order of the slots differs among workers.
    """
    cdef Arm slot, i, kept, size = 0, mask = 0
    for slot in range(segment.size):
        if arm_at(&segment.slots, slot) & mask or is_untried(segment, slot):
            continue
        slots[size] = slot
        size += 1
        while size > MOST_FITTED:
            mask, kept = 2 * mask + 1, 0
            for i in range(size):
                slots[kept] = slots[i]
                kept += not arm_at(&segment.slots, slots[i]) & mask
            size = kept
    return size


cdef inline bint affords_spare_cells(Segment segment, Py_ssize_t cells) noexcept:
    """A small grid goes without them, since it is soon rebuilt."""
    return segment.size > ROWS_AT_ONCE and (cells + SPARE_CELLS) * segment.size <= MOST_HAZARDS


cdef inline bint wants_deeper_grid(Segment segment) noexcept:
    cdef Py_ssize_t cells = 4 * segment.grid.most_cells
    return segment.grid.too_shallow and cells <= MOST_CELLS and cells * segment.size <= MOST_HAZARDS


cdef int refill_table(Segment segment) except -1:
    segment.table.size, segment.table.copies = segment.size, segment.arms.size - segment.size
    return fill_table(&segment.table, make_calculator(segment.rule.family), segment.kernel)


cdef int build_lazy_trees(Kernel kernel) except -1 nogil:
    """Ask for one arm's chance, so that no request has to build the trees that this needs."""
    if kernel.query.excluded_count == kernel.size:
        return 0
    kernel.query.chances = <double*>resize(NULL, kernel.size, sizeof(double))
    memset(kernel.query.chances, 0, kernel.size * sizeof(double))
    kernel.query.probe, kernel.query.share = 0, 1
    kernel.choose()
    release(kernel.query.chances)
    kernel.query.chances = NULL
    return 0
