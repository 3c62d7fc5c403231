from satcore._core.models.metric_sums cimport TRAFFIC, MetricSums, Sums, sums_of
from satcore._core.structures cimport Arm


# What is known of one metric over all the arms.
ctypedef struct Summary:
    double level      # that its mean must keep. For a relative threshold, it is the one in force.
    double deviation  # of one value around its arm's mean


cdef class Estimates:
    # The last metric is the cost. A table has the arms of each metric in turn.
    cdef Py_ssize_t metrics, width, stride
    cdef Arm size, capacity
    cdef double slack  # of a relative threshold, or 0

    cdef double cheapest, median_cost, dearest  # of the arms
    cdef Summary* summaries
    cdef double* weights      # `stride` for each entry of a table
    cdef double* widened      # as many: what the priors' variances have gained from surprises
    cdef double* covariances  # `stride` squared for each entry, but for those of the cost
    cdef double* usual        # a table: the mean in the traffic's mean context
    cdef double* errors       # a table: the standard error of the arm's mean
    cdef double* room

    cdef int reserve(self, Arm capacity) except -1
    cdef void fit(self, MetricSums sums) noexcept nogil
    cdef void predict(self, const double* context, double* means, double* variances) noexcept nogil
    cdef double mean_at(self, Arm arm, Py_ssize_t metric, const double* context) noexcept nogil
    cdef double adjusted(self, MetricSums sums, Arm arm, Py_ssize_t metric,
                         double value) noexcept nogil


cdef inline double ungraded_share(MetricSums sums, Py_ssize_t metric) noexcept nogil:
    """Give the share of the requests so far that have no value of a metric."""
    cdef const Sums* traffic = sums_of(sums, TRAFFIC, metric)
    return min(max(1 - (traffic.tally.count + 1) / (traffic.requests + 1), 0.0), 1.0)
