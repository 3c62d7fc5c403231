from satcore._core.models.metric_sums cimport MetricSums
from satcore._core.structures cimport Arm


cdef double breach_of(MetricSums sums, Arm arm) noexcept nogil
