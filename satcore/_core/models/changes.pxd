from satcore._core.models.family cimport Tally
from satcore._core.models.revenue cimport Amounts


# The latest rewards of one arm that speak for a change. Each tally starts anew whenever its mean
# stops doing so, which makes it a cumulative-sum test (Page 1954).
ctypedef struct Watch:
    Tally below   # the threshold, which the arm's mean reaches
    Tally fallen  # well below the arm's mean, and below the threshold too
    Tally risen   # well above the arm's mean, which does not reach the threshold


# The last change that was found.
ctypedef struct Change:
    double number   # of the changes so far; the other fields mean nothing while this is 0
    double arm      # by the number that the caller gave it
    double at       # the caller's time
    double before   # the arm's mean
    double after    # that of its latest rewards
    double chances  # how many new chances in a row the arm `faller` has caused
    double faller


ctypedef struct Detector:
    double threshold  # NaN for one that moves
    bint bernoulli, revenue
    double scale
    Change last


# What a rule remembers of some arms. `amounts` is NULL but for revenue.
ctypedef struct Memory:
    Tally* tallies
    Amounts* amounts
    Watch* watches
    Py_ssize_t size


cdef enum Finding:
    NO_CHANGE
    ONE_ARM    # the arm's past is forgotten
    EVERY_ARM  # and the others have a new chance


cdef Detector new_detector(object threshold, str family, double scale) except *
cdef Finding follow(Detector* detector, Memory memory, Py_ssize_t arm, Tally added, double name,
                    double now) noexcept nogil
