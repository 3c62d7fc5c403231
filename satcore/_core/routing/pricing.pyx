"""Sets the prices at which a router keeps each metric's mean, at the least cost.

A metric's *debt* is what its values so far lack to reach its level on average. Its *goal* is the
level, plus what would repay the debt and build a reserve within a part of the time so far. Its
price is the lowest at which the rehearsed traffic reaches that goal. So chance and errors of the
estimates are made good, without a horizon. It has no proof.
"""

from typing import NamedTuple

from libc.math cimport INFINITY, sqrt

from satcore._core.models.metric_sums cimport MOST_METRICS, TRAFFIC, Sums, spread_of, sums_of
from satcore._core.routing.estimates cimport ungraded_share
from satcore._core.routing.search cimport Aims, first_aims, may_be_reached, quoted_price, solve
from satcore._core.structures cimport Arm

# A debt is repaid within this part of the values so far, counting from that many.
cdef double HORIZON = 0.11, FIRST_VALUES = 60
cdef double RESERVE = 2.3  # in deviations of what it must cover
cdef double SURER_AFTER = 200_000  # values, with which a reserve has twice as many deviations
cdef double MOST_CREDIT = 2  # that a goal may live on, in deviations of the values' sum
cdef double BUDGET_RESERVE = 0.7  # in deviations of the costs' sum
cdef double BUDGET_HORIZON = 0.25  # the part of the time so far in which overspending is made good
cdef double FIRM_AFTER = 5000  # values, with which half of what a limit is owed wins too
cdef double OPTIMISM = 2.5  # the standard errors that must not suffice for a goal out of reach

# Repaying may cost this times as much as keeping the levels, and a little more in case that is 0.
# It may cost that many median arms more if no request has a grade, or if all are still pending.
cdef double CAP = 2, LEAST_CAP = 0.001, UNGRADED_CAP = 2, PENDING_CAP = 1

cdef double TEMPER = 0.38, CONTEXT_TEMPER = 0.24  # the usual factor on the scores' deviations
cdef double HOPED = 0.7  # the standard errors by which a good enough arm may seem to fall short
cdef double DEBT_NARROWING = 0.35, UNGRADED_NARROWING = 5, WIDENING = 0.5


cdef void plan(Router router) noexcept nogil:
    """Fit the estimates to the router's sums, and set the prices."""
    cdef Py_ssize_t metric, cost = router.metrics - 1
    cdef double goals[MOST_METRICS]
    cdef double count
    router.estimates.fit(router.sums)
    router.prepare(0)
    cdef Aims aims = first_aims(router, allowed_cost(router))
    for metric in range(cost):
        goals[metric] = goal_of(router, metric)
    router.temper = temper_of(router, goals[0])
    for metric in range(cost):
        aims.goals[metric] = aims.firm_goals[metric] = min(aims.goals[metric], goals[metric])
    solve(router, &aims)
    if cost > 1:
        router.temper = max(router.temper, temper_for_limits(router, &aims))
    # Where quality turns dear just above the level, a debt is repaid more slowly instead.
    aims.cap = CAP * max(router.planned[cost], 0.0) + LEAST_CAP * aims.span
    cdef double requests = max(sums_of(router.sums, TRAFFIC, 0).requests, 0.0) + router.all_pending
    aims.cap += router.estimates.median_cost * (
        UNGRADED_CAP * ungraded_share(router.sums, 0)
        + PENDING_CAP * router.all_pending / (requests + 1)
    )
    for metric in range(cost):
        # Early debts and reserves ask for much, which is not worth a reward far below its level.
        count = max(sums_of(router.sums, TRAFFIC, metric).tally.count, 0.0)
        aims.firm_goals[metric] += (
            (goals[metric] - aims.goals[metric]) * count / (count + FIRM_AFTER)
        )
        aims.goals[metric] = goals[metric]
    solve(router, &aims)


cdef inline double debt_of(Router router, Py_ssize_t metric) noexcept nogil:
    cdef const Sums* traffic = sums_of(router.sums, TRAFFIC, metric)
    return router.sums.gauges[metric].model.sign * (
        traffic.tally.count * router.estimates.summaries[metric].level - traffic.tally.sum
    )


cdef double goal_of(Router router, Py_ssize_t metric) noexcept nogil:
    """The reserve covers the debt's own noise, and that of the requests which have no value."""
    cdef const Sums* traffic = sums_of(router.sums, TRAFFIC, metric)
    cdef double count = max(traffic.tally.count, 0.0), requests = traffic.requests
    # A correction shows only once its requests are counted, so a faster one would overshoot.
    cdef double horizon = HORIZON * (count + FIRST_VALUES) + router.all_pending * min(
        count / max(requests, 1.0), 1.0
    )
    requests += router.all_pending
    cdef double unseen = max(1 - count / max(requests, 1.0), 0.0)
    # Drawing the arms adds noise of its own, which only the traffic's values show.
    cdef double noise = sqrt(max(
        router.estimates.summaries[metric].deviation ** 2 * (count + 1), spread_of(traffic)
    ))
    cdef double reserve = RESERVE * noise * sqrt(HORIZON / (HORIZON + 2) + unseen)
    cdef double owed = debt_of(router, metric) + reserve * (1 + min(count / SURER_AFTER, 1.0))
    return (
        router.sums.gauges[metric].model.sign * router.estimates.summaries[metric].level
        + max(owed, -MOST_CREDIT * noise) / horizon
    )


