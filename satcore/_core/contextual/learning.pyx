"""Teaches a model its rewards, one at a time or in batches, and lets it forget them.

A reward's update is of rank one, and is exact for its site. Now and then the prior is fitted again,
and solving.pyx then solves the model from its sites' sums.

Many shared weights make that update slow, so `learn_rows` takes long batches in runs. In a run, an
arm's own weights are still updated by rank one, while the shared ones follow as held.pyx says. The
shared sums are added in bulk, and the model is solved at the run's end.
"""

import numpy as np

from satcore._core.contextual.solving import solve, solve_later

from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memcpy

from satcore._core.contextual.algebra cimport multiply, shrink
from satcore._core.contextual.held cimport Held, can_hold, hold_row, is_stale
from satcore._core.contextual.likelihood cimport linear_site, logistic_site
from satcore._core.contextual.model cimport Block, Shape, block_of, require_arm, scaled
from satcore._core.contextual.prior cimport start_prior
from satcore._core.contextual.products cimport (
    Products,
    add_product,
    finish_products,
    start_products,
)
from satcore._core.contextual.solving cimport WORK_BUDGET, is_solved, refit
from satcore._core.contextual.vectors cimport vectors

# The model is solved again when its observations have grown by this share, and by at least 10; or
# after this many, unless solving would then take over a twentieth of the time.
cdef double GROWTH = 1.0 / 7
cdef double MOST_UPDATES = 16384
# An update that narrows a score's variance by more than this factor loses too many digits.
cdef double SHARPEST_UPDATE = 1e5
cdef Py_ssize_t FEWEST_SHARED_FOR_RUNS = 48  # with fewer shared weights, rank one is about as fast


def new_model(Model model not None, const double[:, ::1] items not None):
    """Give a blank model its prior, and an untried arm for each row of `items`."""
    if model.size or items.shape[1] != model.shape.item:
        raise ValueError("the items do not fit the model")
    cdef Py_ssize_t i
    start_prior(model)
    for i in range(model.shape.shared):
        model.shared.covariance[i * (model.shape.shared_stride + 1)] = (
            model.shared_prior_variance[i]
        )
    model.reserve(items.shape[0])
    for i in range(items.shape[0]):
        model.append(&items[i, 0] if model.shape.item else NULL)
    return model


