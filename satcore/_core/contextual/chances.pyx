"""Each candidate's chance of having the largest draw, among independent normal scores.

The range of the winning draw is cut into cells, by bisecting the one that may err most. A cell's
chance is then shared in proportion to how much the logarithm of each distribution function grows in
it. That is exact for equal distributions. Candidates far below the lowest cell are left out early.
"""

from libc.string cimport memset

from satcore._core.contextual.scores cimport DROPPED, KEPT_CDFS
from satcore._core.contextual.vectors cimport rounded_up, vectors
from satcore._core.structures cimport Arm

FINE = Accuracy(5.5, 1e-5, 5e-4)  # within about 0.001 in total variation
SERVED = Accuracy(4.0, 5e-3, 0.06)  # within 0.03


cdef enum:
    MOST_LEVELS = 200


# An edge of a cell.
ctypedef struct Level:
    double at
    double below  # the chance that the winning draw is below it
    double* cdfs  # each candidate's chance of being below it, or NULL if those were not kept


cdef void list_win_chances(Scores scores, Draw draw, Accuracy accuracy) noexcept nogil:
    """List the candidates that have a chance, with chances that add up to 1."""
    cdef Level levels[MOST_LEVELS]
    cdef double reach = draw.spread * accuracy.deviations, lift = draw.lift
    scores.fill_deviations()
    cdef double lowest = vectors.largest(
        scores.means, scores.deviations, lift - reach / (1 if accuracy.neglected < 1e-3 else 1.5),
        scores.padded,
    )
    scores.choices = vectors.list_reaching(
        scores.places, scores.means, scores.deviations, lift + reach, scores.padded, lowest
    )
    if scores.choices <= 1:
        scores.chances[0] = 1
        return
    levels[0] = Level(lowest, 0, NULL)
    levels[1] = Level(gather(scores, draw, accuracy.deviations + 1), 1, NULL)
    share_cells(scores, levels, cut_cells(scores, accuracy, levels))


cdef double gather(Scores scores, Draw draw, double reach) noexcept nogil:
    """Put the listed draws' means and inverse deviations side by side, in the spare arrays.

    It returns the highest level that any of them reaches with that many deviations.
    """
    cdef double deviation, highest = DROPPED
    cdef double* means = scores.spare
    cdef double* inverses = means + scores.capacity
    cdef Arm i
    for i in range(scores.choices):
        deviation = scores.deviations[scores.places[i]]
        means[i] = scores.means[scores.places[i]] + draw.lift * deviation
        inverses[i] = draw.spread * deviation
        highest = max(highest, means[i] + reach * inverses[i])
    for i in range(scores.choices):
        inverses[i] = 1 / inverses[i]
    pad(scores)
    return highest


cdef inline void pad(Scores scores) noexcept nogil:
    cdef Arm i
    for i in range(scores.choices, rounded_up(scores.choices, 8)):
        scores.spare[i], scores.spare[scores.capacity + i] = DROPPED, 1


cdef bint leave_out(Scores scores, double level, double reach) noexcept nogil:
    """Drop the candidates that are far below a level, if they are many. Tell whether it did."""
    cdef double* means = scores.spare
    cdef double* inverses = means + scores.capacity
    cdef Arm i, kept = 0, step = 1 + scores.choices // 32
    for i in range(scores.choices // step):
        kept += (level - means[i * step]) * inverses[i * step] <= reach
    if scores.choices <= 8 or 4 * kept > 3 * (scores.choices // step):
        return False
    kept = 0
    for i in range(scores.choices):
        means[kept], inverses[kept], scores.places[kept] = means[i], inverses[i], scores.places[i]
        kept += (level - means[i]) * inverses[i] <= reach
    scores.choices = max(kept, 1)
    pad(scores)
    return True


cdef inline double fill_cdfs(Scores scores, double* cdfs, double level) noexcept nogil:
    return vectors.normal_cdfs(
        cdfs, scores.spare, scores.spare + scores.capacity, rounded_up(scores.choices, 8), level
    )


cdef int cut_cells(Scores scores, Accuracy accuracy, Level* levels) noexcept nogil:
    """Add levels between the first two, and return the number of cells."""
    cdef int i, worst, cells = 1, _attempt
    cdef Py_ssize_t used = 0  # of the room for the distribution functions
    cdef double error, largest
    cdef Level middle
    for _attempt in range(MOST_LEVELS - 2):
        worst, largest = -1, accuracy.cell_error
        for i in range(cells):
            error = levels[i + 1].below - levels[i].below
            if error * error > largest * levels[i + 1].below:
                worst, largest = i, error * error / levels[i + 1].below
        if worst < 0:
            break
        middle = Level((levels[worst].at + levels[worst + 1].at) / 2, 0, NULL)
        if used + rounded_up(scores.choices, 8) <= KEPT_CDFS * scores.capacity:
            middle.cdfs, used = scores.cdfs + used, used + rounded_up(scores.choices, 8)
        middle.below = fill_cdfs(
            scores, scores.chances if middle.cdfs == NULL else middle.cdfs, middle.at
        )
        if worst == 0 and middle.below <= accuracy.neglected:
            levels[0] = Level(middle.at, 0, middle.cdfs)
            if leave_out(scores, middle.at, accuracy.deviations):
                used = 0
                for i in range(cells + 1):
                    levels[i].cdfs = NULL
            continue
        middle.below = min(max(middle.below, levels[worst].below), levels[worst + 1].below)
        for i in reversed(range(worst + 1, cells + 1)):
            levels[i + 1] = levels[i]
        levels[worst + 1], cells = middle, cells + 1
    return cells


cdef void share_cells(Scores scores, Level* levels, int cells) noexcept nogil:
    cdef Py_ssize_t i, size = rounded_up(scores.choices, 8)
    cdef double* growths = scores.spare + 4 * scores.capacity
    cdef double growth, chance, unshared = 0
    memset(scores.chances, 0, size * sizeof(double))
    for i in range(cells + 1):
        if levels[i].cdfs == NULL:
            levels[i].cdfs = scores.spare + (2 + i % 2) * scores.capacity
            fill_cdfs(scores, levels[i].cdfs, levels[i].at)
        if not i:
            continue
        chance = levels[i].below - levels[i - 1].below
        growth = vectors.growths(growths, levels[i - 1].cdfs, levels[i].cdfs, size)
        if growth > 0:
            vectors.add_scaled(scores.chances, chance / growth, growths, size)
        else:  # the deviations are too small to tell from rounding
            unshared += chance
    for i in range(scores.choices if unshared else 0):
        scores.chances[i] += unshared / scores.choices
