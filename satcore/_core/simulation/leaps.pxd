from libc.stdint cimport int64_t

from satcore._core.selection.kernel cimport Kernel
from satcore._core.simulation.alarms cimport Hazard
from satcore._core.simulation.run cimport Run
from satcore._core.structures cimport Arm


ctypedef struct Leap:
    Arm arm
    int64_t steps  # 0 if there is none


cdef Leap leap(Kernel kernel, Run run, Hazard* hazard, double guess, double stretch) noexcept nogil
