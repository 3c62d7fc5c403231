"""Follows the shared weights of a logistic model through many rows, while their covariance is held.

A site needs only its score's mean and variance. The variance changes slowly, so the covariance is
held until it is stale. The mean follows every few rows, since sites that were all worked out at one
mean would overshoot when the rewards are a surprise. Solving from the sums then replaces both.
"""

from libc.math cimport fabs
from libc.string cimport memset

from satcore._core.contextual.algebra cimport multiply
from satcore._core.contextual.vectors cimport vectors

# The shares by which one row that is held back may raise a score's precision, and all of them.
cdef double SHARPEST_ROW = 0.1
cdef double MOST_NARROWING = 0.25
# The mean follows after this many rows, or sooner if they may move a score this far.
cdef Py_ssize_t MOST_PULLING = 32
cdef double MOST_TRAVEL = 0.5


cdef bint is_stale(const Held* held) noexcept nogil:
    return held.narrowing > MOST_NARROWING


cdef bint can_hold(const Held* held, double variance, double precision) noexcept nogil:
    """Tell whether the covariance may ignore a row, given the variance that it gives its score."""
    return precision * variance <= SHARPEST_ROW and not is_stale(held)


cdef void hold_row(Held* held, Model model, const double* features, double variance,
                   double precision, double surprise) noexcept nogil:
    """Take in a row without changing the covariance.

    The narrowing is measured along the mean's latest move. That is a random mixture of the latest
    rows, so it also notices traffic that has turned to a few weights of which little is known.
    """
    cdef Py_ssize_t stride = model.shape.shared_stride
    cdef double along = vectors.dot(features, held.step, stride)
    if held.step_size > 0:
        held.narrowing += precision * along * along / held.step_size
    vectors.add_scaled(held.pull, surprise, features, stride)
    held.travel += fabs(surprise) * variance
    held.pulling += 1
    if held.pulling >= MOST_PULLING or held.travel > MOST_TRAVEL:
        multiply(held.step, model.shared.covariance, held.pull, stride)
        vectors.add_scaled(model.shared.mean, 1, held.step, stride)
        held.step_size = vectors.dot(held.step, held.pull, stride)
        held.travel, held.pulling = 0, 0
        memset(held.pull, 0, stride * sizeof(double))
