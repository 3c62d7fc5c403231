from satcore._core.models.metric_sums cimport MOST_METRICS, MetricSums
from satcore._core.routing.estimates cimport Estimates
from satcore._core.structures cimport Arm


cdef class Router:
    cdef readonly MetricSums sums  # that it plans from: the reward, any limits, and the cost
    cdef Estimates estimates
    cdef Arm size, capacity
    cdef Py_ssize_t metrics
    cdef double explore  # the share of the traffic that is spread evenly

    # The plan. A *table* has the arms of each metric in turn.
    cdef double prices[MOST_METRICS]   # what one more unit of each mean is worth, with its sign
    cdef double planned[MOST_METRICS]  # the means that it is expected to serve
    cdef double rehearsed[MOST_METRICS]  # the same, without the shortfalls of earlier plans
    cdef double all_pending
    cdef double temper    # the factor on every score's deviation
    cdef double blur      # widens those deviations while several prices are being sought
    cdef double* pending  # by arm: the requests that have not been counted yet
    cdef double* doubts   # by arm: the deviations that are taken off its score for those
    cdef double* rises    # a table: how much better the arm may have become unseen
    cdef double* probes   # by arm: the factor on its weight for finding that out
    cdef double* floors   # by arm: its share for finding the best arm, for a relative threshold
    cdef double* mix      # by arm: its expected share of the traffic

    # For each sampled context, and then for one request: a table of means, and one of variances.
    cdef Py_ssize_t contexts
    cdef double* tables
    cdef double* offsets  # a table: what takes the mean over the sample to that over the traffic
    cdef double* scratch
    cdef Arm* everyone

    cdef int reserve(self, Arm capacity) except -1
    cdef void prepare(self, double optimism) noexcept nogil
    cdef const double* tables_for(self, const double* context) noexcept nogil
    cdef void share(self, const double* tables, const Arm* arms, Arm size,
                    double* shares) noexcept nogil
    cdef void rehearse(self) noexcept nogil
    cdef void note_shortfall(self, MetricSums sums, Arm arm, double weight) noexcept nogil
