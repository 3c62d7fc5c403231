"""Reads a model for one request: first the candidates' means, and their deviations only on demand.

The means are exact. With items, the deviation takes three parts as independent: the score at the
mean context, the effect of this context's distance from that, and the effect of the pair. That cuts
its cost for each candidate from the square of all the shared weights to that of an item's features.

With values, or with the sizes of sales, a candidate's score is the logarithm of its chance times
that amount, and is taken to be normal too. So a change of currency moves all the scores alike. A
linear model's score is simply multiplied by its value.
"""

cimport cython
from libc.math cimport exp, log, log1p, sqrt
from libc.string cimport memmove, memset

from satcore._core.contextual.held cimport mean_context
from satcore._core.contextual.likelihood cimport logistic
from satcore._core.contextual.model cimport (
    INPUT_ROOM,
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
    Product,
    allocate,
    deallocate,
    in_tiles,
    rounded_up,
    vectors,
)

DROPPED = -1e300
cdef double SMALLEST_SALE = 1e-3  # of a typical one; a linear model may predict less, or below 0
cdef double UNSOLD_VARIANCE = 1.5  # of the logarithm of a size, while one other arm has sold


cdef enum:
    ENTRIES_AT_ONCE = 64


@cython.final
@cython.no_gc
cdef class Scores:
    """It is scratch memory, for one request at a time."""

    def __dealloc__(self):
        deallocate(self.means)

    cdef int reserve(self, Model model, Arm size) except -1:
        """Make room for that many candidates of a model."""
        if self.aside is None:
            self.aside = Scores.__new__(Scores)
        self.aside.make_room(model, 1)
        return self.make_room(model, size)

    cdef int make_room(self, Model model, Arm size) except -1:
        if model.amounts is not None:
            if self.amounts is None:
                self.amounts = Scores.__new__(Scores)
            self.amounts.make_room(model.amounts, size)
        cdef Py_ssize_t width = max(model.shape.input, model.shape.shared) + 4
        cdef Py_ssize_t item = max(model.shape.item, model.shape.pair)
        if size <= self.capacity and width <= self.width and item <= self.item:
            return 0
        cdef Py_ssize_t capacity = max(rounded_up(size + size // 8, TILE), self.capacity, TILE)
        width, item = max(rounded_up(width, 4), self.width), max(item, self.item)
        cdef double* memory = allocate(capacity * (11 + KEPT_CDFS + item) + width * (2 * item + 4))
        deallocate(self.means)
        self.capacity, self.width, self.item = capacity, width, item
        self.means, self.deviations, self.chances = memory, memory + capacity, memory + 2 * capacity
        self.places = <Arm*>(memory + 3 * capacity)
        self.pair_rows, self.spare = self.places + capacity, memory + 4 * capacity
        self.slopes, self.cdfs = memory + 10 * capacity, memory + 11 * capacity
        self.tiles = self.cdfs + KEPT_CDFS * capacity
        self.context_room = self.tiles + item * capacity
        self.forms = self.context_room + width
        return 0

    cdef void start(self, Model model, const double* context, const Arm* arms, Arm size,
                    const double* pairs) noexcept nogil:
        """Take up a request. The caller then writes the means, and calls `finish`."""
        self.given_context, self.has_aside = context, False
        context = scaled(model, context, model.shape.context, self.context_room)
        self.model, self.context, self.arms, self.pairs = <void*>model, context, arms, pairs
        self.size, self.remaining, self.ruled_out = size, size, 1
        self.padded, self.has_deviations, self.untried_variance = rounded_up(size, TILE), False, -1
        self.is_weighed = model.amounts is not None or (
            model.has_values and not self.ignores_values
        )

    cdef void open(self, Model model, const double* context, const Arm* arms, Arm size,
                   const double* pairs) noexcept nogil:
        """Work out the means of some arms of a solved model."""
        cdef Shape* shape = &model.shape
        self.start(model, context, arms, size, pairs)
        if shape.item:
            score_items(self, model)
        else:
            if shape.shared and not model.summarised:
                summarise_own(self, model)
            if shape.own > 1:
                vectors.dots(self.means, model.weights, shape.own_stride, arms, size, self.context,
                             shape.own_stride)
            else:
                memmove(self.means, by_place(self, model.weights, self.means), 8 * size)
        if shape.pair:
            add_pair_means(self, model)
        self.finish()

    cdef void finish(self) noexcept nogil:
        cdef Arm place
        if self.is_weighed:
            weigh_means(self, <Model>self.model)
        for place in range(self.size, self.padded):
            self.means[place] = DROPPED

    cdef double deviation(self, Arm place) noexcept nogil:
        """One candidate's. With shared weights it costs less to work out all at once."""
        if ((<Model>self.model).shape.shared or self.is_weighed) and not self.has_deviations:
            self.fill_deviations()
        if self.has_deviations:
            return self.deviations[place]
        cdef double variance = own_variance(self, <Model>self.model, arm_at(self, place))
        return sqrt(max(variance, LEAST_VARIANCE)) * self.noise_deviation

    cdef void fill_deviations(self) noexcept nogil:
        if not self.has_deviations:
            fill_variances(self, <Model>self.model)
            self.finish_deviations()

    cdef void finish_deviations(self) noexcept nogil:
        """Turn the variances that `deviations` holds, in units of the noise, into deviations."""
        vectors.roots(self.deviations, self.padded, sqrt((<Model>self.model).noise()))
        if self.is_weighed:
            weigh_deviations(self, <Model>self.model)
        self.has_deviations = True


cdef int prepare(Model model) except -1:
    """Do the work that a solved model's first request would. Later ones then only read it."""
    cdef Scores scores = Scores.__new__(Scores)
    scores.reserve(model, model.size)
    cdef double* zeros = allocate(INPUT_ROOM + model.size * model.shape.pair)
    with nogil:
        scores.open(model, zeros, NULL, model.size, zeros)
    deallocate(zeros)
    return 0


cdef double reward_of(Scores scores, double score) noexcept nogil:
    """The mean reward that a score stands for, times any value that it is weighed by."""
    if not (<Model>scores.model).logistic:
        return score
    return exp(score) if scores.is_weighed else logistic(score)


cdef void weigh_means(Scores scores, Model model) noexcept nogil:
    cdef const double* logarithms = scores.spare
    cdef Arm place
    if not model.logistic:
        for place in range(scores.size):
            scores.slopes[place] = model.values[arm_at(scores, place)]
            scores.means[place] *= scores.slopes[place]
        return
    if model.amounts is None:
        logarithms = by_place(scores, model.log_values, scores.spare)
    else:
        open_amounts(scores, scores.amounts, model.amounts)
    vectors.log_logistics(scores.means, scores.slopes, logarithms, scores.padded)


cdef void open_amounts(Scores scores, Scores amounts, Model model) noexcept nogil:
    """Put the logarithms of the sales' sizes in `spare`. Before any sale they are all 0."""
    cdef double typical = sqrt(model.tallies.squares / max(model.tallies.observations, 1.0))
    cdef Arm place
    if scores.arms != NULL and model.shape.pair:
        memmove(amounts.pair_rows, scores.pair_rows, scores.size * sizeof(Arm))
    amounts.open(model, scores.given_context, scores.arms, scores.size, scores.pairs)
    for place in range(scores.size):
        amounts.means[place] = max(amounts.means[place], SMALLEST_SALE * typical)
        scores.spare[place] = log(amounts.means[place]) if typical > 0 else 0


cdef void weigh_deviations(Scores scores, Model model) noexcept nogil:
    """An arm without a sale may sell at any size while few arms have had one.

    The model of the sizes cannot know that, since it measures doubt by how much the sales differ.
    """
    cdef double own, size, sold = 0
    cdef Arm place
    for place in range(scores.size):
        scores.deviations[place] = max(scores.deviations[place] * scores.slopes[place], 1e-100)
    if model.amounts is not None and model.amounts.tallies.squares > 0:
        scores.amounts.fill_deviations()
        for place in range(model.size):
            sold += model.amounts.counts[place] > 0
        for place in range(scores.size):
            own = scores.deviations[place]
            size = log1p(scores.amounts.deviations[place] / scores.amounts.means[place])
            size *= size
            if not model.amounts.counts[arm_at(scores, place)]:
                size += UNSOLD_VARIANCE / max(sold, 1.0)
            scores.deviations[place] = sqrt(own * own + size)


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
    cdef Arm tile, place
    mean_context(model, scores.forms)
    vectors.tile_quadratics(scores.spare, NULL, tiles, scores.padded,
                            item_form(scores, model, scores.forms), model.shape.item)
    for place in range(scores.size):
        model.spreads[arm_at(scores, place)] = scores.spare[place]
    for tile in range(scores.padded // TILE):
        summarise_tile(model, tiles, scores.arms, tile * TILE, min(tile * TILE + TILE, scores.size))
    model.summarised = scores.arms == NULL


cdef void summarise_arm(Model model, Arm arm) noexcept nogil:
    """Keep a model summarised after an update that has left its shared weights as they were."""
    if model.shape.item:
        summarise_tile(model, model.tiles, NULL, arm, arm + 1)
    else:
        model.summarised = False


cdef void summarise_tile(Model model, const double* tiles, const Arm* arms, Arm first,
                         Arm end) noexcept nogil:
    """Work out the offsets and the levels of the candidates at some places within one tile."""
    cdef Shape* shape = &model.shape
    cdef double effects[TILE * ENTRIES_AT_ONCE]  # by entry of a context, and by place
    cdef double explained[TILE]
    cdef double unabsorbed, total
    cdef const double* gains
    cdef Py_ssize_t i, done = 0, rows, tried = 0
    cdef Block block
    cdef Arm place, arm
    for place in range(first, end):
        tried += model.counts[place if arms == NULL else arms[place]] != 0
        explained[place % TILE] = 0
    while tried and done < shape.context:
        rows = min(shape.context - done, <Py_ssize_t>ENTRIES_AT_ONCE)
        vectors.multiply(Product(
            &effects[0], TILE, rows, TILE, shape.item, model.shared.mean + done * shape.item,
            shape.item, 1, tiles + first // TILE * TILE * shape.item, TILE, False, False,
        ))
        for place in range(first, end):
            arm, total = place if arms == NULL else arms[place], 0
            gains = block_of(model, arm).gains + done
            for i in range(rows if model.counts[arm] else 0):
                total += gains[i] * effects[i * TILE + place % TILE]
            explained[place % TILE] += total
        done += rows
    for place in range(first, end):
        arm, unabsorbed = place if arms == NULL else arms[place], 1
        if model.counts[arm]:
            block, total = block_of(model, arm), explained[place % TILE]
            for i in range(shape.pair):
                total += block.gains[shape.context + i] * model.shared.mean[shape.products + i]
            model.weights[arm], unabsorbed = block.own.mean[0] - total, 1 - block.gains[0]
        model.levels[arm] = (
            model.widths[arm] * model.widths[arm] + unabsorbed * unabsorbed * model.spreads[arm]
        )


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
