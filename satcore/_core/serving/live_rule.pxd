from satcore._core.models.family cimport Family
from satcore._core.models.revenue cimport Amounts
from satcore._core.models.reward_model cimport RewardModel
from satcore._core.selection.kernel cimport Kernel, Tally
from satcore._core.stream cimport Stream
from satcore._core.structures cimport Arm


cdef class LiveRule:
    cdef object new_kernel
    cdef dict options
    cdef Stream stream
    cdef double explore, trial

    cdef Family family  # of the Thompson draw, or None if the rule makes none
    cdef RewardModel model
    cdef bint tries_untried_first
    cdef bint weighs_untried  # if so, only while no tried arm has a larger index
    cdef bint forgets  # what the ledger has marked as from before a change
    cdef bint updates_in_place  # a changed tally needs no new kernel
    cdef bint learns_prior  # from a sample of the tried arms, after each change

    cdef double threshold  # NaN for a baseline, and for a relative one
    cdef bint is_relative
    cdef object control  # the key of the arm that a relative threshold follows, or None
    cdef bint expects_unit_rewards

    cdef Kernel make_kernel(self, const Tally* tallies, const Amounts* amounts, Arm size)
    cdef double cap(self, Tally tally, bint unit_rewards, Arm catalogue_size) noexcept nogil
