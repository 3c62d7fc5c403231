"""Teaches a model its rewards, one at a time or in batches.

A reward's update is of rank one, and is exact for its site. Now and then the prior is fitted again,
and solving.pyx then solves the model from its sites' sums.

Many shared weights make that update slow. An arm's own weights are then still updated by rank one,
while the shared ones follow as held.pyx says.
"""

import numpy as np

from satcore._core.contextual.solving import solve

from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memcpy

from satcore._core.contextual.algebra cimport multiply, shrink
from satcore._core.contextual.changes cimport watch
from satcore._core.contextual.held cimport (
    add_shared_site,
    can_hold,
    catch_up,
    held_variance,
    hold_row,
    is_stale,
    note_diagonal,
    start_holding,
)
from satcore._core.contextual.likelihood cimport linear_site, logistic_site
from satcore._core.contextual.model cimport (
    Block,
    Shape,
    block_of,
    is_large,
    require_arm,
    scaled,
)
from satcore._core.contextual.prior cimport start_prior
from satcore._core.contextual.scores cimport summarise_arm
from satcore._core.contextual.solving cimport WORK_BUDGET, is_solved, refit
from satcore._core.contextual.vectors cimport vectors
from satcore._core.structures cimport NO_ARM

# The model is solved again when its observations have grown by this share, and by at least 10; or
# after this many, unless solving would then take over a twentieth of the time.
cdef double GROWTH = 1.0 / 7
cdef double MOST_UPDATES = 16384
# An update that narrows a score's variance by more than this factor loses too many digits.
cdef double SHARPEST_UPDATE = 1e5


# One reward, and how it is to be learned.
ctypedef struct Row:
    Arm arm
    const double* input
    double reward, exposure
    bint may_hold, is_watched


def new_model(Model model not None, const double[:, ::1] items not None):
    """Give a blank model its prior, and an untried arm for each row of `items`."""
    if model.size or items.shape[1] != model.shape.item:
        raise ValueError("the items do not fit the model")
    cdef Py_ssize_t i
    start_posterior(model)
    if model.amounts is not None:
        model.amounts.detects_changes = model.detects_changes
        start_posterior(model.amounts)
    model.reserve(items.shape[0])
    for i in range(items.shape[0]):
        model.append(&items[i, 0] if model.shape.item else NULL, 1)
    return model


cdef void start_posterior(Model model) noexcept:
    cdef Py_ssize_t i
    start_prior(model)
    for i in range(model.shape.shared):
        model.shared.covariance[i * (model.shape.shared_stride + 1)] = (
            model.shared_prior_variance[i]
        )
    if model.shape.held:
        start_holding(model)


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
    """A model with a fixed prior holds no row, so that it stays the published one."""
    return learn_row(model, Row(arm, input, reward, exposure, not model.fixed_variance, True))


cdef inline Site learn_row(Model model, Row row) noexcept nogil:
    """Learn one reward. Of revenue, the model learns whether there was a sale, and its size."""
    cdef Row sale = row
    if model.amounts is not None and row.reward > 0:
        sale.exposure, row.reward = 1, 1
        if not model.amounts.tallies.squares and not model.shape.item:
            expect_everywhere(model.amounts, sale.reward)
        update(model.amounts, sale)
    return update(model, row)


cdef void expect_everywhere(Model model, double amount) noexcept nogil:
    """Centre the offsets' prior on the first sale, since nothing else tells the currency."""
    cdef Arm arm
    model.own_prior_mean[0] = amount
    for arm in range(model.size):
        model.note_posterior(arm)
        if model.counts[arm]:  # Its sales have been taken back, and it still has the old prior.
            model.changed[arm], model.unsolved_from = True, 0


cdef inline bint is_refit_due(Model model) noexcept nogil:
    """Solving many shared weights is slow, so a large model waits for more rewards."""
    cdef double count = model.tallies.observations, least = 10
    if is_large(model):
        least = max(least, 2 * GROWTH * count, min(count / 2, <double>model.shape.shared))
    return model.tallies.since_refit >= min(
        max(GROWTH * count, least),
        max(MOST_UPDATES, 20.0 * (model.size * model.shape.own + model.shape.shared)),
    )


