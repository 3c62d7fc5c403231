from satcore._core.models.family cimport Family
from satcore._core.selection.kernel cimport Kernel, Tally
from satcore._core.stream cimport Stream
from satcore._core.structures cimport Arm


cdef class LiveRule:
    cdef str name
    cdef object kernel_type
    cdef dict options
    cdef Stream stream
    cdef double explore, trial

    cdef Family family  # of the Thompson draw, or None if the rule makes none
    cdef bint bernoulli
    cdef bint tries_untried_first
    cdef bint updates_in_place  # a changed tally needs no new kernel

    cdef double threshold  # NaN for a baseline
    cdef double scale
    cdef bint expects_unit_rewards

    cdef Kernel make_kernel(self, const Tally* tallies, Arm size, Arm catalogue_size)
    cdef double cap(self, Tally tally, bint unit_rewards, Arm catalogue_size) noexcept nogil
