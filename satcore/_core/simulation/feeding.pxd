from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from satcore._core.selection.kernel cimport Kernel
from satcore._core.simulation.profile cimport Profile
from satcore._core.simulation.run cimport Run
from satcore._core.structures cimport Arm


# Steps on one arm whose rewards have been recorded, and which the run has yet to count.
ctypedef struct Leap:
    Arm arm
    int64_t steps  # 0 if there is none


cdef Leap feed_one(Kernel kernel, Run run, Arm arm) noexcept nogil
cdef Leap feed_sum(Kernel kernel, Run run, Arm arm, double steps) noexcept nogil
cdef Leap feed_in_order(Kernel kernel, Run run, const Profile* profile, Arm arm, double steps,
                        bint updates_index) noexcept nogil


cdef inline void keep_index(Kernel kernel, Arm arm) noexcept nogil:
    """Stand in for a rule's update_index, where the index is brought up to date later."""


cdef inline bint needs_order(Kernel kernel) noexcept nogil:
    """Tell whether a rule that has not settled depends on more of its rewards than their sum."""
    return kernel.detects_changes or kernel.model.has_amounts


cdef inline double fewest_for_sum(Run run) noexcept nogil:
    """Give the steps that are worth a sum, which takes a binomial draw for each value."""
    return 8.0 * max(run.rewards.values, 2)


cdef inline double longest_leap(Run run) noexcept nogil:
    """Give the steps left in the phase, up to a number for which a binomial draw is accurate."""
    return min(2.0 ** 40, steps_left_in_phase(run))


cdef inline double steps_left_in_phase(Run run) noexcept nogil:
    if run.phase + 1 == run.starts.shape[0]:
        return INFINITY
    return run.starts[run.phase + 1] - run.step