cdef double shortest_run(Model model) noexcept nogil:
    """About the number of updates by rank one that take as long as solving the model does."""
    cdef double tried = max(min(<double>model.size, model.tallies.observations), 0.0)
    cdef double each = 0.015 if model.shape.item else 0.2 * model.shape.own
    return 16 + model.shape.shared / 10.0 + tried * each


cdef inline Site site_of(Model model, Row row, double mean, double variance,
                         double* expected) noexcept nogil:
    if model.logistic:
        return logistic_site(mean, variance, row.reward, row.exposure, expected)
    expected[0] = row.exposure * mean
    return linear_site(row.reward, row.exposure)


cdef Site update(Model model, Row row) noexcept nogil:
    cdef Shape* shape = &model.shape
    cdef Py_ssize_t j, stride = shape.own_stride
    cdef Arm arm = row.arm
    cdef Block block = block_of(model, arm)
    cdef double* own = model.scratch
    cdef double* own_step = own + stride
    cdef double* link = own_step + stride  # the part that the own weights do not absorb
    cdef double* features = link + shape.link_stride
    if not model.counts[arm]:
        start_block(model, block)
    cdef const double* input = scaled(model, row.input, shape.input, model.input_room)
    padded_copy(own, input, shape.own, stride)
    multiply(own_step, block.own.covariance, own, stride)
    cdef double own_mean = vectors.dot(block.own.mean, own, stride)
    cdef double own_variance = max(vectors.dot(own_step, own, stride), 0.0)
    cdef double expected, mean = own_mean, variance = own_variance
    cdef Site site
    if shape.shared:
        padded_copy(link, input + shape.input - shape.link, shape.link, shape.link_stride)
        for j in range(shape.own):
            vectors.add_scaled(link, -own[j], block.gains + j * shape.link_stride, shape.link)
        model.expand(features, link, arm)
        mean += vectors.dot(model.shared.mean, features, shape.shared_stride)
        site = update_shared(model, row, features, mean, &variance, &expected)
    else:
        site = site_of(model, row, mean, variance, &expected)

    cdef double kept = 1 / (1 + site.precision * own_variance), surprise = row.reward - expected
    if not model.logistic:
        model.tallies.residual += surprise * surprise / (1 + site.precision * variance)
    surprise = site.moment - site.precision * own_mean
    vectors.add_scaled(block.own.mean, surprise * kept, own_step, stride)
    for j in range(shape.own if shape.shared else 0):
        vectors.add_scaled(block.gains + j * shape.link_stride, site.precision * kept * own_step[j],
                           link, shape.link)
    shrink(block.own.covariance, own_step, site.precision * kept, shape.own, stride)

    add_site(model, arm, own, input, site)
    count_rewards(model, arm, 1, row.reward * row.reward)
    model.note_posterior(arm)
    if model.summarised and shape.shared:
        summarise_arm(model, arm)
    if site.precision * variance > SHARPEST_UPDATE:
        model.changed[arm], model.unsolved_from = True, 0
    elif model.detects_changes and row.is_watched:
        watch(model, arm, mean, variance, expected, row.reward)
    if model.unsolved_from == NO_ARM and is_refit_due(model):
        if shape.held and model.held.rows and not is_large(model):
            model.unsolved_from, model.refits_when_solved = 0, True
        else:
            refit(model)
    elif shape.held and is_stale(model) and model.held.rows >= shortest_run(model):
        model.unsolved_from = 0
    return site


cdef inline Site update_shared(Model model, Row row, double* features, double mean,
                               double* variance, double* expected) noexcept nogil:
    """Give a row's site, and have the shared weights follow it. Their part joins `variance`."""
    cdef Py_ssize_t stride = model.shape.shared_stride
    cdef double* step = features + stride
    cdef double part, kept
    cdef Site site
    if model.shape.held and row.may_hold:
        model.held.rows += 1
        part = held_variance(model, features, step)
        site = site_of(model, row, mean, variance[0] + part, expected)
        if can_hold(model, part, site.precision):
            variance[0] += part
            kept = 1 / (1 + site.precision * variance[0])
            hold_row(model, features, part, site.precision * kept,
                     (site.moment - site.precision * mean) * kept)
            return site
    multiply(step, model.shared.covariance, features, stride)
    variance[0] += max(vectors.dot(step, features, stride), 0.0)
    site = site_of(model, row, mean, variance[0], expected)
    kept = 1 / (1 + site.precision * variance[0])
    part = (site.moment - site.precision * mean) * kept
    vectors.add_scaled(model.shared.mean, part, step, stride)
    shrink(model.shared.covariance, step, site.precision * kept, model.shape.shared, stride)
    model.summarised = False
    if model.shape.held:
        note_diagonal(model)
    return site


