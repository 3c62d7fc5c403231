"""Tells how far an arm breaks its limits. A rule picks among the arms that break them least.

An arm has the benefit of the doubt, which grows while other arms are played instead. So one that
was only unlucky comes back, and one that does break a limit gets about log t of the t plays.
"""

from libc.math cimport log, sqrt

from satcore._core.models.metric_sums cimport TRAFFIC, Gauge, Sums, spread_of, sums_of


cdef double breach_of(MetricSums sums, Arm arm) noexcept nogil:
    """Add up how far the arm's optimistic means are past their levels, in standard deviations."""
    cdef double excess, variance, count, values, total = 0
    cdef const Sums* own
    cdef const Sums* traffic
    cdef const Gauge* gauge
    cdef Py_ssize_t metric
    for metric in range(sums.metrics):
        own, traffic = sums_of(sums, arm, metric), sums_of(sums, TRAFFIC, metric)
        gauge, count = &sums.gauges[metric], own.tally.count
        excess = gauge.model.sign * (gauge.level * count - own.tally.sum)
        if not (count >= 1 and excess > 0):
            continue
        values = max(traffic.tally.count, count)
        variance = spread_of(traffic) / values
        if gauge.model.is_rate:
            variance = max(variance, gauge.level * (1 - gauge.level))
        excess -= sqrt(2 * log(values / count) * max(variance * count, spread_of(own)))
        if excess > 0:
            total += excess / count / (sqrt(variance) if variance > 0 else 1)
    return total


def breaches(MetricSums sums not None):
    """List that figure for each arm."""
    return [breach_of(sums, arm) for arm in range(sums.size)]
