from satcore._core.models.family cimport Tally
from satcore._core.rewards cimport Span
from satcore._core.simulation.run cimport Run
from satcore._core.structures cimport Arm, unlikely


# What a leap needs to know of one arm's true rewards. Its `row` starts as NO_ARM.
ctypedef struct Profile:
    Arm row  # of those rewards, in this phase
    Span span
    double mean, variance
    double usual   # the likelier of the lowest and the highest reward
    double hazard  # -ln of its chance, so infinite if there is no such reward


cdef Profile profile_of(Run run, Arm row) noexcept nogil
cdef double deepest_fall(const Profile* profile, double steps) noexcept nogil
cdef double steps_within(const Profile* profile, Tally tally, double level,
                         double sign) noexcept nogil


cdef inline void update_profile(Profile* profile, Run run, Arm arm) noexcept nogil:
    if unlikely(profile.row != run.first_row + arm):
        profile[0] = profile_of(run, run.first_row + arm)


cdef inline double mean_square_from(const Profile* profile, double centre) noexcept nogil:
    """Give the mean squared distance of the rewards from a number."""
    return profile.variance + (centre - profile.mean) ** 2
