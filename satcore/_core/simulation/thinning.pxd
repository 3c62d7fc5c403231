cimport cython

from satcore._core.models.duel cimport Duel, Outline
from satcore._core.rules.screening cimport ScreeningKernel
from satcore._core.simulation.feeding cimport Leap
from satcore._core.simulation.profile cimport Profile
from satcore._core.simulation.run cimport Run
from satcore._core.structures cimport Arm


ctypedef struct Rival:
    Duel duel
    Outline limit   # that the duel was made from
    double stale    # the centre below which the duel's chance is needlessly large
    double highest  # the mean up to which the rule goes on drawing


@cython.final
cdef class Thinning:
    cdef ScreeningKernel kernel
    cdef Arm leader  # NO_ARM while the run takes ordinary steps
    cdef Profile profile
    cdef Rival* rivals
    cdef double* chances  # a heap of the sums of the duels' chances

    # The duels hold for `stride` more rewards of the leader, as long as its mean lies between the
    # two marks and its count is at most the last.
    cdef Outline limit
    cdef double low_mark, high_mark, last_count, stride
    cdef double covered  # the steps until the limits must next be checked
    cdef double width  # from its mean to each mark, in standard errors
    cdef double balance  # the duels lost since the last renewal, less the work of cut leaps

    cdef double wait  # the steps before the next duel, or -1 if they have yet to be drawn
    cdef double hazard, hazard_at  # -ln(1 - chance), and the total chance that this is for

    cdef Leap leap(self, Run run, double stretch) noexcept nogil
