"""A Thompson draw among many arms, with its exact chance, in time that hardly grows with them.

The range of the largest draws is cut into cells. An arm's hazard in a cell is the rise of its ln F
across it. The sums of the hazards give the chance that the largest draw falls in each cell, and
within a cell an arm wins in proportion to its hazard, as in win_probability.pyx. The sums are kept
in a tree, so changing or excluding an arm takes one walk up, and a draw one walk down.

Few draws fall in any one cell, so two arms seldom meet there. That keeps the result close to a true
Thompson draw whichever arms are excluded. Hazards are integers, so taking one out loses nothing.
"""

cimport cython
from libc.math cimport INFINITY, exp, expm1
from libc.string cimport memset

from satcore._core.selection.kernel cimport belief_of
from satcore._core.stream cimport draw_below, draw_uniform
from satcore._core.structures cimport NO_ARM
from satcore._core.workspace cimport release, resize


cdef enum:
    FAN_BITS = 4  # a node has 16 children


cdef double UNIT = 2.0 ** -26  # of a stored hazard
cdef double MOST_HAZARD = 30
cdef double DRAWS_IN_CELL = 0.35  # the most that a cell is cut for; twice as many outgrow it
cdef double WIDENING = 1.1  # of a spare cell, over the narrowest one above it
cdef double LEFT_OUT = 0.002  # the chance that the arms without a row would have had, at most
cdef double BELOW_GRID = 0.005  # the chance of a largest draw below the cells that is ignored


cdef void* zeroed(Py_ssize_t count, size_t size) except NULL nogil:
    return memset(resize(NULL, count, size), 0, count * size)


cdef inline double tail_of(double log_cdf) noexcept nogil:
    """1 - F, without an exponential for the many arms whose tails are light."""
    return -log_cdf * (1 + log_cdf / 2) if log_cdf > -0.03 else -expm1(log_cdf)


cdef double draws_above(Family family, const Posterior* posteriors, Arm size, double place,
                        double* logs) noexcept nogil:
    """The expected number of draws above a place. It leaves each posterior's ln F in `logs`."""
    cdef double total = 0
    cdef Arm i
    family.log_cdfs(posteriors, size, family.point(place), logs)
    for i in range(size):
        total += tail_of(logs[i]) * posteriors[i].copies
    return total