cdef inline void padded_copy(double* to, const double* source, Py_ssize_t size,
                             Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(max(stride - 4, 0), stride):
        to[i] = 0
    memcpy(to, source, size * sizeof(double))


cdef void start_block(Model model, Block block) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(model.shape.own):
        block.own.mean[j] = model.own_prior_mean[j]
        block.own.covariance[j * (model.shape.own_stride + 1)] = model.own_prior_variance[j]


cdef Site learn(Model model, Arm arm, const double* input, double reward,
                double exposure) noexcept nogil:
    cdef Site site = update(model, arm, input, reward, exposure, NULL)
    if is_refit_due(model, 0):
        refit(model)
    return site


cdef inline bint is_refit_due(Model model, double more) noexcept nogil:
    """Tell whether the prior is to be fitted again once that many more rewards have come."""
    return model.tallies.since_refit + more >= min(
        max(GROWTH * (model.tallies.observations + more), 10.0),
        max(MOST_UPDATES, 20.0 * (model.size * model.shape.own + model.shape.shared)),
    )


cdef inline Site update(Model model, Arm arm, const double* input, double reward, double exposure,
                        Held* held) noexcept nogil:
    """Take in one reward. In a run, which has `held`, the caller adds it to the shared sums."""
    cdef Shape* shape = &model.shape
    cdef Py_ssize_t j, stride = shape.own_stride
    cdef Block block = block_of(model, arm)
    cdef double* own = model.scratch
    cdef double* own_step = own + stride
    cdef double* link = own_step + stride  # the part that the own weights do not absorb
    cdef double* features = link + shape.link_stride
    cdef double* shared_step = features + shape.shared_stride
    if not model.counts[arm]:
        start_block(model, block)
    input = scaled(model, input, shape.input, model.input_room)
    padded_copy(own, input, shape.own, stride)
    multiply(own_step, block.own.covariance, own, stride)
    cdef double own_mean = vectors.dot(block.own.mean, own, stride)
    cdef double own_variance = max(vectors.dot(own_step, own, stride), 0.0)
    cdef double mean = own_mean, variance = own_variance
    if shape.shared:
        padded_copy(link, input + shape.input - shape.link, shape.link, shape.link_stride)
        for j in range(shape.own):
            vectors.add_scaled(link, -own[j], block.gains + j * shape.link_stride, shape.link)
    # A linear site does not depend on the posterior, so a run need not follow the shared one.
    cdef bint follows = shape.shared and (held == NULL or model.logistic)
    cdef double shared_variance = 0
    if follows:
        model.expand(features, link, arm)
        if held == NULL:
            multiply(shared_step, model.shared.covariance, features, shape.shared_stride)
            shared_variance = vectors.dot(shared_step, features, shape.shared_stride)
        else:
            shared_variance = vectors.quadratic(model.shared.covariance, shape.shared_stride,
                                                features)
        mean += vectors.dot(model.shared.mean, features, shape.shared_stride)
        variance += max(shared_variance, 0.0)

    cdef Site site
    cdef Products products
    cdef double kept, surprise
    if model.logistic:
        site = logistic_site(mean, variance, reward, exposure)
    else:
        site, surprise = linear_site(reward, exposure), reward - exposure * mean
        model.tallies.residual += surprise * surprise / (1 + site.precision * variance)
    if follows:
        kept, surprise = 1 / (1 + site.precision * variance), site.moment - site.precision * mean
        if held != NULL and can_hold(held, shared_variance, site.precision):
            hold_row(held, model, features, shared_variance, site.precision * kept, surprise * kept)
        else:
            if held != NULL:
                multiply(shared_step, model.shared.covariance, features, shape.shared_stride)
            vectors.add_scaled(model.shared.mean, surprise * kept, shared_step, shape.shared_stride)
            shrink(model.shared.covariance, shared_step, site.precision * kept, shape.shared,
                   shape.shared_stride)
    kept = 1 / (1 + site.precision * own_variance)
    surprise = site.moment - site.precision * own_mean
    vectors.add_scaled(block.own.mean, surprise * kept, own_step, stride)
    for j in range(shape.own if shape.shared else 0):
        vectors.add_scaled(block.gains + j * shape.link_stride, site.precision * kept * own_step[j],
                           link, shape.link)
    shrink(block.own.covariance, own_step, site.precision * kept, shape.own, stride)

    add_own_site(model, arm, own, input, site)
    if shape.shared and held == NULL:
        products = start_products(model, model.shared.gram, 1)
        add_shared_site(&products, model, arm, input, site)
    count_rewards(model, arm, 1, reward * reward)
    model.note_posterior(arm)
    if site.precision * variance > SHARPEST_UPDATE:
        model.changed[arm], model.unsolved_from = True, 0
    return site


cdef inline void count_rewards(Model model, Arm arm, double count, double squares) noexcept nogil:
    model.counts[arm] += count
    model.tallies.observations += count
    model.tallies.since_refit += count
    model.tallies.squares += squares


cdef inline void add_own_site(Model model, Arm arm, const double* own, const double* input,
                              Site site) noexcept nogil:
    """Add a site to an arm's sums. `own` has the input's own entries, padded."""
    cdef Shape* shape = &model.shape
    cdef Block block = block_of(model, arm)
    cdef const double* link = input + shape.input - shape.link
    cdef Py_ssize_t j
    vectors.add_scaled(block.own.moments, site.moment, own, shape.own_stride)
    vectors.add_outer(block.own.gram, shape.own_stride, site.precision, own, shape.own, own, True)
    for j in range(shape.own if shape.shared else 0):
        vectors.add_scaled(block.cross + j * shape.link_stride, site.precision * own[j], link,
                           shape.link)


cdef inline void add_shared_site(Products* products, Model model, Arm arm, const double* input,
                                 Site site) noexcept nogil:
    cdef Shape* shape = &model.shape
    add_product(products, model, arm, site.precision, input + shape.input - shape.link)
    vectors.add_scaled(model.shared.moments, site.moment, products.features, shape.shared_stride)
    model.summarised = False


# The functions below are for a model that no other thread can reach. They release the GIL.


cdef int check_rows(Model model, const Arm[::1] arms, const double[:, ::1] inputs) except -1:
    cdef Py_ssize_t row
    if inputs.shape[0] != arms.shape[0] or inputs.shape[1] != model.shape.input:
        raise ValueError("the inputs do not fit the model")
    for row in range(arms.shape[0]):
        require_arm(model, arms[row])
    return 0


def learn_rows(Model model not None, const Arm[::1] arms not None,
               const double[:, ::1] inputs not None, const double[::1] rewards not None,
               const double[::1] exposures not None):
    """Learn from each row in turn, and give each one's site: its precision and its moment."""
    cdef Py_ssize_t row = 0, rows = arms.shape[0]
    cdef int64_t work, each = 500 + model.block_size + model.common_size
    check_rows(model, arms, inputs)
    if not rows == rewards.shape[0] == exposures.shape[0]:
        raise ValueError("each row needs a reward and an exposure")
    found = np.empty((rows, 2))
    cdef double[:, ::1] sites = found
    while row < rows:
        solve(model)
        PyErr_CheckSignals()
        if is_run_worthwhile(model, rows - row):
            row += learn_run(model, arms[row:], inputs[row:], rewards[row:], exposures[row:],
                             sites[row:])
            continue
        with nogil:
            work = 0
            while row < rows and work < WORK_BUDGET and is_solved(model):
                (<Site*>&sites[row, 0])[0] = learn(
                    model, arms[row], &inputs[row, 0], rewards[row], exposures[row]
                )
                row, work = row + 1, work + each
    solve(model)
    return found


cdef Py_ssize_t shortest_run(Model model) noexcept nogil:
    """About the number of updates by rank one that take as long as solving the model does."""
    cdef double tried = min(<double>model.size, model.tallies.observations)
    return <Py_ssize_t>(
        16 + model.shape.shared // 4
        + max(tried, 0.0) * (0.05 if model.shape.item else 0.2 * model.shape.own)
    )


cdef bint is_run_worthwhile(Model model, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t shortest = shortest_run(model)
    return (
        model.shape.shared >= FEWEST_SHARED_FOR_RUNS
        and rows >= shortest
        and not is_refit_due(model, shortest)
    )


cdef Py_ssize_t rows_between_signals(Model model) noexcept nogil:
    return 1 + 16 * <int64_t>WORK_BUDGET // (2000 + 4 * model.block_size + model.common_size)


cdef Py_ssize_t learn_run(Model model, const Arm[::1] arms, const double[:, ::1] inputs,
                          const double[::1] rewards, const double[::1] exposures,
                          double[:, ::1] sites) except -1:
    """Learn from the first rows, until the model must be solved again, and return their number."""
    cdef double[:, ::1] room = np.zeros((2, model.shape.shared_stride))
    cdef Held held = Held(&room[0, 0], &room[1, 0], 0, 0, 0, 0)
    cdef Py_ssize_t first, last, row = 0, shortest = shortest_run(model)
    cdef bint is_over = False
    try:
        while row < arms.shape[0] and not is_over:
            PyErr_CheckSignals()
            first, last = row, min(row + rows_between_signals(model), arms.shape[0])
            with nogil:
                while row < last and not is_over:
                    (<Site*>&sites[row, 0])[0] = update(
                        model, arms[row], &inputs[row, 0], rewards[row], exposures[row], &held
                    )
                    row += 1
                    is_over = (
                        not is_solved(model)
                        or is_refit_due(model, 0)
                        or (row >= shortest and is_stale(&held))
                    )
            add_shared_sites(model, arms[first:row], inputs[first:row], sites[first:row])
    finally:
        model.unsolved_from = 0
    if is_refit_due(model, 0):
        solve(model)
        with nogil:
            refit(model)
    return row


cdef int add_shared_sites(Model model, const Arm[::1] arms, const double[:, ::1] inputs,
                          const double[:, ::1] sites) except -1:
    """Add sites to the shared sums, arm by arm, since one arm's terms are summed cheaply."""
    cdef const Py_ssize_t[::1] order = np.asarray(arms).argsort(kind="stable")
    cdef Products products
    cdef Py_ssize_t i, row
    with nogil:
        products = start_products(model, model.shared.gram, order.shape[0])
        for i in range(order.shape[0]):
            row = order[i]
            add_shared_site(
                &products, model, arms[row],
                scaled(model, &inputs[row, 0], model.shape.input, model.input_room),
                Site(sites[row, 0], sites[row, 1]),
            )
        finish_products(&products, model)
    return 0


def add_sites(Model model not None, const Arm[::1] arms not None,
              const double[:, ::1] inputs not None, const double[:, ::1] sites not None):
    """Add sites that were worked out before, or with negative numbers take them back.

    A row of `sites` has a precision, a moment, the rewards that it stands for, and their squares.
    An arm keeps a count just above 0, since a count of 0 would hide its sums.
    """
    cdef Py_ssize_t row, first, last = 0
    cdef Arm arm
    cdef const double* input
    check_rows(model, arms, inputs)
    if sites.shape[0] != arms.shape[0] or sites.shape[1] != 4:
        raise ValueError("each row needs a site")
    while last < arms.shape[0]:
        first, last = last, min(last + rows_between_signals(model), arms.shape[0])
        model.unsolved_from = 0
        if model.shape.shared:
            add_shared_sites(model, arms[first:last], inputs[first:last], sites[first:last])
        with nogil:
            for row in range(first, last):
                arm = arms[row]
                input = scaled(model, &inputs[row, 0], model.shape.input, model.input_room)
                padded_copy(model.scratch, input, model.shape.own, model.shape.own_stride)
                add_own_site(model, arm, model.scratch, input, Site(sites[row, 0], sites[row, 1]))
                count_rewards(model, arm, sites[row, 2], sites[row, 3])
                model.counts[arm], model.changed[arm] = max(model.counts[arm], 1e-30), True
        PyErr_CheckSignals()


def decay(Model model not None, double factor):
    """Multiply the weight of everything that has been learned."""
    cdef Shape* shape = &model.shape
    cdef Py_ssize_t sums = model.block_size // 2, stride = shape.shared_stride
    cdef Arm arm
    scale(model.shared.moments, stride + stride * stride, factor)
    scale(&model.tallies.observations, 1, factor)
    scale(&model.tallies.squares, 1, factor)
    with nogil:
        for arm in range(model.size):
            if model.counts[arm]:
                scale(block_of(model, arm).own.moments, sums, factor)
    solve_later(model)


cdef void scale(double* numbers, Py_ssize_t count, double factor) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        numbers[i] *= factor
