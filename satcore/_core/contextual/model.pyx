"""The memory of a contextual model: a Gaussian posterior over the weights of each arm's score.

A score has an arm's own weights, and may have weights that all arms share (Li, Chu, Langford and
Schapire 2010). Without items, the own weights are for the context. With them there is only an
offset, and the shared ones are for the products of the context and the item. Pair features always
have shared weights. learning.pyx and solving.pyx change a model, and scores.pyx reads it.
"""

import numpy as np

cimport cython
from libc.math cimport log, sqrt
from libc.string cimport memcmp, memcpy, memmove, memset

from satcore._core.contextual.algebra cimport solving_room
from satcore._core.contextual.vectors cimport allocate, deallocate, rounded_up
from satcore._core.structures cimport NO_ARM

WEIGHTS_LIMIT = MOST_WEIGHTS
WATCH_SIZE, CHANGES_SIZE = sizeof(Watch) // 8, sizeof(Changes) // 8

cdef double WORTHLESS = -1e4  # stands for the logarithm of 0, and is below that of any double


cpdef Shape shape_of(Py_ssize_t context, Py_ssize_t item, Py_ssize_t pair) noexcept:
    """Work out the sizes for those of a context and an item, each with its constant, and a pair."""
    cdef Shape shape
    shape.context, shape.item, shape.pair, shape.input = context, item, pair, context + pair
    shape.own, shape.link = 1 if item else context, shape.input if item else pair
    shape.products = context * item
    shape.shared = shape.products + pair
    shape.own_stride, shape.link_stride = rounded_up(shape.own, 4), rounded_up(shape.link, 4)
    shape.shared_stride = rounded_up(shape.shared, 4)
    shape.held = 0
    if shape.shared >= FEWEST_SHARED_TO_HOLD:
        shape.held = sizeof(Held) // 8 + 4 * shape.shared_stride
    return shape


