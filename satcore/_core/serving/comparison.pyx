"""What a test's observations add to its figures, so that its arms compare fairly over time.

Rates rise and fade together, while a bandit shows different arms at different times. So raw means
favour the arms that had the traffic in good times. Two sets of figures avoid that.

For the rule and for advice, each view counts as its *exposure*: the level of all the rates at that
time. The level is the recent successes over those that the arms' means so far would have given.

For proof, each reward is weighed by the shares with which its user's arm was drawn, as in the
log-rank test (Mantel 1966). That needs no estimate of the level, so it holds however rates move.
"""

import numpy as np

from libc.math cimport exp
from libc.stdint cimport uint32_t

# The columns. The first five are those of the decisions made before the test ended. The next five
# compare a challenger with the control; _verdict/proof.py explains them. The last two are only in
# the row of the totals, where 0 stands for a level of 1.
COMPARISON_FIGURES = (
    "exposure", "tested_sum", "tested_nonzero", "tested_squares", "tested_count",
    "gain", "control_gain", "gain_squares", "control_gain_squares", "variance",
    "recent_successes", "expected_successes",
)


cdef enum:
    EXPOSURE, SUM, NONZERO, SQUARES, COUNT
    GAIN, CONTROL_GAIN, GAIN_SQUARES, CONTROL_GAIN_SQUARES, VARIANCE
    RECENT, EXPECTED
    COLUMNS

# In successes. A shorter memory follows the rates sooner, but mistakes more luck for a change.
cdef double MEMORY = 200
cdef double PERIOD = 30  # in which the level is taken to stand still
cdef double FEWEST = 10  # before which the means cannot tell what to expect


def compare(const double[:, :] known not None, const uint32_t[:] ids not None,
            const double[:] rewards not None, const double[:] weights not None,
            const unsigned char[:] corrections not None, dict shares not None, bint revenue):
    """Give the changes to `known`, and each observation's exposure.

    `known` has a row of totals, and then one for each arm.

    The observations are in the order of their times. `shares` has the arms' shares, as doubles in
    bytes, by the index of each observation with a reward. One that it lacks adds nothing to the
    proof, which leaves that fair. A correction changes a reward, but is no new view.
    """
    cdef Py_ssize_t i, start = 0, size = ids.shape[0], rows = known.shape[0]
    cdef double level, successes = 0
    if known.shape[1] != COLUMNS or not size == len(rewards) == len(weights) == len(corrections):
        raise ValueError("the figures do not fit the observations")
    for i in range(size):
        if not 0 < ids[i] < rows:
            raise ValueError("an observation names no arm of its test")
    changes, exposures = np.zeros((rows, COLUMNS)), np.empty(size)
    cdef double[:, ::1] added = changes
    cdef double[::1] levels = exposures
    for i in range(size):
        successes += weights[i] * ((rewards[i] > 0) if revenue else rewards[i])
        if successes >= PERIOD or i == size - 1:
            level = add_period(
                known, added, ids, rewards, weights, corrections, start, i + 1, successes,
                NONZERO if revenue else SUM,
            )
            levels[start:i + 1] = level
            start, successes = i + 1, 0
    for i, own in shares.items():
        if not 0 <= i < size or <size_t>len(<bytes?>own) > (rows - 1) * sizeof(double):
            raise ValueError("an observation's shares do not fit its test")
        add_proof(
            added, ids[i], rewards[i], weights[i], <const double*><const char*>own,
            len(<bytes>own) // sizeof(double),
        )
    return changes, exposures


cdef double add_period(const double[:, :] known, double[:, ::1] added, const uint32_t[:] ids,
                       const double[:] rewards, const double[:] weights,
                       const unsigned char[:] corrections, Py_ssize_t start, Py_ssize_t end,
                       double successes, int success_column) noexcept:
    """Add the observations of one period, and return its level."""
    cdef Py_ssize_t i, row
    cdef double earlier = 0, exposure = 0, expected = 0, kept, level
    for row in range(1, known.shape[0]):
        earlier += known[row, success_column] + added[row, success_column]
        exposure += known[row, EXPOSURE] + added[row, EXPOSURE]
    cdef double recent = MEMORY + known[0, RECENT] + added[0, RECENT]
    cdef double usual = MEMORY + known[0, EXPECTED] + added[0, EXPECTED]
    if earlier >= FEWEST and exposure > 0:
        for i in range(start, end):
            row = ids[i]
            if not corrections[i]:  # each arm's mean so far, shrunk by one success to the overall
                expected += (known[row, success_column] + added[row, success_column] + 1) / (
                    known[row, EXPOSURE] + added[row, EXPOSURE] + exposure / earlier
                )
        kept = exp(-max(successes, 0.0) / MEMORY)
        recent, usual = max(recent * kept + successes, 1.0), usual * kept + expected
        added[0, RECENT] = recent - MEMORY - known[0, RECENT]
        added[0, EXPECTED] = usual - MEMORY - known[0, EXPECTED]
    level = min(max(recent / max(usual, 1e-6), 1e-6), 1e6)
    for i in range(start, end):
        row = ids[i]
        if not corrections[i]:
            added[row, EXPOSURE] += level
            added[row, COUNT] += 1
        added[row, SUM] += weights[i] * rewards[i]
        added[row, NONZERO] += weights[i] * (rewards[i] > 0)
        added[row, SQUARES] += weights[i] * rewards[i] * rewards[i]
    return level


cdef void add_proof(double[:, ::1] added, Py_ssize_t id, double reward, double weight,
                    const double* shares, Py_ssize_t arms) noexcept:
    """A challenger's reward counts against the control, and the control's against each of them.

    An arm that was added after these shares, or whose share is 0, takes no part.
    """
    cdef bint is_control = id == 1
    cdef Py_ssize_t row
    cdef double both, other
    for row in range(2 if is_control else id, (arms if is_control else min(id, arms)) + 1):
        both = shares[0] + shares[row - 1]
        if shares[row - 1] > 0:
            other = shares[row - 1 if is_control else 0] / both
            added[row, GAIN + is_control] += weight * reward * other
            added[row, GAIN_SQUARES + is_control] += weight * (reward * other) * (reward * other)
            added[row, VARIANCE] += weight * reward * reward * other * (1 - other)
