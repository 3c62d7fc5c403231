"""Moves what a model has learned to wider features.

Each old entry of a context or an item has a *place* among the new ones. That is its own, unless its
category has made way for another, when it is the place of "other". The sums are linear in the
entries, so they are those that the same rows would have given with the new features.
"""

from satcore._core.contextual.held cimport catch_up
from satcore._core.contextual.model cimport (
    INPUT_ROOM,
    Block,
    Gaussian,
    Shape,
    block_of,
    lower,
    read_item,
)
from satcore._core.contextual.prior cimport start_prior
from satcore._core.contextual.vectors cimport TILE, in_tiles
from satcore._core.structures cimport Arm


def regrown(Model model not None, const Py_ssize_t[::1] context_places not None, Py_ssize_t context,
            const Py_ssize_t[::1] item_places not None, Py_ssize_t item,
            const double[:, ::1] items=None):
    """Give a copy with these sizes, which must then be solved.

    `items` are its arms' features, for a model that was read without them.
    """
    cdef Model wider = grown(model, context_places, context, item_places, item), part = wider
    cdef Py_ssize_t j
    cdef Arm arm
    if items is not None and (items.shape[0], items.shape[1]) != (wider.size, item):
        raise ValueError("the items do not fit the model")
    while items is not None and part is not None:
        for arm in range(wider.size):
            for j in range(item):
                in_tiles(part.tiles, item, arm)[j * TILE] = items[arm, j]
        part = part.amounts
    return wider


cdef Model grown(Model model, const Py_ssize_t[::1] context_places, Py_ssize_t context,
                 const Py_ssize_t[::1] item_places, Py_ssize_t item):
    """It runs no Python code."""
    cdef Shape* shape = &model.shape
    if not (
        fits(context_places, shape.context, context) and fits(item_places, shape.item, item)
        and (item > 0) == (shape.item > 0)
    ):
        raise ValueError("the new features do not fit the model")
    cdef Model wider = model.blank_with(context, item)
    cdef double old[INPUT_ROOM]
    cdef double new[INPUT_ROOM]
    cdef Py_ssize_t j
    cdef Arm arm
    for arm in range(model.size):
        read_item(model, arm, old, 1)
        for j in range(item):
            new[j] = 0
        for j in range(shape.item):
            new[item_places[j]] += old[j]
        wider.append(new, model.values[arm])
    catch_up(model)
    move_sums(wider, model, context_places, item_places)
    if model.amounts is not None:
        move_sums(wider.amounts, model.amounts, context_places, item_places)
    return wider


cdef bint fits(const Py_ssize_t[::1] places, Py_ssize_t old, Py_ssize_t new) noexcept:
    cdef Py_ssize_t j
    for j in range(places.shape[0]):
        if not 0 <= places[j] < new:
            return False
    return places.shape[0] == old <= new


cdef void move_sums(Model wider, Model model, const Py_ssize_t[::1] context_places,
                    const Py_ssize_t[::1] item_places) noexcept:
    """Give the wider model the other's sums, and its prior for the weights that stay."""
    cdef Shape* shape = &model.shape
    cdef Py_ssize_t inputs[INPUT_ROOM]  # the places of an input's entries...
    cdef Py_ssize_t shared[INPUT_ROOM]  # ...and those of the shared weights
    cdef Py_ssize_t i, j, first_link = shape.input - shape.link
    cdef Py_ssize_t new_first_link = wider.shape.input - wider.shape.link
    cdef Block old, new
    cdef Arm arm
    start_prior(wider)
    for i in range(shape.context):
        inputs[i] = context_places[i]
        for j in range(shape.item):
            shared[i * shape.item + j] = inputs[i] * wider.shape.item + item_places[j]
    for i in range(shape.pair):
        inputs[shape.context + i] = wider.shape.context + i
        shared[shape.products + i] = wider.shape.products + i
    # Where entries are merged, the first has the last word: it is the one of "other".
    for i in reversed(range(shape.shared)):
        wider.shared_prior_variance[shared[i]] = model.shared_prior_variance[i]
    for i in reversed(range(shape.input)):
        wider.centres[inputs[i]], wider.factors[inputs[i]] = model.centres[i], model.factors[i]
    for i in reversed(range(shape.own)):
        wider.own_prior_mean[inputs[i]] = model.own_prior_mean[i]
        wider.own_prior_variance[inputs[i]] = model.own_prior_variance[i]
    wider.tallies[0], wider.changes[0] = model.tallies[0], model.changes[0]
    wider.is_scaled, wider.unsolved_from = model.is_scaled, 0
    add_gaussian(wider.shared, wider.shape.shared_stride, model.shared, shape.shared_stride, shared,
                 shape.shared)
    for arm in range(model.size):
        wider.counts[arm], wider.changed[arm] = model.counts[arm], True
        if not model.counts[arm]:
            continue
        old, new = block_of(model, arm), block_of(wider, arm)
        add_gaussian(new.own, wider.shape.own_stride, old.own, shape.own_stride, inputs, shape.own)
        new.watch[0] = old.watch[0]
        for i in range(shape.own):
            for j in range(shape.link):
                new.cross[
                    inputs[i] * wider.shape.link_stride + inputs[first_link + j] - new_first_link
                ] += old.cross[i * shape.link_stride + j]


cdef void add_gaussian(Gaussian new, Py_ssize_t new_stride, Gaussian old, Py_ssize_t stride,
                       const Py_ssize_t* places, Py_ssize_t size) noexcept:
    cdef Py_ssize_t i, j
    for i in range(size):
        new.moments[places[i]] += old.moments[i]
        # An entry off the diagonal stands for two, which may both land on it.
        for j in range(i + 1):
            lower(new.gram, new_stride, places[i], places[j])[0] += (
                old.gram[i * stride + j] * (2 if i != j and places[i] == places[j] else 1)
            )
