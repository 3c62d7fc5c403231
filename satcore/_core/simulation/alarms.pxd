from satcore._core.models.changes cimport Watch
from satcore._core.models.family cimport Tally
from satcore._core.models.revenue cimport Amounts
from satcore._core.selection.kernel cimport Kernel
from satcore._core.simulation.run cimport Run
from satcore._core.structures cimport Arm


cdef enum:
    MOST_BANDS = 64


# An arm's rewards, with each value's chance multiplied by exp(-slope * (value - lowest)).
ctypedef struct Tilt:
    double slope, lowest
    double total  # of those products, by which they are divided
    double mean


# The alarms whose windows have a mean above `low` and up to `high`.
ctypedef struct Band:
    double low, high
    Tilt tilt       # under which such windows are usual
    double window   # the fewest rewards in one
    double grain    # the rewards that a trial draws at once
    double chance   # of a trial, at the start of each grain
    Watch watch     # after the ordinary rewards that the band's trials have drawn so far
    bint is_warm    # it has had a trial


# How likely the detector is to raise an alarm on one arm. It starts as all zeros.
ctypedef struct Hazard:
    Arm row        # of the arm's rewards in this phase
    double count, residuals  # the arm's, when this was computed
    double shortest_window  # of any alarm; infinite if there can be none
    double likely_window    # the shortest of those that have a fair chance
    bint is_rare   # alarms are far enough apart to be drawn one by one
    Band bands[MOST_BANDS]
    int size
    double rate    # of the trials, in a step
    double clock   # falls by `rate` in each step, and a trial is due at 0
    bint has_clock


ctypedef struct Alarm:  # the window of rewards that raises it; there is none if their count is 0
    Tally rewards
    Amounts amounts


cdef void update_hazard(Hazard* hazard, Kernel kernel, Run run, Arm arm) noexcept nogil
cdef Alarm due_alarm(Hazard* hazard, Kernel kernel, Run run, Arm arm) noexcept nogil
cdef double steps_to_trial(Hazard* hazard, double fewest, double most) noexcept nogil
