"""Reads a model for one request: first the candidates' means, and their deviations only on demand.

The means are exact. With items, the deviation takes three parts as independent: the score at the
mean context, the effect of this context's distance from that, and the effect of the pair. That cuts
its cost for each candidate from the square of all the shared weights to that of an item's features.
"""

cimport cython
from libc.math cimport sqrt
from libc.string cimport memmove, memset

from satcore._core.contextual.model cimport (
    Block,
    Shape,
    block_of,
    read_item,
    scaled,
    weights_stride,
)
from satcore._core.contextual.vectors cimport (
    LEAST_VARIANCE,
    TILE,
    allocate,
    deallocate,
    in_tiles,
    rounded_up,
    vectors,
)

DROPPED = -1e300


@cython.final
@cython.no_gc
cdef class Scores:
    """It is scratch memory, for one request at a time."""

    def __dealloc__(self):
        deallocate(self.means)

    cdef int reserve(self, Model model, Arm size) except -1:
        """Make room for that many candidates of a model."""
        cdef Py_ssize_t width = max(model.shape.input, model.shape.shared) + 4
        cdef Py_ssize_t item = max(model.shape.item, model.shape.pair)
        if size <= self.capacity and width <= self.width and item <= self.item:
            return 0
        cdef Py_ssize_t capacity = max(rounded_up(size + size // 8, TILE), self.capacity, TILE)
        width, item = max(rounded_up(width, 4), self.width), max(item, self.item)
        cdef double* memory = allocate(capacity * (10 + item) + width * (2 * item + 4))
        deallocate(self.means)
        self.capacity, self.width, self.item = capacity, width, item
        self.means, self.deviations, self.chances = memory, memory + capacity, memory + 2 * capacity
        self.places = <Arm*>(memory + 3 * capacity)
        self.pair_rows, self.spare = self.places + capacity, memory + 4 * capacity
        self.tiles = memory + 10 * capacity
        self.context_room = self.tiles + item * capacity
        self.forms = self.context_room + width
        return 0

    cdef void open(self, Model model, const double* context, const Arm* arms, Arm size,
                   const double* pairs) noexcept nogil:
        """Work out the means of some arms of a solved model."""
        cdef Shape* shape = &model.shape
        cdef Arm place
        context = scaled(model, context, shape.context, self.context_room)
        self.model, self.context, self.arms, self.pairs = <void*>model, context, arms, pairs
        self.size, self.remaining, self.ruled_out = size, size, 1
        self.padded, self.has_deviations, self.untried_variance = rounded_up(size, TILE), False, -1
        if shape.item:
            score_items(self, model)
        else:
            if shape.shared and not model.summarised:
                summarise_own(self, model)
            if shape.own > 1:
                vectors.dots(self.means, model.weights, shape.own_stride, arms, size, context,
                             shape.own_stride)
            else:
                memmove(self.means, by_place(self, model.weights, self.means), 8 * size)
        if shape.pair:
            add_pair_means(self, model)
        for place in range(size, self.padded):
            self.means[place] = DROPPED

    cdef double deviation(self, Arm place) noexcept nogil:
        """One candidate's. With shared weights it costs less to work out all at once."""
        if (<Model>self.model).shape.shared and not self.has_deviations:
            self.fill_deviations()
        if self.has_deviations:
            return self.deviations[place]
        cdef double variance = own_variance(self, <Model>self.model, arm_at(self, place))
        return sqrt(max(variance, LEAST_VARIANCE)) * self.noise_deviation

    cdef void fill_deviations(self) noexcept nogil:
        if not self.has_deviations:
            fill_variances(self, <Model>self.model)
            vectors.roots(self.deviations, self.padded, sqrt((<Model>self.model).noise()))
            self.has_deviations = True


cdef inline double own_variance(Scores scores, Model model, Arm arm) noexcept nogil:
    """The variance that an arm's own weights give its score, in a model without items."""
    cdef Py_ssize_t j
    if scores.untried_variance < 0:
        scores.untried_variance, scores.noise_deviation = 0, sqrt(model.noise())
        for j in range(model.shape.own):
            scores.untried_variance += (
                model.own_prior_variance[j] * scores.context[j] * scores.context[j]
            )
    if not model.counts[arm]:
        return scores.untried_variance
    if model.shape.own == 1:
        return model.widths[arm] * model.widths[arm]
    return vectors.quadratic(
        block_of(model, arm).own.covariance, model.shape.own_stride, scores.context
    )


cdef void fill_variances(Scores scores, Model model) noexcept nogil:
    cdef Shape* shape = &model.shape
    cdef Arm place
    cdef Py_ssize_t i
    cdef double* distance = scores.forms
    if shape.item:
        mean_context(model, distance)
        for i in range(shape.context):
            distance[i] = scores.context[i] - distance[i]
        vectors.tile_quadratics(
            scores.deviations, by_place(scores, model.levels, scores.deviations),
            model.tiles if scores.arms == NULL else scores.tiles, scores.padded,
            item_form(scores, model, distance), shape.item,
        )
    else:
        for place in range(scores.size):
            scores.deviations[place] = own_variance(scores, model, arm_at(scores, place))
    if shape.pair:
        add_pair_variances(scores, model)
    for place in range(scores.size, scores.padded):
        scores.deviations[place] = 1


cdef const double* by_place(Scores scores, const double* by_arm, double* room) noexcept nogil:
    cdef Arm place
    if scores.arms == NULL:
        return by_arm
    for place in range(scores.padded):
        room[place] = by_arm[scores.arms[place]] if place < scores.size else 0
    return room


cdef void summarise_own(Scores scores, Model model) noexcept nogil:
    """Take off the candidates' own weights what the pair features' weights explain."""
    cdef Shape* shape = &model.shape
    cdef Py_ssize_t j, stride = weights_stride(model)
    cdef Block first = block_of(model, 0)
    cdef Arm place, arm
    for j in range(shape.own):
        vectors.dots(scores.spare, first.gains + j * shape.link_stride, model.block_size,
                     scores.arms, scores.size, model.shared.mean, shape.link_stride)
        for place in range(scores.size):
            arm = arm_at(scores, place)
            if model.counts[arm]:
                model.weights[arm * stride + j] = (
                    first.own.mean[arm * model.block_size + j] - scores.spare[place]
                )
    model.summarised = scores.arms == NULL


cdef void add_pair_means(Scores scores, Model model) noexcept nogil:
    """Add the pairs' effects. It scales the weights, since there are fewer of them than pairs."""
    cdef Shape* shape = &model.shape
    cdef const double* weights = model.shared.mean + shape.products
    cdef double at_centres = 0
    cdef Py_ssize_t j
    cdef Arm place
    if model.is_scaled:
        for j in range(shape.pair):
            scores.forms[j] = weights[j] * model.factors[shape.context + j]
            at_centres += scores.forms[j] * model.centres[shape.context + j]
        weights = scores.forms
    vectors.dots(scores.spare, scores.pairs, shape.pair,
                 NULL if scores.arms == NULL else scores.pair_rows, scores.size, weights,
                 shape.pair)
    for place in range(scores.size if at_centres else 0):
        scores.spare[place] -= at_centres
    vectors.add_scaled(scores.means, 1, scores.spare, scores.size)


cdef void add_pair_variances(Scores scores, Model model) noexcept nogil:
    cdef Shape* shape = &model.shape
    cdef Py_ssize_t i, j, width = shape.pair, stride = shape.shared_stride
    cdef double* unabsorbed = scores.forms
    cdef double* form = unabsorbed + scores.width
    cdef const double* covariance = model.shared.covariance + shape.products * (stride + 1)
    cdef const double* centres = model.centres + shape.context
    cdef const double* factors = model.factors + shape.context
    cdef const double* pair
    cdef const double* gains
    cdef double* entries
    cdef Arm place, arm
    memset(scores.tiles + (scores.padded - TILE) * width, 0, TILE * width * sizeof(double))
    for place in range(scores.size):
        arm, pair = arm_at(scores, place), pair_at(scores, place, width)
        gains = block_of(model, arm).gains + shape.link - width
        entries = in_tiles(scores.tiles, width, place)
        if model.is_scaled:
            for j in range(width):
                unabsorbed[j] = (pair[j] - centres[j]) * factors[j]
            pair = unabsorbed
        if shape.own > 1 and model.counts[arm]:
            for j in range(width):
                unabsorbed[j] = pair[j]
            for i in range(1, shape.own):
                vectors.add_scaled(unabsorbed, -scores.context[i], gains + i * shape.link_stride,
                                   width)
            pair = unabsorbed
        for j in range(width):
            entries[j * TILE] = pair[j] - gains[j]
    for i in range(width):
        for j in range(i):
            form[i * width + j] = 2 * covariance[i * stride + j]
        form[i * width + i] = covariance[i * stride + i]
    vectors.tile_quadratics(scores.deviations, scores.deviations, scores.tiles, scores.padded, form,
                            width)


cdef void score_items(Scores scores, Model model) noexcept nogil:
    cdef Shape* shape = &model.shape
    cdef const double* tiles = model.tiles
    cdef double* tastes = scores.forms  # this context's weight for each of an item's features
    cdef Py_ssize_t i
    cdef Arm place
    if scores.arms != NULL:
        tiles = scores.tiles
        memset(scores.tiles + max(scores.padded - TILE, 0) * shape.item, 0,
               TILE * shape.item * sizeof(double))
        for place in range(scores.size):
            read_item(model, scores.arms[place], in_tiles(scores.tiles, shape.item, place), TILE)
    if not model.summarised:
        summarise_items(scores, model, tiles)
    memset(tastes, 0, shape.item * sizeof(double))
    for i in range(shape.context):
        vectors.add_scaled(tastes, scores.context[i], model.shared.mean + i * shape.item,
                           shape.item)
    vectors.tile_dots(scores.means, by_place(scores, model.weights, scores.means), tiles,
                      scores.padded, tastes, shape.item)


cdef void summarise_items(Scores scores, Model model, const double* tiles) noexcept nogil:
    """Work out the candidates' offsets, and their scores' variances at the mean context."""
    cdef Shape* shape = &model.shape
    cdef double explained, unabsorbed
    cdef Block block
    cdef Py_ssize_t i
    cdef Arm tile, first, place, arm
    mean_context(model, scores.forms)
    vectors.tile_quadratics(scores.spare, NULL, tiles, scores.padded,
                            item_form(scores, model, scores.forms), shape.item)
    cdef double tile_effects[TILE]
    cdef double tile_explained[TILE]
    for tile in range(scores.padded // TILE):
        first = tile * TILE
        memset(tile_explained, 0, sizeof(tile_explained))
        for i in range(shape.context):
            vectors.tile_dots(tile_effects, NULL, tiles + first * shape.item, TILE,
                              model.shared.mean + i * shape.item, shape.item)
            for place in range(first, min(first + TILE, scores.size)):
                arm = arm_at(scores, place)
                if model.counts[arm]:
                    tile_explained[place - first] += (
                        block_of(model, arm).gains[i] * tile_effects[place - first]
                    )
        for place in range(first, min(first + TILE, scores.size)):
            arm, unabsorbed = arm_at(scores, place), 1
            if model.counts[arm]:
                block = block_of(model, arm)
                explained = tile_explained[place - first] + vectors.dot(
                    block.gains + shape.context, model.shared.mean + shape.products, shape.pair
                )
                model.weights[arm], unabsorbed = block.own.mean[0] - explained, 1 - block.gains[0]
            model.levels[arm] = (
                model.widths[arm] * model.widths[arm]
                + unabsorbed * unabsorbed * scores.spare[place]
            )
    model.summarised = scores.arms == NULL


cdef void mean_context(Model model, double* context) noexcept nogil:
    """The mean of the contexts so far, each weighed by its site's precision."""
    cdef Py_ssize_t i, step = model.shape.item * model.shape.shared_stride
    cdef double total = model.shared.gram[0]
    context[0] = 1
    for i in range(1, model.shape.context):
        context[i] = model.shared.gram[i * step] / total if total > 1e-9 else 0


cdef const double* item_form(Scores scores, Model model, const double* context) noexcept nogil:
    """The quadratic form that gives the variance of an item's products with this context.

    It reads only the lower half of the shared covariance.
    """
    cdef Py_ssize_t i, j, k, item = model.shape.item, stride = model.shape.shared_stride
    cdef double* sums = scores.forms + scores.width  # over the rows of one feature of the item
    cdef double* halves = sums + scores.width
    cdef double* form = halves + item * item
    cdef const double* row
    memset(halves, 0, item * item * sizeof(double))
    for j in range(item):
        memset(sums, 0, model.shape.products * sizeof(double))
        for i in range(model.shape.context):
            if context[i]:
                row = model.shared.covariance + (i * item + j) * stride
                vectors.add_scaled(sums, context[i], row, i * item)
                vectors.add_scaled(sums + i * item, context[i] / 2, row + i * item, item)
        for i in range(model.shape.context):
            vectors.add_scaled(halves + j * item, context[i], sums + i * item, item)
    for j in range(item):
        for k in range(j):
            form[j * item + k] = 2 * (halves[j * item + k] + halves[k * item + j])
        form[j * item + j] = 2 * halves[j * item + j]
    return form
