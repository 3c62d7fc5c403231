"""Adds one segment's closed decisions to the sums of its metrics, as a bare policy would.

Arms are positions in the sums, or -1 for one that has gone. No other thread may use the sums.
"""

from libc.math cimport isnan

from satcore._core.models.family cimport Tally
from satcore._core.models.metric_sums cimport TRAFFIC, MetricSums, Sums, put_context, sums_of
from satcore._core.routing.router cimport Router
from satcore._core.structures cimport Arm


cdef int require_arms(MetricSums sums, const Arm[::1] arms) except -1:
    cdef Py_ssize_t row
    for row in range(arms.shape[0]):
        if not TRAFFIC <= arms[row] < sums.size:
            raise ValueError("an arm is not among the sums")
    return 0


def add_decisions(MetricSums sums not None, Router router, const Arm[::1] arms not None,
                  const double[:, ::1] values not None, const double[:, ::1] inputs not None,
                  const unsigned char[::1] repriced not None, double now):
    """Add decisions with a value, or NaN, for each metric.

    A rule with costs needs a router that has planned from these sums. `repriced` marks the
    decisions from before their arm's stated cost, whose bills say nothing of the present one.
    """
    cdef Py_ssize_t row, metric, rows = arms.shape[0]
    cdef bint routes = router is not None
    cdef double value, adjusted
    cdef Arm arm
    require_arms(sums, arms)
    if not rows == values.shape[0] == inputs.shape[0] == repriced.shape[0] or (
        values.shape[1] != sums.metrics or (sums.width > 1 and inputs.shape[1] != sums.width)
        or (routes and (router.sums is not sums or router.size != sums.size))
    ):
        raise ValueError("the decisions do not fit the sums")
    with nogil:
        for row in range(rows):
            arm = arms[row]
            if sums.width > 1:
                put_context(sums, &inputs[row, 0])
            sums.add_request(arm)
            if routes and arm != TRAFFIC:
                router.note_shortfall(sums, arm)
            for metric in range(sums.metrics):
                value = adjusted = values[row, metric]
                if isnan(value):
                    continue
                if repriced[row] and sums.gauges[metric].is_cost:
                    sums.add_to_traffic(arm, metric, Tally(1, value), value * value)
                    continue
                if routes and arm != TRAFFIC:
                    adjusted = router.estimates.adjusted(sums, arm, metric, value)
                sums.add_value(arm, metric, value, adjusted, now)


def add_late_values(MetricSums sums not None, Py_ssize_t metric, const Arm[::1] arms not None,
                    const double[::1] values not None, const double[::1] displaced not None):
    """Give closed decisions these values of a metric, in place of others or of NaN for none."""
    cdef Py_ssize_t row
    cdef double old, squares
    cdef Tally added
    cdef Sums* own
    require_arms(sums, arms)
    if not (arms.shape[0] == values.shape[0] == displaced.shape[0] and 0 <= metric < sums.metrics):
        raise ValueError("the values do not fit the sums")
    for row in range(arms.shape[0]):
        old = 0 if isnan(displaced[row]) else displaced[row]
        added = Tally(1 if isnan(displaced[row]) else 0, values[row] - old)
        squares = values[row] * values[row] - old * old
        sums.add_to_traffic(arms[row], metric, added, squares)
        if arms[row] != TRAFFIC:
            own = sums_of(sums, arms[row], metric)
            if sums.gauges[metric].model.is_rate:  # The arm may have forgotten that decision since.
                added.sum = min(added.sum, own.tally.count + added.count - own.tally.sum)
            sums.add_totals(arms[row], metric, added, squares)
