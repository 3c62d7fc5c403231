"""Searches for the lowest prices at which a router's rehearsed traffic reaches some goals."""

from libc.math cimport INFINITY, fabs, sqrt

from satcore._core.models.metric_sums cimport TRAFFIC, sums_of

# A price lies between these, in units of the range of the costs over the values' deviation.
cdef double LEAST_PRICE = 1e-5, MOST_PRICE = 1e4
cdef double LIMITS_FIRST = 100  # the factor on the highest price of a limit, which so wins
cdef double GOAL_TOLERANCE = 0.1  # in standard errors of the traffic's mean
cdef double CAP_TOLERANCE = 0.002  # as a share of the cap
cdef double EDGE = 0.15  # the least share of a search's interval that each step rules out


cdef enum:
    MOST_STEPS = 64  # of the search for one price
    STAGES = 13  # of the search for several, of which only the last is not blurred
    MOST_SWEEPS = 8  # over those prices, in one stage
    MOST_DOUBLINGS = 24  # of the move that a sweep has made


cdef inline double span_of(Router router) noexcept nogil:
    cdef double cheapest = router.estimates.cheapest, dearest = router.estimates.dearest
    return dearest - cheapest if dearest > cheapest else dearest or 1


cdef inline double unit_of(Router router, Py_ssize_t metric) noexcept nogil:
    return span_of(router) / router.estimates.summaries[metric].deviation


cdef Aims first_aims(Router router, double budget) noexcept nogil:
    """Aim at the levels themselves, and start each price from its unit."""
    cdef Py_ssize_t metric, cost = router.metrics - 1
    cdef double sign
    cdef Aims aims
    aims.cap, aims.budget, aims.span = INFINITY, budget, span_of(router)
    for metric in range(cost):
        sign = router.sums.gauges[metric].model.sign
        aims.goals[metric] = sign * router.estimates.summaries[metric].level
        aims.firm_goals[metric] = aims.goals[metric]
        router.prices[metric] = sign * unit_of(router, metric)
    return aims


cdef void solve(Router router, const Aims* aims) noexcept nogil:
    """Seek each price in turn, and the limits' last, so that those hold in the end.

    Sharp shares would leave several prices stuck where only moving them together helps. So the
    first stages blur the shares, by half as much each time.
    """
    cdef Py_ssize_t metric, stage, sweep, stages = 1 if router.metrics == 2 else STAGES
    cdef double before
    cdef double swept[MOST_METRICS]
    cdef bint has_moved
    router.blur = aims.span / 4
    for stage in range(stages):
        router.blur = router.blur / 2 if stage < stages - 1 else 0
        for sweep in range(1 if router.metrics == 2 else MOST_SWEEPS):
            if sweep:
                hurry(router, aims, swept, sweep > 1)
            has_moved = False
            for metric in range(router.metrics - 1):
                before = router.prices[metric]
                seek_price(router, metric, aims)
                has_moved |= router.prices[metric] != before
            if not has_moved:
                break


cdef void hurry(Router router, const Aims* aims, double* swept, bint has_trend) noexcept nogil:
    """Carry the prices on as they have moved since `swept`, for as long as that serves the goals.

    Where two metrics go together, each sweep alone would move their prices only a little.
    """
    cdef Py_ssize_t metric, cost = router.metrics - 1
    cdef double moves[MOST_METRICS]
    cdef double kept[MOST_METRICS]
    cdef double gain, unit, sign, price
    cdef int doubling
    for metric in range(cost):
        kept[metric] = fabs(router.prices[metric])
        moves[metric] = kept[metric] - swept[metric] if has_trend else 0
        swept[metric] = kept[metric]
    for doubling in range(MOST_DOUBLINGS if has_trend else 0):
        for metric in range(cost):
            unit = unit_of(router, metric)
            price = kept[metric] + moves[metric] * (1 << doubling)
            price = min(max(price, LEAST_PRICE * unit), max(MOST_PRICE * unit, kept[metric]))
            router.prices[metric] = router.sums.gauges[metric].model.sign * price
        router.rehearse()
        gain = 0
        for metric in range(cost):
            sign = router.sums.gauges[metric].model.sign
            gain += (fabs(router.prices[metric]) - kept[metric]) * (
                aims.goals[metric] - sign * router.planned[metric]
            )
        if not gain > 0 or router.planned[cost] > min(aims.cap, aims.budget):
            break
        for metric in range(cost):
            kept[metric] = fabs(router.prices[metric])
    for metric in range(cost):
        router.prices[metric] = router.sums.gauges[metric].model.sign * kept[metric]


