from satcore._core.models.metric_sums cimport MOST_METRICS
from satcore._core.routing.router cimport Router


# What a search for the prices is after. Means have their metrics' signs, so more is always better.
ctypedef struct Aims:
    double goals[MOST_METRICS]
    double firm_goals[MOST_METRICS]  # of the limits, for which the reward's goal is given up
    double cap     # on the mean cost, at which no price rises further
    double budget  # the same, but only for the reward's price
    double span    # of the arms' costs


cdef Aims first_aims(Router router, double budget) noexcept nogil
cdef void solve(Router router, const Aims* aims) noexcept nogil
cdef bint may_be_reached(Router router, Py_ssize_t metric, const Aims* aims) noexcept nogil
cdef double quoted_price(Router router) noexcept nogil
