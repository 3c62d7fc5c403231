from satcore._core.selection.kernel cimport Kernel
from satcore._core.simulation.alarms cimport Hazard
from satcore._core.simulation.feeding cimport Leap
from satcore._core.simulation.profile cimport Profile
from satcore._core.simulation.run cimport Run


cdef Leap leap_if_settled(Kernel kernel, Run run, Profile* profile, Hazard* hazard, double guess,
                          double stretch) noexcept nogil
