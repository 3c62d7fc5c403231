cdef extern from "satcore/posterior.h" nogil:
    ctypedef struct Belief "sat_belief":  # (alpha, beta), or (mean, standard deviation)
        double first
        double second


cdef extern from "satcore/beta.h" nogil:
    ctypedef struct Point "sat_point":  # a value of a mean, with what a family computes ahead of it
        double x, rest, log_x, log_rest


ctypedef struct Tally:
    double count  # an arm is untried while this is below 1
    double sum


ctypedef struct Posterior:
    double first, second  # as in Belief
    double low, high      # on the family's axis: its draws all but never fall outside these
    double copies         # how many arms have this posterior
    double constant       # whatever the family can compute ahead


cdef class Family:
    cdef Belief untried  # the belief in an arm without any reward

    cdef Posterior posterior(self, Belief belief) noexcept nogil
    # The point at a place on the family's axis, which runs over all real numbers.
    cdef Point point(self, double place) noexcept nogil
    # The logarithms of the distribution functions: of many posteriors, or at many points.
    cdef void log_cdfs(self, const Posterior* posteriors, Py_ssize_t size, Point point,
                       double* logs) noexcept nogil
    cdef void log_cdf_along(self, Posterior posterior, const Point* points, Py_ssize_t size,
                            double* logs) noexcept nogil
    # Shift all the posteriors alike, if that keeps narrow ones from being lost to rounding.
    cdef void recentre(self, Posterior* posteriors, Py_ssize_t size) noexcept nogil


cdef inline Belief beta_belief(Belief prior, double count, double sum) noexcept nogil:
    return Belief(prior.first + sum, prior.second + (count - sum))
