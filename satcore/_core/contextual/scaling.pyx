"""Centres and scales the numbers that no sample has described, from what the model has learned.

The prior suits numbers near 0 with a spread near 1. When an input's entry turns out to be far from
that, the model gives it a new centre and factor, and rewrites its sums as if it had always had
them. The sums are linear in the inputs, so that loses nothing.
"""

from libc.math cimport fabs, sqrt

from satcore._core.contextual.model cimport Block, Gaussian, Shape, block_of, lower
from satcore._core.structures cimport Arm

# An entry is left alone while its spread is within this factor of 1...
cdef double TOLERANCE = 4
cdef double FARTHEST_MEAN = 2.5  # ...and its mean is within this many spreads of 0.
cdef double LEAST_SPREAD = 1e-12
cdef double ROUNDING = 1e-6  # a smaller spread than this share of the mean may be rounding


# The sums of 1, an entry and its square over the sites, each weighed by its precision.
ctypedef struct Sums:
    double total, entries, squares


# An entry becomes (entry - shift) * factor.
ctypedef struct Change:
    double shift, factor


cdef Change change_for(double mean, double spread, double resolution) noexcept nogil:
    """Decide on an entry's change. A spread up to `resolution` counts as none."""
    if not spread > resolution:  # it is constant, so only its size can tell
        return Change(mean, 1 / fabs(mean)) if fabs(mean) > TOLERANCE else Change(0, 1)
    if not 1 / TOLERANCE <= spread <= TOLERANCE:
        return Change(mean, 1 / spread)
    return Change(mean if fabs(mean) > FARTHEST_MEAN * spread else 0, 1)


def scaling_of(numbers):
    """Give the centre and the scale for these values of one feature: 0 and 1 if they need none."""
    if ((numbers == 0) | (numbers == 1)).all():
        return 0.0, 1.0
    cdef double mean = numbers.mean()
    cdef Change change = change_for(mean, numbers.std(), max(ROUNDING * fabs(mean), LEAST_SPREAD))
    return change.shift, 1 / change.factor


cdef bint rescale(Model model) noexcept nogil:
    """Change the entries that need it, and tell whether any did. The posterior is then stale."""
    cdef Py_ssize_t j
    cdef Change change
    cdef bint any_changed = False
    for j in range(model.first_unscaled, model.shape.input):
        change = change_of(model, j)
        if change.shift or change.factor != 1:
            if model.shape.item:
                change_with_items(model, j, change)
            elif j < model.shape.context:
                change_own(model, j, change)
            else:
                change_pair(model, j - model.shape.context, change)
            model.centres[j] += change.shift / model.factors[j]
            model.factors[j] *= change.factor
            model.is_scaled = any_changed = True
    return any_changed


cdef Change change_of(Model model, Py_ssize_t entry) noexcept nogil:
    cdef Sums sums = sums_of(model, entry)
    cdef double centre = model.centres[entry], factor = model.factors[entry]
    cdef bint is_flag = fabs(sums.squares - sums.entries) <= 1e-9 * sums.squares
    if not sums.total > 1e-100 or (is_flag and not centre and factor == 1):
        return Change(0, 1)
    cdef double mean = sums.entries / sums.total, count = 0
    cdef double variance = max(sums.squares / sums.total - mean * mean, 0.0)
    cdef Arm arm
    if model.shape.item or entry >= model.shape.context:  # the squares include removed arms'
        for arm in range(model.size):
            count += model.counts[arm]
        variance /= max(model.tallies.observations / count, 1.0)
    cdef double size = max(fabs(mean), fabs(mean + centre * factor))
    return change_for(mean, sqrt(variance), max(ROUNDING * size, LEAST_SPREAD * factor))


