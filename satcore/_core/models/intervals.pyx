"""Confidence intervals that hold at every count at once, by the method of mixtures (Robbins 1970).

`log_inverse_delta` is ln(1 / the chance that one arm's interval ever misses its mean).
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, log, sqrt

from satcore._core.models.divergence cimport sat_bernoulli_lower, sat_bernoulli_upper


def unit_intervals(const double[:, ::1] tallies not None, double log_inverse_delta):
    """For rewards in [0, 1]. A Beta(1/2, 1/2) mixture is within 2 sqrt(n) of the best fit."""
    bounds = np.empty((2, tallies.shape[0]))
    cdef double[:, ::1] out = bounds
    cdef double count, mean, level
    cdef Py_ssize_t arm
    for arm in range(tallies.shape[0]):
        count = tallies[arm, 0]
        if count < 1:
            out[0, arm], out[1, arm] = 0, 1
            continue
        mean = tallies[arm, 1] / count
        level = (log_inverse_delta + log(2 * sqrt(count))) / count
        out[0, arm] = sat_bernoulli_lower(mean, level)
        out[1, arm] = sat_bernoulli_upper(mean, level)
        PyErr_CheckSignals()
    return bounds


def gaussian_intervals(const double[:, ::1] tallies not None, double log_inverse_delta,
                       double scale):
    """For sub-Gaussian rewards, from a normal mixture worth one observation."""
    bounds = np.empty((2, tallies.shape[0]))
    cdef double[:, ::1] out = bounds
    cdef double count, mean = 0, radius
    cdef Py_ssize_t arm
    for arm in range(tallies.shape[0]):
        count = tallies[arm, 0]
        radius = INFINITY
        if count >= 1:
            mean = tallies[arm, 1] / count
            radius = scale * sqrt((count + 1) * (2 * log_inverse_delta + log(count + 1))) / count
        out[0, arm], out[1, arm] = mean - radius, mean + radius
    return bounds
