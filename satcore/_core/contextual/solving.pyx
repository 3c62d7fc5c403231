"""Solves a model from its sites' sums, a part at a time.

Solving takes in a new prior, and clears the rounding errors that the updates of learning.pyx have
gathered.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memcpy, memset

from satcore._core.contextual.algebra cimport solve_posterior
from satcore._core.contextual.held cimport catch_up, start_holding
from satcore._core.contextual.model cimport Block, Shape, block_of, require_arm, weights_stride
from satcore._core.contextual.prior cimport fit_prior, restart_prior
from satcore._core.contextual.products cimport add_product, finish_products, start_products
from satcore._core.contextual.scaling cimport rescale
from satcore._core.contextual.vectors cimport vectors


cdef void refit(Model model) noexcept nogil:
    """Fit the prior unless it is fixed, and have every arm solved again.

    After a change of scale the prior starts afresh, and its fit stays due.
    """
    cdef Arm arm
    catch_up(model)
    model.unsolved_from = 0
    memset(model.changed, True, model.size)
    if rescale(model):
        restart_prior(model)
        return
    if not model.fixed_variance:
        for arm in range(model.size if model.shape.shared else 0):
            if model.counts[arm]:
                allow_for_shared(model, arm)
        fit_prior(model)
    model.tallies.since_refit = 0


cdef void allow_for_shared(Model model, Arm arm) noexcept nogil:
    """Give an arm the `weights` that go with the shared weights' mean."""
    cdef Shape* shape = &model.shape
    cdef Block block = block_of(model, arm)
    cdef Py_ssize_t j
    for j in range(shape.own):
        model.expand(model.scratch, block.gains + j * shape.link_stride, arm)
        model.weights[arm * weights_stride(model) + j] = (
            block.own.mean[j] - vectors.dot(model.scratch, model.shared.mean, shape.shared)
        )
    model.summarised = False


cdef int64_t solve_some(Model model) noexcept nogil:
    """Go on solving the model, for about WORK_BUDGET multiplications, and return their number.

    Meanwhile the shared covariance and mean hold the sums that remain once the own weights of the
    arms so far are integrated out.
    """
    cdef Shape* shape = &model.shape
    cdef int64_t work = 0, square = shape.shared_stride * shape.shared_stride
    cdef Arm arm
    if model.unsolved_from == NO_ARM:
        return solve_some(model.amounts) if not is_solved(model) else 0
    if model.unsolved_from == 0:
        catch_up(model)
        memcpy(model.shared.covariance, model.shared.gram, square * sizeof(double))
        memcpy(model.shared.mean, model.shared.moments, shape.shared_stride * sizeof(double))
        model.tallies.residual, model.summarised = model.tallies.squares, False
    cdef Products products = start_products(
        model, model.shared.covariance, model.shared.mean, model.size
    )
    for arm in range(model.unsolved_from, model.size):
        if work > WORK_BUDGET:
            finish_products(&products, model)
            model.unsolved_from = arm
            return work
        if model.counts[arm]:
            if model.changed[arm]:
                solve_block(model, arm)
                work += shape.own * shape.own * (shape.own + shape.link)
            model.tallies.residual -= integrate_out(model, arm, &products, 1)
            work += 100 + shape.own * square // (32 if products.room else 1)
        if model.changed[arm]:
            model.note_posterior(arm)
        model.changed[arm] = False
    finish_products(&products, model)
    cdef double* moments = model.scratch
    memcpy(moments, model.shared.mean, shape.shared_stride * sizeof(double))
    solve_posterior(
        model.shared.mean, model.shared.covariance, model.shared.covariance, moments, NULL,
        model.shared_prior_variance, shape.shared, shape.shared_stride,
        moments + shape.shared_stride,
    )
    model.tallies.residual -= vectors.dot(moments, model.shared.mean, shape.shared)
    model.unsolved_from = NO_ARM
    if shape.held:
        start_holding(model)
    if model.refits_when_solved:
        model.refits_when_solved = False
        refit(model)
    return work + square * shape.shared


cdef void solve_block(Model model, Arm arm) noexcept nogil:
    cdef Shape* shape = &model.shape
    cdef Block block = block_of(model, arm)
    cdef Py_ssize_t i, j, stride = shape.link_stride
    if shape.own == 1:  # There may be thousands of such arms, so they are spared the general way.
        block.own.covariance[0] = 1 / (
            max(block.own.gram[0], 0.0) + 1 / model.own_prior_variance[0]
        )
        block.own.mean[0] = block.own.covariance[0] * (
            block.own.moments[0] + model.own_prior_mean[0] / model.own_prior_variance[0]
        )
        for j in range(stride):
            block.gains[j] = block.own.covariance[0] * block.cross[j]
        return
    solve_posterior(
        block.own.mean, block.own.covariance, block.own.gram, block.own.moments,
        model.own_prior_mean, model.own_prior_variance, shape.own, shape.own_stride, model.scratch,
    )
    memset(block.gains, 0, shape.own * stride * sizeof(double))
    for i in range(shape.own if shape.shared else 0):
        for j in range(shape.own):
            vectors.add_scaled(block.gains + i * stride,
                               block.own.covariance[i * shape.own_stride + j],
                               block.cross + j * stride, stride)


cdef double integrate_out(Model model, Arm arm, Products* products, double share) noexcept nogil:
    """Take a share of what an arm's own weights explain off the shared sums.

    It returns that share of the squares that they explain.
    """
    cdef Shape* shape = &model.shape
    cdef Block block = block_of(model, arm)
    cdef double* cross = model.scratch
    cdef double* gains = cross + shape.shared_stride
    cdef double pull, explained = 0
    cdef Py_ssize_t j
    for j in range(shape.own):
        pull = model.own_prior_mean[j] / model.own_prior_variance[j]
        explained += block.own.mean[j] * (block.own.moments[j] + pull)
        explained -= model.own_prior_mean[j] * pull
        if shape.item:  # the only own weight is an offset, so its gains are its cross, scaled
            add_product(products, model, arm, -share * block.own.covariance[0],
                        -share * block.own.mean[0], block.cross)
        elif shape.shared:
            model.expand(cross, block.cross + j * shape.link_stride, arm)
            model.expand(gains, block.gains + j * shape.link_stride, arm)
            vectors.add_outer(products.gram, shape.shared_stride, -share, cross, shape.shared,
                              gains, True)
            vectors.add_scaled(products.moments, -share * block.own.mean[j], cross,
                               shape.shared_stride)
    return share * explained


# The functions below are for a model that no other thread can reach. They release the GIL.


def solve(Model model not None):
    """Finish any solving that is due."""
    while not is_solved(model):
        PyErr_CheckSignals()
        with nogil:
            solve_some(model)


def solve_later(Model model not None, arms=None):
    """Note that these arms' sums have been replaced; by default all."""
    cdef Arm arm
    if arms is None:
        memset(model.changed, True, model.size)
    for arm in () if arms is None else arms:
        require_arm(model, arm)
        model.changed[arm] = True
    model.unsolved_from = 0


def fit_again(Model model not None):
    """Take one further step in fitting the prior."""
    solve(model)
    with nogil:
        refit(model)
    solve(model)