cdef inline void count_rewards(Model model, Arm arm, double count, double squares) noexcept nogil:
    model.counts[arm] += count
    model.tallies.observations += count
    model.tallies.since_refit += count
    model.tallies.squares += squares


cdef inline void add_site(Model model, Arm arm, const double* own, const double* input,
                          Site site) noexcept nogil:
    """Add a site to the sums. `own` has the input's own entries, padded."""
    cdef Shape* shape = &model.shape
    cdef Block block = block_of(model, arm)
    cdef const double* link = input + shape.input - shape.link
    cdef Py_ssize_t j
    vectors.add_scaled(block.own.moments, site.moment, own, shape.own_stride)
    vectors.add_outer(block.own.gram, shape.own_stride, site.precision, own, shape.own, own, True)
    for j in range(shape.own if shape.shared else 0):
        vectors.add_scaled(block.cross + j * shape.link_stride, site.precision * own[j], link,
                           shape.link)
    if shape.shared:
        add_shared_site(model, arm, link, site)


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
               const double[::1] exposures not None, const unsigned char[::1] is_new=None):
    """Learn from each row in turn, and give each one's site: its precision and its moment.

    Only the rows that are marked as new, by default all, can show a change. The model is left with
    the exact posterior of its sites.
    """
    cdef Py_ssize_t row = 0, rows = arms.shape[0]
    cdef int64_t work, each = 500 + model.block_size + model.common_size
    cdef bint holds = rows >= shortest_run(model)
    check_rows(model, arms, inputs)
    if not rows == rewards.shape[0] == exposures.shape[0] or (
        is_new is not None and is_new.shape[0] != rows
    ):
        raise ValueError("each row needs a reward and an exposure")
    found = np.empty((rows, 2))
    cdef double[:, ::1] sites = found
    try:
        while row < rows:
            solve(model)
            PyErr_CheckSignals()
            with nogil:
                work = 0
                while row < rows and work < 4 * WORK_BUDGET and is_solved(model):
                    (<Site*>&sites[row, 0])[0] = learn_row(model, Row(
                        arms[row], &inputs[row, 0], rewards[row], exposures[row], holds,
                        is_new is None or is_new[row],
                    ))
                    row, work = row + 1, work + each
    finally:
        end_holding(model)
    solve(model)
    return found


cdef void end_holding(Model model) noexcept:
    with nogil:
        catch_up(model)
    if model.shape.held and model.held.rows:
        model.unsolved_from = 0
    if model.amounts is not None:
        end_holding(model.amounts)


def add_sites(Model model not None, const Arm[::1] arms not None,
              const double[:, ::1] inputs not None, const double[:, ::1] sites not None):
    """Add sites that were worked out before, or with negative numbers take them back.

    A row of `sites` has a precision, a moment, the rewards that it stands for, and their squares.
    An arm keeps a count just above 0, since a count of 0 would hide its sums.
    """
    cdef Py_ssize_t row, first, last = 0
    cdef Py_ssize_t most = 1 + 16 * WORK_BUDGET // (4 * model.block_size + model.common_size)
    cdef Arm arm
    cdef const double* input
    check_rows(model, arms, inputs)
    if sites.shape[0] != arms.shape[0] or sites.shape[1] != 4:
        raise ValueError("each row needs a site")
    while last < arms.shape[0]:
        first, last = last, min(last + most, arms.shape[0])
        model.unsolved_from = 0
        with nogil:
            for row in range(first, last):
                arm = arms[row]
                input = scaled(model, &inputs[row, 0], model.shape.input, model.input_room)
                padded_copy(model.scratch, input, model.shape.own, model.shape.own_stride)
                add_site(model, arm, model.scratch, input, Site(sites[row, 0], sites[row, 1]))
                count_rewards(model, arm, sites[row, 2], sites[row, 3])
                model.counts[arm], model.changed[arm] = max(model.counts[arm], 1e-30), True
            catch_up(model)
        PyErr_CheckSignals()