cdef double temper_of(Router router, double goal) noexcept nogil:
    """Explore less while a good enough arm can repay the debt, and more while none is in sight.

    With few grades, each that is spent on a bad arm stands for many requests, so it explores less.
    """
    cdef double level = router.estimates.summaries[0].level, best = -INFINITY, hoped = -INFINITY
    cdef double temper = CONTEXT_TEMPER if router.sums.width > 1 else TEMPER
    cdef double mean, error, ungraded = ungraded_share(router.sums, 0)
    cdef Arm arm
    for arm in range(router.size):
        mean, error = router.estimates.usual[arm], router.estimates.errors[arm]
        best, hoped = max(best, mean), max(hoped, mean + HOPED * error)
    if hoped > level:
        temper /= (
            1 + DEBT_NARROWING * min(max(goal - level, 0.0) / (hoped - level), 1.0)
            + UNGRADED_NARROWING * ungraded
        )
    return temper * widening_of(router, 0) if best < level else temper


cdef double temper_for_limits(Router router, const Aims* aims) noexcept nogil:
    """Explore more if the limits have put a level out of reach, since an arm may be misjudged."""
    cdef double temper = 0, usual = CONTEXT_TEMPER if router.sums.width > 1 else TEMPER
    cdef Py_ssize_t metric
    for metric in range(router.metrics - 1):
        if not may_be_reached(router, metric, aims):
            temper = max(temper, usual * widening_of(router, metric))
    return temper


cdef double widening_of(Router router, Py_ssize_t metric) noexcept nogil:
    """Give the factor on the temper, which grows with a metric's debt in standard errors."""
    cdef double count = max(sums_of(router.sums, TRAFFIC, metric).tally.count, 0.0)
    cdef double depth = debt_of(router, metric) / router.estimates.summaries[metric].deviation
    depth = depth / sqrt(count + 1) + 1 - 3 * ungraded_share(router.sums, metric)
    return 1 + WIDENING * min(max(depth, 0.0), 3.0)


cdef double spending_of(const Sums* traffic) noexcept nogil:
    """Add up the recorded costs, and the other requests' stated ones in the same unit."""
    cdef double ratio = traffic.tally.sum / traffic.billed if traffic.billed > 0 else 1
    return traffic.tally.sum + max(traffic.stated - traffic.billed, 0.0) * ratio


cdef double allowed_cost(Router router) noexcept nogil:
    """Give the most that a request may cost now: the budget, less what makes overspending good."""
    cdef Py_ssize_t cost = router.metrics - 1
    cdef const Sums* traffic = sums_of(router.sums, TRAFFIC, cost)
    cdef double budget = router.sums.gauges[cost].level, gap, spread = 0
    cdef double requests = max(traffic.requests, traffic.tally.count, 0.0)
    cdef Arm arm
    if not budget:
        return INFINITY
    for arm in range(router.size):
        gap = router.estimates.usual[cost * router.size + arm] - budget
        spread += sums_of(router.sums, arm, cost).requests * gap * gap
    cdef double owed = spending_of(traffic) - requests * budget
    owed += BUDGET_RESERVE * sqrt(max(spread, spread_of(traffic)))
    return budget - max(owed, 0.0) / (BUDGET_HORIZON * (requests + 100) + router.all_pending)


class Outlook(NamedTuple):
    """What a router makes of its sums. The first three have the reward, and then each limit.

    Attributes:
        levels: Those in force.
        deviations: Of one value.
        reachable: Whether the level may be within reach, given the budget and the limits.
        price: What one more unit of mean reward costs: 0 if it is free, infinite if none is left.
        mix: Each arm's expected share of the next requests.
        rewards: Each arm's estimated mean reward over all the traffic.
        costs: The same for its cost.
        spending: The cost of the requests so far.
    """

    levels: list[float]
    deviations: list[float]
    reachable: list[bool]
    price: float
    mix: list[float]
    rewards: list[float]
    costs: list[float]
    spending: float


def outlook(Router router not None):
    """Plan with a router that nothing else will use, and report on that."""
    cdef Py_ssize_t metric, cost = router.metrics - 1, size = router.sums.size
    if not 0 < size <= router.capacity:
        raise ValueError("the router does not fit its sums")
    with nogil:
        plan(router)
    cdef double price = quoted_price(router)
    mix = [share for share in router.mix[:size]]
    cdef Aims aims = first_aims(router, router.sums.gauges[cost].level or INFINITY)
    with nogil:
        router.prepare(OPTIMISM)
        router.temper = CONTEXT_TEMPER / 2
        solve(router, &aims)
    return Outlook(
        [router.estimates.summaries[metric].level for metric in range(cost)],
        [router.estimates.summaries[metric].deviation for metric in range(cost)],
        [may_be_reached(router, metric, &aims) for metric in range(cost)],
        price,
        mix,
        [mean for mean in router.estimates.usual[:size]],
        [mean for mean in router.estimates.usual[cost * size:(cost + 1) * size]],
        spending_of(sums_of(router.sums, TRAFFIC, cost)),
    )