cdef Sums sums_of(Model model, Py_ssize_t entry) noexcept nogil:
    cdef Shape* shape = &model.shape
    cdef Py_ssize_t link = entry - (shape.input - shape.link)
    cdef Sums sums = Sums(0, 0, 0)
    cdef Block block
    cdef Arm arm
    for arm in range(model.size):
        if model.counts[arm]:
            block = block_of(model, arm)
            sums.total += block.own.gram[0]
            if link < 0:
                sums.entries += block.own.gram[entry * shape.own_stride]
                sums.squares += block.own.gram[entry * (shape.own_stride + 1)]
            else:
                sums.entries += block.cross[link]
    if link >= 0:
        sums.squares = model.shared.gram[first_shared(shape, entry) * (shape.shared_stride + 1)]
    return sums


cdef inline Py_ssize_t first_shared(const Shape* shape, Py_ssize_t entry) noexcept nogil:
    """The shared weight that multiplies an entry alone."""
    return entry * shape.item if entry < shape.context else shape.products + entry - shape.context


cdef inline void move(double* number, double base, Change change) noexcept nogil:
    number[0] = (number[0] - change.shift * base) * change.factor


cdef void change_sums(Gaussian sums, Py_ssize_t size, Py_ssize_t stride, Py_ssize_t weight,
                      Py_ssize_t base, Change change) noexcept nogil:
    """Change one weight's feature. `base` is the weight whose feature stands for the constant."""
    cdef double* square = lower(sums.gram, stride, weight, weight)
    cdef double* with_base = lower(sums.gram, stride, weight, base)
    cdef Py_ssize_t other
    move(square, with_base[0], change)
    for other in range(size):
        if other != weight:
            move(lower(sums.gram, stride, weight, other), lower(sums.gram, stride, base, other)[0],
                 change)
    move(square, with_base[0], change)
    move(sums.moments + weight, sums.moments[base], change)


cdef void change_own(Model model, Py_ssize_t entry, Change change) noexcept nogil:
    cdef Shape* shape = &model.shape
    cdef Py_ssize_t j
    cdef Block block
    cdef Arm arm
    for arm in range(model.size):
        if model.counts[arm]:
            block = block_of(model, arm)
            change_sums(block.own, shape.own, shape.own_stride, entry, 0, change)
            for j in range(shape.link):
                move(block.cross + entry * shape.link_stride + j, block.cross[j], change)


cdef void change_pair(Model model, Py_ssize_t pair, Change change) noexcept nogil:
    """Change a pair feature of a model without items, where only the arms have a constant."""
    cdef Shape* shape = &model.shape
    cdef double* with_constant = model.scratch  # by pair feature, summed over the arms
    cdef double total = 0, moment = 0
    cdef Py_ssize_t j
    cdef Block block
    cdef Arm arm
    for j in range(shape.pair):
        with_constant[j] = 0
    for arm in range(model.size):
        if model.counts[arm]:
            block = block_of(model, arm)
            total, moment = total + block.own.gram[0], moment + block.own.moments[0]
            for j in range(shape.pair):
                with_constant[j] += block.cross[j]
            for j in range(shape.own):
                move(block.cross + j * shape.link_stride + pair,
                     block.own.gram[j * shape.own_stride], change)
    for j in range(shape.pair):
        move(lower(model.shared.gram, shape.shared_stride, pair, j), with_constant[j], change)
    move(with_constant + pair, total, change)
    move(model.shared.gram + pair * (shape.shared_stride + 1), with_constant[pair], change)
    move(model.shared.moments + pair, moment, change)


cdef void change_with_items(Model model, Py_ssize_t entry, Change change) noexcept nogil:
    cdef Shape* shape = &model.shape
    cdef Py_ssize_t j, first = first_shared(shape, entry)
    cdef Block block
    cdef Arm arm
    for j in range(shape.item if entry < shape.context else 1):
        change_sums(model.shared, shape.shared, shape.shared_stride, first + j, j, change)
    for arm in range(model.size):
        if model.counts[arm]:
            block = block_of(model, arm)
            move(block.cross + entry, block.cross[0], change)
