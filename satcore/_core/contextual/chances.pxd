from satcore._core.contextual.scores cimport Scores


# How closely the chances of a Thompson draw are worked out.
ctypedef struct Accuracy:
    double deviations  # an arm that is this many below the lowest level has no chance
    double neglected   # the chance that the winning draw is below the lowest level
    double cell_error  # bounds a cell's chance times the share of the distribution that it spans


# A candidate's draw is normal. Both numbers are in deviations of its score.
ctypedef struct Draw:
    double lift    # how far its mean lies above the score's
    double spread  # its own deviation


cdef Accuracy FINE, SERVED

cdef void list_win_chances(Scores scores, Draw draw, Accuracy accuracy) noexcept nogil
