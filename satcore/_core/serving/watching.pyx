"""Runs the change detector over a segment's stored figures, and keeps its recent mean.

Both functions change `watched` in place. It has the columns that stats.pxd describes.
"""

from satcore._core.statistics import LastChange

from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from satcore._core.models.changes cimport EVERY_ARM, Detector, Memory, Watch, follow, new_detector
from satcore._core.models.family cimport Tally
from satcore._core.models.revenue cimport Amounts
from satcore._core.models.reward_model cimport RewardModel, model_of
from satcore._core.serving.stats cimport WATCH_COLUMNS
from satcore._core.workspace cimport release, resize


cdef enum:
    BATCH = 5000  # decisions: the recent mean is over the last whole batch, and those since


def watch_arms(double[:, ::1] known not None, double[:, ::1] watched not None,
               const uint32_t[::1] ids not None, const Py_ssize_t[::1] places not None,
               const double[:, ::1] added not None, threshold, str family not None, double scale,
               last_change, double now, bint lower_is_better=False):
    """Follow observations, in order. Give the last change, and whether one affects every arm.

    `known` has the count, sum, sales and squares of the arms with those ids, and is added to.
    `added` has the same four figures of each observation, and `places` its arm's row.
    """
    cdef Py_ssize_t i, arm, column, size = ids.shape[0]
    cdef bint affects_all = False
    cdef RewardModel model = model_of(
        {"family": family, "scale": scale, "lower_is_better": lower_is_better}
    )
    cdef Detector detector = new_detector(&model, threshold)
    if (
        (known.shape[0], known.shape[1], added.shape[1]) != (size, 4, 4)
        or (watched.shape[0], watched.shape[1]) != (size, <int>WATCH_COLUMNS)
        or added.shape[0] != places.shape[0]
    ):
        raise ValueError("the figures do not fit the observations")
    for i in range(places.shape[0]):
        if not 0 <= places[i] < size:
            raise ValueError("an observation names no arm")
    detector.last = last_change._asdict()
    cdef double changes_before = detector.last.number
    cdef Tally* tallies = <Tally*>resize(NULL, size, 2 * sizeof(Tally) + sizeof(Watch))
    cdef Amounts* amounts = <Amounts*>(tallies + size)
    cdef Memory memory = Memory(tallies, amounts, <Watch*>(amounts + size), size)
    if not model.has_amounts:
        memory.amounts = NULL
    for arm in range(size):
        tallies[arm] = Tally(known[arm, 0] - watched[arm, 0], known[arm, 1] - watched[arm, 1])
        amounts[arm] = Amounts(known[arm, 2] - watched[arm, 2], known[arm, 3] - watched[arm, 3])
        memcpy(&memory.watches[arm], &watched[arm, 4], sizeof(Watch))
    for i in range(places.shape[0]):
        arm = places[i]
        for column in range(4):
            known[arm, column] += added[i, column]
        tallies[arm] = Tally(tallies[arm].count + added[i, 0], tallies[arm].sum + added[i, 1])
        amounts[arm] = Amounts(amounts[arm].sales + added[i, 2], amounts[arm].squares + added[i, 3])
        affects_all |= EVERY_ARM == follow(
            &detector, memory, arm, Tally(added[i, 0], added[i, 1]), ids[arm], now
        )
    for arm in range(size):
        if detector.last.number != changes_before:
            watched[arm, 0] = known[arm, 0] - tallies[arm].count
            watched[arm, 1] = known[arm, 1] - tallies[arm].sum
            watched[arm, 2] = known[arm, 2] - amounts[arm].sales
            watched[arm, 3] = known[arm, 3] - amounts[arm].squares
        memcpy(&watched[arm, 4], &memory.watches[arm], sizeof(Watch))
    release(tallies)
    return LastChange(**detector.last), affects_all


def keep_recent(double[::1] watched not None, const double[:, ::1] added not None):
    """Add each decision's count, reward, squared reward and unseen part to the newest batch."""
    cdef Py_ssize_t i, column
    if watched.shape[0] != WATCH_COLUMNS or added.shape[1] != 4:
        raise ValueError("the figures do not fit the observations")
    for i in range(added.shape[0]):
        if watched[0] >= BATCH and added[i, 0] > 0:
            for column in range(3):
                watched[3 + column], watched[column] = watched[column], 0
            watched[7], watched[6] = watched[6], 0
        for column in range(3):
            watched[column] += added[i, column]
        watched[6] += added[i, 3]