cdef void seek_price(Router router, Py_ssize_t metric, const Aims* aims) noexcept nogil:
    """Set one price. A limit's may pass the reward's highest, but only for its firm goal."""
    cdef double unit = unit_of(router, metric)
    cdef double most = MOST_PRICE * unit, start = fabs(router.prices[metric])
    cdef double cap = aims.cap if metric else min(aims.cap, aims.budget)
    if start <= most:
        seek_between(router, metric, aims.goals[metric], cap, LEAST_PRICE * unit, most)
    if metric and fabs(router.prices[metric]) >= most:
        seek_between(router, metric, aims.firm_goals[metric], cap, most, LIMITS_FIRST * most)
        if start > most and fabs(router.prices[metric]) <= most:
            seek_between(router, metric, aims.goals[metric], cap, LEAST_PRICE * unit, most)


cdef void seek_between(Router router, Py_ssize_t metric, double goal, double cap, double least,
                       double most) noexcept nogil:
    """Move a price in growing steps until it has passed the goal or the cap, and then close in."""
    cdef double sign = router.sums.gauges[metric].model.sign
    cdef double low = 0, high = INFINITY, price = fabs(router.prices[metric]), step = 1.2, excess
    cdef double tolerance = tolerance_of(router, metric), under = 0, over = 0
    cdef double floor = min(goal, sign * router.estimates.summaries[metric].level)
    cdef int _attempt
    for _attempt in range(MOST_STEPS):
        router.prices[metric] = sign * price
        router.rehearse()
        excess = (sign * router.planned[metric] - goal) / tolerance
        if cap < INFINITY:
            excess = max(excess, 1 + (router.planned[router.metrics - 1] - cap) / (
                CAP_TOLERANCE * fabs(cap) + 1e-300
            ))
        if metric:  # The cap slows a limit's repayment, but its level holds whatever that costs.
            excess = min(excess, (sign * router.planned[metric] - floor) / tolerance)
        if fabs(excess) <= 1 or (price <= least if excess > 0 else price >= most):
            return
        if excess > 0:
            high, over = price, excess
        else:
            low, under = price, -excess
        if high < 2 * low:
            price = low + (high - low) * min(max(under / (under + over), EDGE), 1 - EDGE)
        elif low > 0 and high < INFINITY:
            price = sqrt(low) * sqrt(high)
        else:
            price = min(max(price / step if excess > 0 else price * step, least), most)
            step *= step


cdef inline double tolerance_of(Router router, Py_ssize_t metric) noexcept nogil:
    cdef double count = max(sums_of(router.sums, TRAFFIC, metric).tally.count, 0.0)
    return GOAL_TOLERANCE * router.estimates.summaries[metric].deviation / sqrt(count + 100)


cdef bint may_be_reached(Router router, Py_ssize_t metric, const Aims* aims) noexcept nogil:
    """Tell whether a search has met a goal, or else has only stopped short of its highest price."""
    cdef double unit = unit_of(router, metric)
    cdef double mean = router.sums.gauges[metric].model.sign * router.planned[metric]
    return mean >= aims.goals[metric] - 5 * tolerance_of(router, metric) or (
        fabs(router.prices[metric]) < 0.01 * MOST_PRICE * unit
        and router.planned[router.metrics - 1] < 0.99 * aims.budget
    )


cdef double quoted_price(Router router) noexcept nogil:
    """Give the reward's price, or else 0 or infinity if it is at either end of its range."""
    cdef double units = router.prices[0] / unit_of(router, 0)
    if units > 0.99 * MOST_PRICE:
        return INFINITY
    return 0 if units < 1.01 * LEAST_PRICE else router.prices[0]