@cython.final
@cython.no_gc
cdef class ThompsonGrid:
    def __cinit__(self, Family family not None, int cells, bint has_spare_cells):
        self.family, self.spare_cells = family, SPARE_CELLS if has_spare_cells else 0
        self.cells = self.most_cells = min(max(cells, FEWEST_CELLS), MOST_CELLS)

    def __dealloc__(self):
        release(self.edges)
        release(self.row_of)
        release(self.hazards)
        release(self.nodes[0])
        release(self.logs)

    cdef int build(self, Kernel kernel, Arm capacity, Arm copies) except -1 nogil:
        """Cut the cells for a kernel's slots and `copies` arms without one, and fill the rows."""
        cdef Arm size = kernel.size
        cdef Posterior* posteriors = <Posterior*>resize(
            NULL, size + 1, sizeof(Posterior) + sizeof(double) + sizeof(Arm)
        )
        cdef double* logs = <double*>(posteriors + size + 1)
        cdef Arm* slots = <Arm*>(logs + size + 1)
        cdef double bottom
        cdef Arm i, contenders
        try:
            self.least_tail = LEFT_OUT / capacity
            posteriors[0], slots[0] = self.family.posterior(self.family.untried), NO_ARM
            posteriors[0].copies = copies
            for i in range(size):
                posteriors[i + 1] = self.family.posterior(belief_of(kernel, i))
                slots[i + 1] = i
            contenders = self.find_contenders(posteriors, slots, size + 1, logs, &bottom)
            self.edges = <Point*>resize(NULL, self.cells + self.spare_cells, sizeof(Point))
            self.place_edges(posteriors, contenders, logs, bottom)
            self.allocate(contenders, capacity)
            self.family.log_cdfs(posteriors, contenders, self.edges[self.cells - 1], logs)
            for i in range(1, contenders):
                if -logs[i] > self.least_tail:
                    self.row_of[slots[i]], self.slot_of[self.rows] = self.rows, slots[i]
                    self.write_row(self.rows, posteriors[i])
                    self.rows += 1
            self.family.log_cdf_along(posteriors[0], self.edges, self.cells, self.logs + 1)
        finally:
            release(posteriors)
        for i in range(self.cells):
            self.prior_hazards[i] = min(max(self.logs[i] - self.logs[i + 1], 0.0), MOST_HAZARD)
            self.prior_draws[i] = exp(self.logs[i]) * -expm1(-self.prior_hazards[i])
            # Tied draws can fill a cell however it is cut.
            self.most_draws[i] = self.draws[i] + copies * self.prior_draws[i]
            self.least_draws += 0.8 * self.most_draws[i]
            self.most_draws[i] = max(2 * self.most_draws[i], 0.5)
        self.weigh(&self.whole, copies)
        return 0

    cdef Arm find_contenders(self, Posterior* posteriors, Arm* slots, Arm size, double* logs,
                             double* bottom) noexcept nogil:
        """Keep the first posterior and those that may pass the lowest edge, and count them.

        It bisects for a place that enough draws pass, and drops arms whenever that place rises.
        """
        cdef double middle, above, low = INFINITY, high = -INFINITY
        cdef double wanted = self.cells * DRAWS_IN_CELL
        cdef Arm i, kept
        for i in range(size):
            low, high = min(low, posteriors[i].low), max(high, posteriors[i].high)
        while low < (low + high) / 2 < high:
            middle = (low + high) / 2
            above = draws_above(self.family, posteriors, size, middle, logs)
            if above < wanted:
                high = middle
                continue
            low, kept = middle, 1
            for i in range(1, size):
                posteriors[kept], slots[kept] = posteriors[i], slots[i]
                kept += -logs[i] > self.least_tail
            size = kept
            if above < 1.5 * wanted:
                break
        bottom[0] = low
        return size

    cdef void place_edges(self, const Posterior* posteriors, Arm size, double* logs,
                          double bottom) noexcept nogil:
        """Cut cells from the top down, each with about DRAWS_IN_CELL draws, and the first fewer.

        While there are spare cells, none is much wider than the narrowest above it. So leaders
        that fall into the gap below them find cells as fine as those that they have left.
        """
        cdef double top = bottom, passed = 0, wanted, place, above, low, high, width
        cdef double widest = INFINITY
        cdef int cell = 0, spare = self.spare_cells
        cdef Arm i
        for i in range(size):
            top = max(top, posteriors[i].high)
        width = (top - bottom) / 2
        while cell < self.cells:
            wanted, low, high = min(0.06 * (cell + 2), DRAWS_IN_CELL), bottom, top
            place = max(top - (min(width, widest) if spare else width), bottom)
            while True:
                above = draws_above(self.family, posteriors, size, place, logs)
                if above - passed > wanted:
                    low = place
                elif spare and place <= top - widest:
                    spare, self.cells = spare - 1, self.cells + 1
                    break
                elif above - passed < 0.75 * wanted:
                    high = place
                else:
                    break
                if not low < (low + high) / 2 < high:
                    place = low
                    above = draws_above(self.family, posteriors, size, place, logs)
                    break
                # Aim by proportion while that stays well inside the bracket, and else bisect it.
                place = top - (top - place) * min(0.9 * wanted / max(above - passed, 1e-9), 4.0)
                if not low + (high - low) / 16 < place < high or place == top:
                    place = (low + high) / 2
                if spare:
                    place = max(place, top - widest)
            self.edges[cell] = self.family.point(place)
            if place <= bottom:
                self.cells = cell + 1
                return
            width = (top - place) * 0.9 * wanted / max(above - passed, wanted / 2)
            widest = min(widest, WIDENING * (top - place))
            top, passed, cell = place, above, cell + 1

    cdef int allocate(self, Arm contenders, Arm capacity) except -1 nogil:
        cdef Py_ssize_t cells = self.cells, total = 0
        cdef Arm slot, rows = min(contenders + contenders // 4 + 32, capacity)
        cdef int level
        self.row_capacity = rows
        self.row_of = <Arm*>zeroed(capacity + 2 * <Py_ssize_t>rows, sizeof(Arm))
        self.slot_of = self.row_of + capacity
        self.excluded = <char*>(self.slot_of + rows)
        for slot in range(capacity):
            self.row_of[slot] = NO_ARM
        self.hazards = <uint32_t*>zeroed(rows * cells, sizeof(uint32_t))
        while self.levels == 0 or node_count(rows, self.levels - 1) > 1:
            total += node_count(rows, self.levels)
            self.levels += 1
        self.nodes[0] = <int64_t*>zeroed(total * cells, sizeof(int64_t))
        for level in range(1, self.levels):
            self.nodes[level] = self.nodes[level - 1] + node_count(rows, level - 1) * cells
        self.logs = <double*>zeroed(9 * cells + 1, sizeof(double))  # logs[0] stays 0: ln F(top)
        self.prior_hazards = self.logs + cells + 1
        self.prior_draws = self.prior_hazards + cells
        self.draws, self.most_draws = self.prior_draws + cells, self.prior_draws + 2 * cells
        self.whole.passed, self.whole.rates = self.draws + 2 * cells, self.draws + 3 * cells
        self.restricted.passed = self.draws + 4 * cells
        self.restricted.rates = self.draws + 5 * cells
        return 0

    cdef void write_row(self, Arm row, Posterior posterior) noexcept nogil:
        """Fill a row that is not in the tree, and add it."""
        cdef uint32_t* hazards = self.hazards + <size_t>row * self.cells
        cdef double hazard
        cdef int cell
        self.family.log_cdf_along(posterior, self.edges, self.cells, self.logs + 1)
        for cell in range(self.cells):
            hazard = self.logs[cell] - self.logs[cell + 1]
            hazards[cell] = <uint32_t>(min(hazard, MOST_HAZARD) / UNIT + 0.5) if hazard > 0 else 0
        self.add_to_tree(row, 1)
        self.add_draws(row, 1)

    cdef void add_to_tree(self, Arm row, int sign) noexcept nogil:
        cdef const uint32_t* hazards = self.hazards + <size_t>row * self.cells
        cdef int64_t* sums
        cdef int level, cell, cells = self.cells
        for level in range(self.levels):
            row >>= FAN_BITS
            sums = self.nodes[level] + <size_t>row * cells
            if sign > 0:
                for cell in range(cells):
                    sums[cell] += hazards[cell]
            else:
                for cell in range(cells):
                    sums[cell] -= hazards[cell]

    cdef void add_draws(self, Arm row, int sign) noexcept nogil:
        cdef const uint32_t* hazards = self.hazards + <size_t>row * self.cells
        cdef double hazard, share, remaining = sign
        cdef int cell
        for cell in range(self.cells):
            hazard = hazards[cell] * UNIT
            share = min(hazard / (1 + hazard / 2), 1.0)  # about 1 - exp(-hazard)
            self.draws[cell] += remaining * share
            remaining *= 1 - share

    cdef bint set_belief(self, Arm slot, Belief belief) noexcept nogil:
        cdef Posterior posterior = self.family.posterior(belief)
        cdef Arm row = self.row_of[slot]
        cdef double log_cdf
        if row == NO_ARM:
            self.family.log_cdfs(&posterior, 1, self.edges[self.cells - 1], &log_cdf)
            if -log_cdf <= self.least_tail:
                return True
            if self.rows == self.row_capacity:
                return False
            row = self.row_of[slot] = self.rows
            self.slot_of[row] = slot
            self.rows += 1
        else:
            self.add_to_tree(row, -1)
            self.add_draws(row, -1)
        self.write_row(row, posterior)
        return True

    cdef bint refresh(self, Arm copies) noexcept nogil:
        """Recompute the cells' chances after changes, and check that the cells still fit."""
        cdef bint fits = self.weigh(&self.whole, copies)
        cdef double draws, total = 0
        cdef int cell
        for cell in range(self.cells):
            draws = self.draws[cell] + copies * self.prior_draws[cell]
            self.outgrown |= not draws <= self.most_draws[cell]
            total += draws
        return fits and not self.outgrown and total >= self.least_draws

    cdef void set_excluded(self, Arm slot, bint excluded) noexcept nogil:
        cdef Arm row = self.row_of[slot]
        if row != NO_ARM:
            self.excluded[row] = excluded
            self.add_to_tree(row, -1 if excluded else 1)

    cdef bint weigh(self, CellChances* chances, Arm copies) noexcept nogil:
        """Compute the cells' chances. Return whether the largest draw surely falls in a cell."""
        cdef const int64_t* root = self.nodes[self.levels - 1]
        cdef double hazard, mass, total = 0, below = 1
        cdef int cell
        chances.size, chances.copies = 0, copies
        while chances.size < self.cells and below > BELOW_GRID / 5:
            cell = chances.size
            hazard = root[cell] * UNIT + copies * self.prior_hazards[cell]
            mass = below * (1 - exp(-hazard))
            total += mass
            below -= mass
            chances.passed[cell], chances.rates[cell] = total, mass / hazard if mass > 0 else 0
            chances.size += 1
        if below > BELOW_GRID:
            chances.size = 0
            return False
        for cell in range(chances.size):
            chances.passed[cell] /= total
            chances.rates[cell] /= total
        return True

    cdef Arm draw(self, const CellChances* chances, bitgen_t* rng) noexcept nogil:
        cdef double luck = draw_uniform(rng)
        cdef size_t node = 0, cells = self.cells
        cdef int level, cell = 0
        while chances.passed[cell] <= luck:  # the last is 1
            cell += 1
        cdef int64_t total = self.nodes[self.levels - 1][cell]
        cdef double without_slot = chances.copies * self.prior_hazards[cell]
        if total == 0 or (
            without_slot and draw_uniform(rng) * (total * UNIT + without_slot) < without_slot
        ):
            return NO_ARM
        cdef int64_t hazard, target = <int64_t>draw_below(rng, total)
        for level in range(self.levels - 2, -1, -1):
            node <<= FAN_BITS
            while target >= self.nodes[level][node * cells + cell]:
                target -= self.nodes[level][node * cells + cell]
                node += 1
        node <<= FAN_BITS
        while True:
            hazard = 0 if self.excluded[node] else self.hazards[node * cells + cell]
            if target < hazard:
                return self.slot_of[node]
            target -= hazard
            node += 1

    cdef double chance(self, const CellChances* chances, Arm slot) noexcept nogil:
        cdef double total = 0
        cdef int cell
        if slot == NO_ARM:
            for cell in range(chances.size):
                total += chances.rates[cell] * self.prior_hazards[cell]
            return total
        if self.row_of[slot] == NO_ARM:
            return 0
        cdef const uint32_t* hazards = self.hazards + <size_t>self.row_of[slot] * self.cells
        for cell in range(chances.size):
            total += chances.rates[cell] * hazards[cell]
        return total * UNIT


cdef inline Py_ssize_t node_count(Arm rows, int level) noexcept nogil:
    """The number of nodes on a level of the tree, of which 0 is the one above the rows."""
    return ((<int64_t>rows - 1) >> (FAN_BITS * (level + 1))) + 1
