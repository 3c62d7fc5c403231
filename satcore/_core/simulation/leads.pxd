from satcore._core.selection.kernel cimport Kernel
from satcore._core.simulation.feeding cimport Leap
from satcore._core.simulation.profile cimport Profile
from satcore._core.simulation.run cimport Run


# What one leap on a leader leaves to the next. It starts as all zeros.
ctypedef struct Pace:
    double room    # the fall of the leader's sum that the next leap will try to allow for
    double chance  # with which each step is proposed for exploring, or 0 if `wait` is not drawn
    double wait    # the steps before the next such step
    bint is_due    # the last leap stopped for that step, and its plan covers it


cdef Leap leap_on_leader(Kernel kernel, Run run, Profile* profile, Pace* pace,
                         double stretch) noexcept nogil