@cython.final
@cython.no_gc
cdef class Model:
    """It starts without arms and without a prior: `learning.new_model` gives it both.

    Unless its prior is fixed, it scales the pair features, and with `scales_context` the context.
    With `has_amounts` its rewards are revenue.
    """

    def __cinit__(self, int context, int item, int pair, bint logistic, double fixed_variance,
                  bint scales_context, bint has_amounts=False):
        if context < 1 or item < 0 or pair < 0 or not 0 <= fixed_variance <= 1e100:
            raise ValueError("a model's sizes and its prior's variance cannot be negative")
        self.shape = shape_of(context, item, pair)
        if max(self.shape.input, self.shape.shared) > MOST_WEIGHTS:
            raise ValueError(f"a model can have at most {MOST_WEIGHTS:,} weights")
        cdef Py_ssize_t own = self.shape.own_stride, shared = self.shape.shared_stride
        self.logistic, self.fixed_variance, self.unsolved_from = logistic, fixed_variance, NO_ARM
        self.block_size = 2 * (own + own * own + self.shape.own * self.shape.link_stride)
        self.block_size += sizeof(Watch) // 8
        self.common_size = 4 + 2 * own + 3 * shared + 2 * shared * shared + 2 * self.shape.input
        self.common_size += sizeof(Changes) // 8 + self.shape.held
        self.common = allocate(self.common_size)
        self.tallies, self.own_prior_mean = <Tallies*>self.common, self.common + 4
        self.own_prior_variance = self.own_prior_mean + own
        self.shared_prior_variance = self.own_prior_variance + own
        self.shared.moments = self.shared_prior_variance + shared
        self.shared.gram = self.shared.moments + shared
        self.shared.mean = self.shared.gram + shared * shared
        self.shared.covariance = self.shared.mean + shared
        self.scratch = allocate(solving_room(max(own, shared)) + 8 * max(own, shared))
        self.input_room = allocate(self.shape.input + 4)
        self.centres = self.shared.covariance + shared * shared
        self.factors = self.centres + self.shape.input
        self.changes = <Changes*>(self.factors + self.shape.input)
        self.held = <Held*>(self.changes + 1)
        if self.shape.held:
            self.waiting_sites = allocate(MOST_WAITING * (3 + self.shape.link))
        if has_amounts:
            self.amounts = Model.__new__(Model, context, item, pair, False, 0, scales_context)
        cdef Py_ssize_t j
        for j in range(self.shape.input):
            self.factors[j] = 1
        self.scales_context = scales_context
        self.first_unscaled = 1 if scales_context else context
        if fixed_variance:
            self.first_unscaled = self.shape.input

    def __dealloc__(self):
        deallocate(self.common)
        deallocate(self.scratch)
        deallocate(self.input_room)
        deallocate(self.waiting_sites)
        deallocate(self.counts)

    cdef int reserve(self, Arm size) except -1:
        """Make room for that many arms. All that is kept by arm is in one allocation."""
        if self.amounts is not None:
            self.amounts.reserve(size)
        if size <= self.capacity:
            return 0
        if size > 1 << 30:
            raise ValueError(f"a model can have at most {1 << 30:,} arms")
        cdef Py_ssize_t capacity = rounded_up(max(size, self.capacity + self.capacity // 4), TILE)
        cdef Py_ssize_t stride = weights_stride(self), item = self.shape.item
        cdef double* counts = allocate(capacity * (7 + item + stride + self.block_size))
        cdef double* old = self.counts
        cdef double* old_blocks = self.blocks
        cdef Arm arm
        self.counts = moved(counts, old, self.size)
        self.widths = moved(self.counts + capacity, self.widths, self.size)
        self.levels = moved(self.widths + capacity, self.levels, self.size)
        self.spreads = moved(self.levels + capacity, self.spreads, self.size)
        self.values = moved(self.spreads + capacity, self.values, self.size)
        self.log_values = moved(self.values + capacity, self.log_values, self.size)
        self.changed = <unsigned char*>moved(
            self.log_values + capacity, <double*>self.changed, self.capacity // sizeof(double)
        )
        self.tiles = moved(self.log_values + 2 * capacity, self.tiles, self.capacity * item)
        self.weights = moved(self.tiles + capacity * item, self.weights, self.size * stride)
        self.blocks, self.capacity = self.weights + capacity * stride, capacity
        for arm in range(self.size):
            if self.counts[arm]:  # the others' pages stay untouched, and so take no memory
                moved(block_of(self, arm).own.mean, old_blocks + arm * self.block_size,
                      self.block_size)
        deallocate(old)
        return 0

    cdef void append(self, const double* item, double value) noexcept nogil:
        """Add an untried arm, for which there must be room."""
        cdef Py_ssize_t j
        for j in range(self.shape.item):
            in_tiles(self.tiles, self.shape.item, self.size)[j * TILE] = item[j]
        self.size += 1
        self.summarised = False
        self.put_value(self.size - 1, value)
        self.note_posterior(self.size - 1)
        if self.amounts is not None:
            self.amounts.append(item, 1)

    cdef void put_value(self, Arm arm, double value) noexcept nogil:
        self.values[arm], self.log_values[arm] = value, log(value) if value > 0 else WORTHLESS

    cdef void take_arm(self, Arm arm, Model other, Arm source) noexcept nogil:
        """Overwrite an arm with one of a model of the same shape, which may be this one."""
        cdef Py_ssize_t stride = weights_stride(self), block_bytes = 8 * self.block_size
        if other.counts[source]:
            memcpy(block_of(self, arm).own.mean, block_of(other, source).own.mean, block_bytes)
        elif self.counts[arm]:
            memset(block_of(self, arm).own.mean, 0, block_bytes)
        self.counts[arm], self.changed[arm] = other.counts[source], other.changed[source]
        self.widths[arm], self.levels[arm] = other.widths[source], other.levels[source]
        self.spreads[arm], self.values[arm] = other.spreads[source], other.values[source]
        self.log_values[arm] = other.log_values[source]
        memmove(self.weights + arm * stride, other.weights + source * stride, 8 * stride)
        read_item(other, source, in_tiles(self.tiles, self.shape.item, arm), TILE)

    cdef void remove(self, Arm arm) noexcept nogil:
        """Drop an arm's memory. The later arms move up."""
        if self.amounts is not None:
            self.amounts.remove(arm)
        self.changes.arm = place_without(self.changes.arm, arm)
        self.changes.faller = place_without(self.changes.faller, arm)
        self.size -= 1
        for arm in range(arm, self.size):
            self.take_arm(arm, self, arm + 1)
        if self.counts[self.size]:
            memset(block_of(self, self.size).own.mean, 0, 8 * self.block_size)
        self.counts[self.size] = self.changed[self.size] = 0

    cdef void note_posterior(self, Arm arm) noexcept nogil:
        """Bring an arm's `weights` and `widths` up to date with its block, or with the prior."""
        cdef Py_ssize_t j, stride = weights_stride(self), step = 1
        cdef const double* mean = self.own_prior_mean
        cdef const double* variances = self.own_prior_variance
        cdef Gaussian own
        cdef double trace = 0
        if self.counts[arm]:
            own = block_of(self, arm).own
            mean, variances, step = own.mean, own.covariance, self.shape.own_stride + 1
        for j in range(self.shape.own):
            self.weights[arm * stride + j] = mean[j]
            trace += variances[j * step]
        self.widths[arm] = sqrt(max(trace, 0.0))

    cdef void expand(self, double* features, const double* link, Arm arm) noexcept nogil:
        """Make an arm's shared features from the linking entries of an input."""
        cdef Py_ssize_t i, j, item = self.shape.item, first_pair = self.shape.link - self.shape.pair
        cdef double factor
        read_item(self, arm, features, 1)
        for i in reversed(range(first_pair)):  # The first row holds the item until the last.
            factor = link[i]
            for j in range(item):
                features[i * item + j] = factor * features[j]
        for i in range(self.shape.pair):
            features[self.shape.products + i] = link[first_pair + i]
        for i in range(self.shape.shared, self.shape.shared_stride):
            features[i] = 0

    cdef double noise(self) noexcept nogil:
        """The variance of a reward about its score, in whose units the weights' covariances are.

        It starts near the rewards' mean square, since a few rewards can be fitted too well.
        """
        cdef Tallies* tallies = self.tallies
        if self.logistic or tallies.squares <= 1e-200:
            return 1
        cdef double count = max(tallies.observations, 1.0)
        cdef double residual = max(tallies.residual, 1e-15 * tallies.squares)
        return (residual + tallies.squares / (count * count)) / count

    cdef Model clone(self):
        """Copy it, without running any Python code."""
        cdef Model copy = self.blank_with(self.shape.context, self.shape.item)
        copy_into(copy, self)
        return copy

    cdef Model blank_with(self, Py_ssize_t context, Py_ssize_t item):
        """Make a model with these sizes, this one's options, and room for its arms."""
        cdef Model blank = Model.__new__(
            Model, context, item, self.shape.pair, self.logistic, self.fixed_variance,
            self.scales_context, self.amounts is not None,
        )
        blank.has_values, blank.detects_changes = self.has_values, self.detects_changes
        if self.amounts is not None:
            blank.amounts.detects_changes = self.detects_changes
        blank.reserve(self.size)
        return blank

    # The methods below are for a model that no other thread is changing.

    def copy(self):
        """Copy it, without holding the GIL for the length of its memory."""
        cdef Model copy = self.blank_with(self.shape.context, self.shape.item)
        with nogil:
            copy_into(copy, self)
        return copy

    def arm_counts(self):
        return copied(self.counts, self.size)

    def arm_values(self):
        return copied(self.values, self.size)

    def put_values(self, const double[::1] values not None):
        if values.shape[0] != self.size:
            raise ValueError("the values do not fit the model")
        cdef Arm arm
        for arm in range(self.size):
            self.put_value(arm, values[arm])
        self.has_values = True

    def last_change(self):
        """Give the number of changes, and the last one's arm, time and two means."""
        cdef Changes changes = self.changes[0]
        return changes.number, changes.arm, changes.at, changes.before, changes.after

    def items(self):
        """Copy the items' features, with a row for each arm."""
        rows = np.empty((self.size, self.shape.item))
        cdef double[:, ::1] view = rows
        cdef Arm arm
        for arm in range(self.size if self.shape.item else 0):
            read_item(self, arm, &view[arm, 0], 1)
        return rows

    def common_numbers(self):
        """Copy what the arms have in common, as it is laid out in memory."""
        return copied(self.common, self.common_size)

    def scaling(self):
        """Give the centres and the factors, in a form that can be compared."""
        return (<const char*>self.centres)[:16 * self.shape.input]

    def block_numbers(self, Arm arm):
        require_arm(self, arm)
        return copied(block_of(self, arm).own.mean, self.block_size)

    def put_common(self, const double[::1] numbers not None):
        if numbers.shape[0] != self.common_size:
            raise ValueError("its numbers do not fit its model")
        memcpy(self.common, &numbers[0], 8 * self.common_size)
        self.summarised = self.is_scaled = False
        cdef Py_ssize_t j
        for j in range(self.shape.input):
            self.is_scaled |= self.centres[j] != 0 or self.factors[j] != 1
        cdef Arm arm
        for arm in range(self.size):
            if not self.counts[arm]:
                self.note_posterior(arm)

    def put_block(self, Arm arm, double count, const double[::1] numbers not None):
        require_arm(self, arm)
        if numbers.shape[0] != self.block_size or not count >= 0:
            raise ValueError("its numbers do not fit its model")
        memset(block_of(self, arm).own.mean, 0, 8 * self.block_size)
        memcpy(block_of(self, arm).own.mean, &numbers[0], 8 * self.block_size if count else 0)
        self.counts[arm], self.summarised = count, False
        self.note_posterior(arm)

    def take_from(self, Model other not None, const Arm[::1] sources not None):
        """Take what another model has learned. `sources` has each arm's place there, or -1."""
        fits = memcmp(&other.shape, &self.shape, sizeof(Shape)) == 0
        if not fits or other is self or sources.shape[0] != self.size:
            raise ValueError("the models do not fit")
        self.put_common(other.common_numbers())
        cdef Arm arm
        for arm in range(self.size):
            if sources[arm] != NO_ARM:
                require_arm(other, sources[arm])
                self.take_arm(arm, other, sources[arm])
        self.unsolved_from = NO_ARM if other.unsolved_from == NO_ARM else 0
        self.changes.arm = place_among(other.changes.arm, sources)
        self.changes.faller = place_among(other.changes.faller, sources)
        if self.amounts is not None and other.amounts is not None:
            self.amounts.take_from(other.amounts, sources)


cdef double place_without(double place, Arm removed) noexcept nogil:
    return NO_ARM if place == removed else place - (place > removed)


cdef double place_among(double place, const Arm[::1] sources) noexcept:
    cdef Arm arm
    for arm in range(sources.shape[0] if place >= 0 else 0):
        if sources[arm] == place:
            return arm
    return NO_ARM


cdef void copy_into(Model copy, Model model) noexcept nogil:
    cdef Arm arm
    memcpy(copy.common, model.common, 8 * model.common_size)
    for arm in range(model.size):
        copy.take_arm(arm, model, arm)
    copy.size, copy.summarised = model.size, model.summarised
    copy.unsolved_from, copy.is_scaled = model.unsolved_from, model.is_scaled
    if model.amounts is not None:
        copy_into(copy.amounts, model.amounts)


cdef double* moved(double* to, const double* source, Py_ssize_t count) noexcept nogil:
    if count:
        memcpy(to, source, count * sizeof(double))
    return to


cdef object copied(const double* numbers, Py_ssize_t count):
    copy = np.empty(count)
    cdef double[::1] view = copy
    if count:
        moved(&view[0], numbers, count)
    return copy
