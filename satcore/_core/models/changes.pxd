from satcore._core.models.family cimport Tally
from satcore._core.models.revenue cimport Amounts
from satcore._core.models.reward_model cimport RewardModel


# What is watched of one arm. The first two tallies hold its latest rewards that speak for a change.
# Each starts anew whenever its mean stops doing so, as in a cumulative-sum test (Page 1954).
ctypedef struct Watch:
    Tally strayed  # below the threshold if the arm's mean reaches it, and else well above that mean
    Tally fallen   # well below the arm's mean, and below the threshold too
    Tally spread   # of Gaussian rewards: their residuals' number, and the sum of the squares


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
    const RewardModel* model
    double threshold  # NaN for one that moves
    Change last


# What a rule remembers of some arms. `amounts` is NULL if the model has none.
ctypedef struct Memory:
    Tally* tallies
    Amounts* amounts
    Watch* watches
    Py_ssize_t size


cdef enum Finding:
    NO_CHANGE
    ONE_ARM    # the arm's past is forgotten
    EVERY_ARM  # and the others have a new chance


cdef inline void restart_tests(Watch* watch) noexcept nogil:
    watch.strayed = watch.fallen = Tally(0, 0)


cdef inline double count_kept(Tally latest) noexcept nogil:
    """The rewards that showed a change count only half, as they were picked for being unusual."""
    return max(latest.count / 2, 1.0)


cdef Detector new_detector(const RewardModel* model, object threshold) except *
cdef Finding follow(Detector* detector, Memory memory, Py_ssize_t arm, Tally added, double name,
                    double now) noexcept nogil
cdef int add_quietly(const Detector* detector, Memory memory, Py_ssize_t arm, const Tally* parts,
                     int size) noexcept nogil
cdef double rewards_to_show_fall(const Detector* detector, Memory memory, Py_ssize_t arm,
                                 double usual, double seen) noexcept nogil
