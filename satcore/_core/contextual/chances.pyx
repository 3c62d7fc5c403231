"""Each candidate's chance of having the largest draw, among independent normal scores.

The range of the winning draw is cut into cells, by bisecting the one that may err most. A cell's
chance is then shared in proportion to how much the logarithm of each distribution function grows in
it. That is exact for equal distributions. Candidates far below the lowest cell are left out early.
"""

from libc.string cimport memmove, memset

from satcore._core.contextual.scores cimport DROPPED
from satcore._core.contextual.vectors cimport rounded_up, vectors
from satcore._core.structures cimport Arm

FINE = Accuracy(5.5, 1e-5, 5e-4)  # within about 0.001 in total variation
SERVED = Accuracy(4.0, 5e-3, 0.06)  # within 0.03


cdef enum:
    MOST_LEVELS = 200


cdef void list_win_chances(Scores scores, Draw draw, Accuracy accuracy) noexcept nogil:
    """List the candidates that have a chance, with chances that add up to 1."""
    cdef double levels[MOST_LEVELS]
    cdef double below[MOST_LEVELS]  # the chance that the winning draw is below each level
    cdef double reach = draw.spread * accuracy.deviations, lift = draw.lift
    scores.fill_deviations()
    levels[0] = vectors.largest(scores.means, scores.deviations, lift - reach / 1.5, scores.padded)
    if accuracy.neglected < 1e-3:
        levels[0] = vectors.largest(scores.means, scores.deviations, lift - reach, scores.padded)
    scores.choices = vectors.list_reaching(
        scores.places, scores.means, scores.deviations, lift + reach, scores.padded, levels[0]
    )
    if scores.choices <= 1:
        scores.chances[0] = 1
        return
    levels[1], below[0], below[1] = gather(scores, draw, accuracy.deviations + 1), 0, 1
    share_cells(scores, levels, below, cut_cells(scores, accuracy, levels, below))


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


cdef void leave_out(Scores scores, double level, double reach) noexcept nogil:
    cdef double* means = scores.spare
    cdef double* inverses = means + scores.capacity
    cdef Arm i, kept = 0
    for i in range(scores.choices):
        means[kept], inverses[kept], scores.places[kept] = means[i], inverses[i], scores.places[i]
        kept += (level - means[i]) * inverses[i] <= reach
    scores.choices = max(kept, 1)
    pad(scores)


cdef inline double fill_cdfs(Scores scores, double* cdfs, double level) noexcept nogil:
    return vectors.normal_cdfs(
        cdfs, scores.spare, scores.spare + scores.capacity, rounded_up(scores.choices, 8), level
    )


cdef int cut_cells(Scores scores, Accuracy accuracy, double* levels, double* below) noexcept nogil:
    """Add levels between the first two, and return the number of cells."""
    cdef int i, worst, cells = 1, _attempt
    cdef double error, largest, middle, chance
    for _attempt in range(MOST_LEVELS - 2):
        worst, largest = -1, accuracy.cell_error
        for i in range(cells):
            error = (below[i + 1] - below[i]) * (below[i + 1] - below[i])
            if error > largest * below[i + 1]:
                worst, largest = i, error / below[i + 1]
        if worst < 0:
            break
        middle = (levels[worst] + levels[worst + 1]) / 2
        chance = fill_cdfs(scores, scores.chances, middle)
        if worst == 0 and chance <= accuracy.neglected:
            levels[0] = middle
            leave_out(scores, middle, accuracy.deviations)
            continue
        memmove(levels + worst + 2, levels + worst + 1, (cells - worst) * sizeof(double))
        memmove(below + worst + 2, below + worst + 1, (cells - worst) * sizeof(double))
        levels[worst + 1], cells = middle, cells + 1
        below[worst + 1] = min(max(chance, below[worst]), below[worst + 2])
    return cells


cdef void share_cells(Scores scores, const double* levels, const double* below,
                      int cells) noexcept nogil:
    cdef Py_ssize_t i, size = rounded_up(scores.choices, 8)
    cdef double* before = scores.spare + 2 * scores.capacity
    cdef double* after = before + scores.capacity
    cdef double growth, unshared = 0
    memset(scores.chances, 0, size * sizeof(double))
    fill_cdfs(scores, before, levels[0])
    for i in range(cells):
        fill_cdfs(scores, after, levels[i + 1])
        growth = vectors.growths(before, before, after, size)
        if growth > 0:
            vectors.add_scaled(scores.chances, (below[i + 1] - below[i]) / growth, before, size)
        else:  # the deviations are too small to tell from rounding
            unshared += below[i + 1] - below[i]
        before, after = after, before
    for i in range(scores.choices if unshared else 0):
        scores.chances[i] += unshared / scores.choices
