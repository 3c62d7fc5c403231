# A served rule rounds what it learns from all the arms together, since a new value changes every
# arm's index. Unlike an estimate that is kept for a while, a rounded one depends on the tallies
# alone, so all workers have the same.

from libc.math cimport exp2, log2, round


cdef enum:
    MOST_UNROUNDED = 128  # arms with observations


cdef inline double rounded(double value, double steps) noexcept nogil:
    """Round a number of 0 or more, on a scale with that many steps to each doubling."""
    return exp2(round(log2(value) * steps) / steps)
