"""Rewrites a model's sums, so that it forgets an arm or some of the past, or moves its scores."""

from satcore._core.contextual.solving import solve

from libc.string cimport memset

from satcore._core.contextual.held cimport catch_up
from satcore._core.contextual.model cimport Block, Shape, block_of, lower, require_arm
from satcore._core.contextual.products cimport Products, add_product, start_products
from satcore._core.contextual.solving cimport integrate_out
from satcore._core.contextual.vectors cimport TILE, in_tiles, vectors


cdef void scale(double* numbers, Py_ssize_t count, double factor) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        numbers[i] *= factor


cdef void scale_own_sums(Model model, Arm arm, double factor) noexcept nogil:
    cdef Block block = block_of(model, arm)
    scale(block.own.moments, <double*>block.watch - block.own.moments, factor)


cdef void fade(Model model, double factor) noexcept nogil:
    """Multiply the weight of everything that has been learned."""
    cdef Py_ssize_t stride = model.shape.shared_stride
    cdef Arm arm
    catch_up(model)
    scale(model.shared.moments, stride + stride * stride, factor)
    model.tallies.observations *= factor
    model.tallies.squares *= factor
    for arm in range(model.size):
        if model.counts[arm]:
            scale_own_sums(model, arm, factor)
    memset(model.changed, True, model.size)
    model.unsolved_from = 0


cdef void fade_arm(Model model, Arm arm, double factor, double shift) noexcept nogil:
    """Multiply the weight of an arm's own past, and add `shift` to the scores of what is left.

    The rest is treated as if it were a removed arm's, so the shared weights keep what it taught.
    """
    integrate_for_good(model, arm, 1 - factor)
    scale_own_sums(model, arm, factor)
    shift_own(model, arm, shift)
    if model.shape.shared:
        model.expand(model.scratch, block_of(model, arm).cross, arm)
        vectors.add_scaled(model.shared.moments, shift, model.scratch, model.shape.shared_stride)


cdef void shift_own(Model model, Arm arm, double shift) noexcept nogil:
    """Add to the scores of an arm's sites in its own sums, and in the sum of the squares."""
    cdef Block block = block_of(model, arm)
    cdef Py_ssize_t j
    if not model.logistic:
        model.tallies.squares += shift * (2 * block.own.moments[0] + shift * block.own.gram[0])
    for j in range(model.shape.own):
        block.own.moments[j] += shift * block.own.gram[j * model.shape.own_stride]
    model.changed[arm], model.unsolved_from = True, 0


cdef void shift_all(Model model, double shift) noexcept nogil:
    """Add to every score, as if the sites had always said so."""
    cdef Shape* shape = &model.shape
    cdef Py_ssize_t j
    cdef Arm arm
    catch_up(model)
    for arm in range(model.size):
        if model.counts[arm] and shape.item:
            shift_own(model, arm, shift)
        elif model.counts[arm]:
            fade_arm(model, arm, 1, shift)
    for j in range(shape.shared if shape.item else 0):
        model.shared.moments[j] += shift * lower(model.shared.gram, shape.shared_stride, j, 0)[0]
    if not shape.item:  # With items, the shared constant is the offsets' mean.
        model.own_prior_mean[0] += shift
    memset(model.changed, True, model.size)
    model.unsolved_from = 0


cdef void integrate_for_good(Model model, Arm arm, double share) noexcept nogil:
    cdef Products products = start_products(model, model.shared.gram, model.shared.moments, 1)
    if model.counts[arm] and share:
        model.tallies.squares -= integrate_out(model, arm, &products, share)


cdef void take_out(Model model, Arm arm) noexcept nogil:
    catch_up(model)
    integrate_for_good(model, arm, 1)
    if model.amounts is not None:
        take_out(model.amounts, arm)


cdef void retire(Model model, Arm arm) noexcept nogil:
    """Remove an arm. The shared weights keep what it has taught them."""
    take_out(model, arm)
    model.remove(arm)


# The functions below are for a model that no other thread can reach.


def decay(Model model not None, double factor):
    """Multiply the weight of everything that has been learned, and the arms' counts."""
    cdef Arm arm
    with nogil:
        fade(model, factor)
        for arm in range(model.size):
            if model.counts[arm]:  # A count of 0 would hide the arm's sums.
                model.counts[arm] = max(model.counts[arm] * factor, 1e-30)
    if model.amounts is not None:
        decay(model.amounts, factor)


def take_out_of_shared(Model model not None, Arm arm):
    """Prepare for an arm's removal, so that the shared weights keep what it has taught them."""
    require_arm(model, arm)
    solve(model)
    take_out(model, arm)


def replace_item(Model model not None, Arm arm, const double[::1] item not None):
    """Give an arm other features. Its mean reward then counts for those instead."""
    require_arm(model, arm)
    if not 0 < item.shape[0] == model.shape.item:
        raise ValueError("the item does not fit the model")
    cdef Py_ssize_t j
    catch_up(model)
    add_mean_site(model, arm, -1)
    for j in range(model.shape.item):
        in_tiles(model.tiles, model.shape.item, arm)[j * TILE] = item[j]
    add_mean_site(model, arm, 1)
    model.unsolved_from = 0
    if model.amounts is not None:
        replace_item(model.amounts, arm, item)


cdef void add_mean_site(Model model, Arm arm, double sign) noexcept:
    """Add to the shared sums what an arm's sites would if they all had their mean input."""
    cdef Products products = start_products(model, model.shared.gram, model.shared.moments, 1)
    cdef Block block = block_of(model, arm)
    if model.counts[arm] and block.own.gram[0] > 1e-100:
        add_product(&products, model, arm, sign / block.own.gram[0],
                    sign * block.own.moments[0] / block.own.gram[0], block.cross)
