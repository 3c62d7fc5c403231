"""Adds one segment's closed decisions to the sums of its metrics, as a bare policy would.

Arms are positions in the sums, or -1 for one that has gone. No other thread may use the sums. A
rule with costs needs a router that has planned from them.

A decision has an *old cost* if its arm has gone, or has had another stated cost since; and else
NaN. It is charged that, and its bill says nothing of what the arm costs now.
"""

from libc.math cimport isnan

from satcore._core.models.family cimport Tally
from satcore._core.models.metric_sums cimport (
    TRAFFIC,
    MetricSums,
    Sums,
    moments_of,
    put_context,
    sums_of,
)
from satcore._core.routing.router cimport Router
from satcore._core.structures cimport Arm


cdef int require_fit(MetricSums sums, Router router, const Arm[::1] arms,
                     const double[:, ::1] inputs, const double[::1] old_costs) except -1:
    cdef Py_ssize_t row
    for row in range(arms.shape[0]):
        if not TRAFFIC <= arms[row] < sums.size:
            raise ValueError("an arm is not among the sums")
    if not arms.shape[0] == inputs.shape[0] == old_costs.shape[0] or (
        inputs.shape[1] != sums.width
        or (router is not None and (router.sums is not sums or router.size != sums.size))
    ):
        raise ValueError("the decisions do not fit the sums")
    return 0


cdef inline double surcharge(MetricSums sums, Arm arm, double old_cost) noexcept nogil:
    """Give what an old cost adds to the one that the sums charge for an arm."""
    return old_cost - (0 if arm == TRAFFIC else sums_of(sums, arm, sums.metrics - 1).basis)


cdef void add_old_bill(MetricSums sums, Arm arm, Tally added, double squares,
                       double old_cost) noexcept nogil:
    sums.add_to_traffic(arm, sums.metrics - 1, added, squares)
    sums_of(sums, TRAFFIC, sums.metrics - 1).billed += added.count * surcharge(sums, arm, old_cost)


cdef void add_value(MetricSums sums, Router router, Arm arm, Py_ssize_t metric, double value,
                    double now) noexcept nogil:
    cdef double adjusted = value
    if router is not None and arm != TRAFFIC:
        adjusted = router.estimates.adjusted(sums, arm, metric, value)
    sums.add_value(arm, metric, value, adjusted, now)


def add_decisions(MetricSums sums not None, Router router, const Arm[::1] arms not None,
                  const double[:, ::1] inputs not None, const double[::1] old_costs not None,
                  const double[:, ::1] values not None, double now):
    """Add decisions with a value, or NaN, for each metric."""
    cdef Py_ssize_t row, metric
    cdef bint is_old, routes = router is not None
    cdef double value
    cdef Arm arm
    require_fit(sums, router, arms, inputs, old_costs)
    if (values.shape[0], values.shape[1]) != (arms.shape[0], sums.metrics):
        raise ValueError("the values do not fit the sums")
    with nogil:
        for row in range(arms.shape[0]):
            arm, is_old = arms[row], routes and not isnan(old_costs[row])
            put_context(sums, &inputs[row, 0])
            sums.add_request(arm)
            if is_old:
                value = surcharge(sums, arm, old_costs[row])
                sums_of(sums, TRAFFIC, sums.metrics - 1).stated += value
            if routes and arm != TRAFFIC:
                router.note_shortfall(sums, arm, 1)
            for metric in range(sums.metrics):
                value = values[row, metric]
                if isnan(value):
                    continue
                if is_old and sums.gauges[metric].is_cost:
                    add_old_bill(sums, arm, Tally(1, value), value * value, old_costs[row])
                else:
                    add_value(sums, router, arm, metric, value, now)


def add_late_values(MetricSums sums not None, Router router, const Arm[::1] arms not None,
                    const double[:, ::1] inputs not None, const double[::1] old_costs not None,
                    Py_ssize_t metric, const double[::1] values not None,
                    const double[::1] displaced not None, double now):
    """Give closed decisions these values of a metric, in place of others or of NaN for none.

    A first value counts as if it had come in time, unless its input is gone, and so is NaN.
    """
    cdef Py_ssize_t row, i
    cdef double old, squares
    cdef bint has_input
    cdef Tally added
    cdef Sums* own
    cdef Arm arm
    require_fit(sums, router, arms, inputs, old_costs)
    if not (arms.shape[0] == values.shape[0] == displaced.shape[0] and 0 <= metric < sums.metrics):
        raise ValueError("the values do not fit the sums")
    for row in range(arms.shape[0]):
        arm, has_input = arms[row], not isnan(inputs[row, 0])
        old = 0 if isnan(displaced[row]) else displaced[row]
        added = Tally(1 if isnan(displaced[row]) else 0, values[row] - old)
        squares = values[row] * values[row] - old * old
        if sums.gauges[metric].is_cost and not isnan(old_costs[row]):
            add_old_bill(sums, arm, added, squares, old_costs[row])
            continue
        if added.count and has_input:
            put_context(sums, &inputs[row, 0])
            add_value(sums, router, arm, metric, values[row], now)
            continue
        sums.add_to_traffic(arm, metric, added, squares)
        if arm == TRAFFIC:
            continue
        own = sums_of(sums, arm, metric)
        if sums.gauges[metric].model.is_rate:  # The arm may have forgotten that decision since.
            added.sum = min(added.sum, own.tally.count + added.count - own.tally.sum)
            added.sum = max(added.sum, -own.tally.sum)
        if not has_input:
            sums.add_totals(arm, metric, added, squares)
        elif own.tally.count > 0:
            own.tally.sum += added.sum
            own.squares += squares
            for i in range(1, sums.width):
                moments_of(own)[i] += added.sum * inputs[row, i]
