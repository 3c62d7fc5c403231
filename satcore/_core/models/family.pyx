"""The distribution functions of beliefs about an arm's mean, which are normal or Beta."""

cimport cython
from libc.math cimport INFINITY, M_SQRT1_2, erfc, fabs, log, log1p, sqrt


cdef extern from "satcore/beta.h" nogil:
    Point sat_point_at(double logit)
    double sat_beta_log_normaliser(double a, double b)
    double sat_beta_log_cdf(double a, double b, double normaliser, Point at)
    double sat_beta_deviance_constant(double a, double b)
    double sat_beta_deviate(double a, double b, double constant, Point at)


cdef double LOG_FLOOR = -700  # stands for ln 0, so that differences are never NaN
cdef double TAIL = 20  # a tail lighter than exp(-TAIL) lies outside a posterior's range


cdef enum:
    REACH = 9  # of the table below, in standard deviations
    STEPS = 64  # in each of them


cdef double LOG_NORMAL_CDF[2 * REACH * STEPS + 1]


cdef void fill_table() noexcept:
    cdef int i
    cdef double z, tail
    for i in range(2 * REACH * STEPS + 1):
        z = <double>i / STEPS - REACH
        tail = erfc(fabs(z) * M_SQRT1_2) / 2
        LOG_NORMAL_CDF[i] = log(tail) if z < 0 else log1p(-tail) if z < REACH - 1 else 0


fill_table()


cdef inline double log_normal_cdf(double z) noexcept nogil:
    if not z > -REACH:
        return max(LOG_FLOOR, LOG_NORMAL_CDF[0] + (REACH * REACH - z * z) / 2)
    cdef double place = (min(z, REACH - 0.5) + REACH) * STEPS
    cdef int i = <int>place
    return LOG_NORMAL_CDF[i] + (place - i) * (LOG_NORMAL_CDF[i + 1] - LOG_NORMAL_CDF[i])


cdef inline Posterior normal_posterior(double mean, double deviation) noexcept nogil:
    cdef double reach = sqrt(2 * TAIL) * deviation
    return Posterior(mean, deviation, mean - reach, mean + reach, 1, 1 / deviation)


cdef class Family:
    """The base of the families. By itself it has normal posteriors, on the axis of the means."""

    cdef Posterior posterior(self, Belief belief) noexcept nogil:
        return normal_posterior(belief.first, belief.second)

    cdef Point point(self, double place) noexcept nogil:
        return Point(place, 0, 0, 0)

    cdef void log_cdfs(self, const Posterior* posteriors, Py_ssize_t size, Point point,
                       double* logs) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(size):
            logs[i] = log_normal_cdf((point.x - posteriors[i].first) * posteriors[i].constant)

    cdef void log_cdf_along(self, Posterior posterior, const Point* points, Py_ssize_t size,
                            double* logs) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(size):
            logs[i] = log_normal_cdf((points[i].x - posterior.first) * posterior.constant)

    cdef void recentre(self, Posterior* posteriors, Py_ssize_t size) noexcept nogil:
        cdef double copies, largest = -INFINITY
        cdef Py_ssize_t i
        for i in range(size):
            largest = max(largest, posteriors[i].first)
        for i in range(size):
            copies = posteriors[i].copies
            posteriors[i] = normal_posterior(posteriors[i].first - largest, posteriors[i].second)
            posteriors[i].copies = copies


@cython.final
cdef class BetaFamily(Family):
    """Beta posteriors. The axis is the logit, so tiny shapes resolve.

    A posterior with a small shape gets the exact distribution function, and any other a normal
    approximation that is about 30 times faster. `precise` says how small that is.
    """

    cdef double exact_below

    def __init__(self, bint precise):
        self.exact_below = 100 if precise else 1

    cdef inline bint is_exact(self, const Posterior* posterior) noexcept nogil:
        return min(posterior.first, posterior.second) < self.exact_below

    cdef Posterior posterior(self, Belief belief) noexcept nogil:
        """The range comes from Bernstein bounds on the two gamma variables whose ratio it is."""
        # The approximation loses its digits if both shapes are huge.
        cdef double shrink = min(1.0, 1e10 / min(belief.first, belief.second))
        cdef double a = max(belief.first * shrink, 1e-12), b = max(belief.second * shrink, 1e-12)
        cdef double a_reach = sqrt(2 * TAIL / a) + TAIL / a, b_reach = sqrt(2 * TAIL / b) + TAIL / b
        cdef Posterior posterior = Posterior(
            a, b, log(a / (b * (1 + b_reach))) - a_reach, log(a * (1 + a_reach) / b) + b_reach, 1, 0
        )
        if self.is_exact(&posterior):
            posterior.constant = sat_beta_log_normaliser(a, b)
        else:
            posterior.constant = sat_beta_deviance_constant(a, b)
        return posterior

    cdef Point point(self, double place) noexcept nogil:
        return sat_point_at(place)

    cdef void log_cdfs(self, const Posterior* posteriors, Py_ssize_t size, Point point,
                       double* logs) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(size):  # apart from the branches below, so that it is vectorised
            logs[i] = sat_beta_deviate(
                posteriors[i].first, posteriors[i].second, posteriors[i].constant, point
            )
        for i in range(size):
            if self.is_exact(&posteriors[i]):
                logs[i] = exact_log_cdf(&posteriors[i], point)
            else:
                logs[i] = log_normal_cdf(logs[i])

    cdef void log_cdf_along(self, Posterior posterior, const Point* points, Py_ssize_t size,
                            double* logs) noexcept nogil:
        cdef Py_ssize_t i
        if self.is_exact(&posterior):
            for i in range(size):
                logs[i] = exact_log_cdf(&posterior, points[i])
            return
        for i in range(size):
            logs[i] = sat_beta_deviate(
                posterior.first, posterior.second, posterior.constant, points[i]
            )
        for i in range(size):
            logs[i] = log_normal_cdf(logs[i])

    cdef void recentre(self, Posterior* posteriors, Py_ssize_t size) noexcept nogil:
        pass


cdef inline double exact_log_cdf(const Posterior* posterior, Point point) noexcept nogil:
    return max(
        LOG_FLOOR, sat_beta_log_cdf(posterior.first, posterior.second, posterior.constant, point)
    )
