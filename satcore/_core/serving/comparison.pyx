"""What a test's observations add to its figures, so that its arms compare fairly over time.

Rates rise and fade together, while a bandit shows different arms at different times. So raw means
favour the arms that had the traffic in good times. Two sets of figures avoid that.

For the rule and for advice, each view counts as its *exposure*: the level of all the rates at that
time. The level is the recent successes over those that the arms' means so far would have given.
Users who keep their arm with `previous` leave the newer arms more of the first visits, which often
earn more. So the visits fall into classes by their number, and each class has a level of its own.

For proof, each reward is weighed by the shares with which its user's arm was drawn, as in the
log-rank test (Mantel 1966). That needs no estimate of the level, so it holds however rates move.
"""

import numpy as np

from libc.math cimport exp
from libc.stdint cimport uint16_t, uint32_t
from libc.string cimport memset

# The columns. The first five are those of the decisions made before the test ended. The next five
# compare a challenger with the control; _verdict/proof.py explains them. The last two are only in
# the row of the totals, where 0 stands for a level of 1.
COMPARISON_FIGURES = (
    "exposure", "tested_sum", "tested_nonzero", "tested_squares", "tested_count",
    "gain", "control_gain", "gain_squares", "control_gain_squares", "variance",
    "recent_successes", "expected_successes",
)
# Those two follow for each later class of visits: the second, the next two, the next four...
LATER_VISITS = "later_visits", COLUMNS - EXPECTED - 1


cdef enum:
    EXPOSURE, SUM, NONZERO, SQUARES, COUNT
    GAIN, CONTROL_GAIN, GAIN_SQUARES, CONTROL_GAIN_SQUARES, VARIANCE
    RECENT, EXPECTED
    CLASSES = 8
    COLUMNS = RECENT + 2 * CLASSES

# In successes. A shorter memory follows the rates sooner, but mistakes more luck for a change.
cdef double MEMORY = 200
cdef double PERIOD = 30  # in which the level is taken to stand still
cdef double FEWEST = 10  # before which the means cannot tell what to expect
cdef double BORROWED = 1  # the weight that a later class gives to the level of the class before it


ctypedef struct Levels:
    double of_class[CLASSES]


cdef inline int class_of(unsigned earlier_visits) noexcept:
    cdef int found = 0
    while earlier_visits >> found and found < CLASSES - 1:
        found += 1
    return found


def compare(const double[:, :] known not None, const uint32_t[:] ids not None,
            const double[:] rewards not None, const double[:] weights not None,
            const unsigned char[:] corrections not None, const uint16_t[:] visits not None,
            dict shares not None, bint revenue):
    """Give the changes to `known`, and each observation's exposure.

    `known` has a row of totals, and then one for each arm.

    The observations are in the order of their times. `shares` has the arms' shares, as doubles in
    bytes, by the index of each observation with a reward. One that it lacks adds nothing to the
    proof, which leaves that fair. A correction changes a reward, but is no new view.
    """
    cdef Py_ssize_t i, j, start = 0, size = ids.shape[0], rows = known.shape[0]
    cdef double success, successes = 0
    cdef double of_class[CLASSES]
    cdef Levels levels
    if known.shape[1] != COLUMNS or not (
        size == len(rewards) == len(weights) == len(corrections) == len(visits)
    ):
        raise ValueError("the figures do not fit the observations")
    for i in range(size):
        if not 0 < ids[i] < rows:
            raise ValueError("an observation names no arm of its test")
    changes, exposures = np.zeros((rows, COLUMNS)), np.empty(size)
    cdef double[:, ::1] added = changes
    cdef double[::1] exposure_view = exposures
    memset(of_class, 0, sizeof(of_class))
    for i in range(size):
        success = weights[i] * ((rewards[i] > 0) if revenue else rewards[i])
        successes += success
        of_class[class_of(visits[i])] += success
        if successes < PERIOD and i < size - 1:
            continue
        levels = levels_of_period(
            known, added, ids, corrections, visits, start, i + 1, of_class,
            NONZERO if revenue else SUM,
        )
        for j in range(start, i + 1):
            exposure_view[j] = levels.of_class[class_of(visits[j])]
            if not corrections[j]:
                added[ids[j], EXPOSURE] += exposure_view[j]
                added[ids[j], COUNT] += 1
            added[ids[j], SUM] += weights[j] * rewards[j]
            added[ids[j], NONZERO] += weights[j] * (rewards[j] > 0)
            added[ids[j], SQUARES] += weights[j] * rewards[j] * rewards[j]
        start, successes = i + 1, 0
        memset(of_class, 0, sizeof(of_class))
    for i, own in shares.items():
        if not 0 <= i < size or <size_t>len(<bytes?>own) > (rows - 1) * sizeof(double):
            raise ValueError("an observation's shares do not fit its test")
        add_proof(
            added, ids[i], rewards[i], weights[i], <const double*><const char*>own,
            len(<bytes>own) // sizeof(double),
        )
    return changes, exposures


cdef Levels levels_of_period(const double[:, :] known, double[:, ::1] added, const uint32_t[:] ids,
                             const unsigned char[:] corrections, const uint16_t[:] visits,
                             Py_ssize_t start, Py_ssize_t end, const double* successes,
                             int success_column) noexcept:
    """Take one period's successes, by class, into the recent ones, and give each class's level."""
    cdef Py_ssize_t i, row, column
    cdef double earlier = 0, exposure = 0, kept, recent, usual, initial, rate
    cdef double expected[CLASSES]
    cdef Levels levels
    memset(expected, 0, sizeof(expected))
    for row in range(1, known.shape[0]):
        earlier += known[row, success_column] + added[row, success_column]
        exposure += known[row, EXPOSURE] + added[row, EXPOSURE]
    cdef bint can_tell = earlier >= FEWEST and exposure > 0
    for i in range(start, end):
        row = ids[i]
        if corrections[i]:
            continue
        # It is each arm's mean so far, shrunk by one success to the overall.
        expected[class_of(visits[i])] += 1 if not can_tell else (
            (known[row, success_column] + added[row, success_column] + 1)
            / (known[row, EXPOSURE] + added[row, EXPOSURE] + exposure / earlier)
        )
    if not can_tell:  # The first visits then set the unit, in which their level is 1.
        rate = (earlier + max(successes[0], 0.0) + 0.5) / (exposure + expected[0] + 1)
        for i in range(CLASSES):
            expected[i] *= rate
    for i in range(CLASSES):
        column, initial = RECENT + 2 * i, 0 if i else MEMORY
        recent = initial + known[0, column] + added[0, column]
        usual = initial + known[0, column + 1] + added[0, column + 1]
        if (can_tell or i) and (expected[i] or successes[i]):
            kept = exp(-max(successes[i], 0.0) / MEMORY)
            recent, usual = max(recent * kept + successes[i], i == 0), usual * kept + expected[i]
            added[0, column] = recent - initial - known[0, column]
            added[0, column + 1] = usual - initial - known[0, column + 1]
        if i:
            recent, usual = recent + BORROWED, usual + BORROWED / levels.of_class[i - 1]
        levels.of_class[i] = min(max(recent / max(usual, 1e-6), 1e-6), 1e6)
    return levels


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
