"""The optimistic Gittins index (Gutin and Farias 2016) of a satisficer, and the prior under it.

The payoff of an arm with the mean m is u = min(m, threshold). Its index is the L that solves

    L = E[u] + horizon E[max(u - L, 0)]

under its Beta posterior: the sure payoff that is worth as much as one try of the arm, if that try
revealed m and the better of the two were then kept for the horizon.
"""

from libc.math cimport M_PI, M_SQRT1_2, erfc, exp, exp2, fabs, log, log1p, sqrt

cdef double TOLERANCE = 0.01  # of the last Newton step, which leaves about its square

# The prior is fitted as if there were these many further arms, spread around the threshold: for
# its mean, and for its variance. They stand for the user's belief that the threshold is about
# right. The figures were tuned on the league, and `bench/default_policy.py` has other instances.
cdef double ARMS_FOR_MEAN = 2
cdef double ARMS_FOR_VARIANCE = 0.4
cdef double SPREAD = 0.35  # their standard deviation, over m (1 - m) at the prior's mean m
cdef double SMALLEST_SHAPE = 0.5


cdef enum:
    HALVINGS = 9  # of the range of the prior's strength, from 1 to 2^16
    REACH = 9  # of the tables below, in standard deviations
    STEPS = 64  # in each of them


# For a standard normal Z and w >= 0: E[max(Z - w, 0)], and P(Z > w), which is its slope negated.
cdef double EXCESS[REACH * STEPS + 1]
cdef double TAIL[REACH * STEPS + 1]


cdef void fill_tables() noexcept:
    cdef int i
    cdef double w
    for i in range(REACH * STEPS + 1):
        w = <double>i / STEPS
        TAIL[i] = erfc(w * M_SQRT1_2) / 2
        EXCESS[i] = exp(-w * w / 2) / sqrt(2 * M_PI) - w * TAIL[i]


fill_tables()


ctypedef struct Shape:  # of a Beta distribution
    double mean, rest  # rest is 1 - mean
    double size        # the sum of its two parameters
    double deviation   # sqrt(mean rest / size)


cdef inline double expected_excess(Shape shape, double x, double* slope) noexcept nogil:
    """Give E[max(m - x, 0)] for 0 < x < 1, and its slope in x.

    It is a saddlepoint approximation, which takes the signed root of the deviance to be normal.
    The exact figure would take an incomplete beta function, at several times the cost.
    """
    cdef double gap = x - shape.mean, variance = x * (1 - x)
    if fabs(gap) < 1e-3 * shape.deviation:
        slope[0] = -0.5
        return EXCESS[0] * shape.deviation - gap / 2
    cdef double deviance = -2 * shape.size * (
        shape.mean * log(x / shape.mean) + shape.rest * log((1 - x) / shape.rest)
    )
    if shape.size > 1e8:  # the logarithms above have lost too many digits
        deviance = -2 * shape.size * (
            shape.mean * log1p(gap / shape.mean) + shape.rest * log1p(-gap / shape.rest)
        )
    slope[0] = -(gap < 0)
    if not 0 < deviance < REACH * REACH:
        return max(-gap, 0.0)
    cdef double w = sqrt(deviance), place = w * STEPS
    cdef int i = min(<int>place, REACH * STEPS - 1)
    cdef double tail = TAIL[i] + (place - i) * (TAIL[i + 1] - TAIL[i])
    cdef double normal = EXCESS[i] - (place - i) * (TAIL[i] + tail) / (2 * STEPS)
    cdef double stretch = variance * deviance * shape.deviation / (shape.size * gap * gap)
    slope[0] += stretch * (
        (2 * normal - tail * w) * shape.size * gap / (deviance * variance)
        + normal * ((1 - 2 * x) / variance - 2 / gap)
    )
    return max(-gap, 0.0) + normal * stretch


cdef double index_shortfall(Belief belief, double threshold, double horizon) noexcept nogil:
    """Give the threshold less the index, for a horizon of 1 or more.

    With G for expected_excess, the index solves horizon G(L) = L + offset. Newton's method works on
    the logarithms of the two sides, which are nearly straight, and halves its range if it strays.
    """
    if threshold <= 0:
        return 0
    cdef double size = belief.first + belief.second, slope = 0, left, right, error, step
    cdef Shape shape = Shape(belief.first / size, belief.second / size, size, 0)
    shape.deviation = sqrt(shape.mean * shape.rest / size)
    cdef double beyond = expected_excess(shape, threshold, &slope) if threshold < 1 else 0
    cdef double offset = (horizon + 1) * beyond - shape.mean
    cdef double low = max(shape.mean - beyond, 0.0), high = threshold
    if not high - low > 1e-12 * threshold:
        return 0
    cdef double x = shape.mean + deviations_for(horizon) * shape.deviation
    # The tangent at the threshold gives a bound from below, which is close if the index is near.
    cdef double tangent = high - (high - low) / (1 - horizon * slope if threshold < 1 else 4)
    if x >= high or (x < tangent and threshold < 1):
        x = tangent
    for _ in range(40):
        if not low < x < high:
            x = (low + high) / 2
        left, right = horizon * expected_excess(shape, x, &slope), x + offset
        if left > right:
            low = x
        else:
            high = x
        if not (left > 0 and right > 0):
            continue
        error = log(left / right)
        step = error * left * right / (left - horizon * slope * right)
        x += step
        if fabs(step) < TOLERANCE * min(threshold - x, shape.deviation) and fabs(error) < 1:
            break
    return threshold - min(max(x, low), high)


cdef inline double deviations_for(double horizon) noexcept nogil:
    """Give roughly how many deviations above its mean the index of a normal posterior lies."""
    return sqrt(0.08 + 1.05 * log(horizon) * (horizon + 3) / (horizon + 24))


def shortfall_of(belief, double threshold, double horizon):
    """`index_shortfall`, for a test."""
    return index_shortfall(Belief(belief[0], belief[1]), threshold, horizon)


cdef Belief fit_prior(const Tally* tallies, const Arm* arms, Arm size,
                      double centre) noexcept nogil:
    """Give the Beta prior that the listed arms' posteriors average out to, in mean and variance.

    A posterior's moments are martingales, so this is fair however the arms were sampled. The
    further arms lie around `centre`, and widen the prior for as long as the real ones say little.
    """
    cdef double low = 0, high = 16, strength = 1, mean = centre
    cdef double weight, weights, weighted, variance, surplus, own
    cdef Arm i, stride = 1 + (size - 1) // MOST_FITTED if size else 1
    cdef Tally tally
    centre = min(max(centre, 1e-6), 0.999)
    for _ in range(HALVINGS):
        strength = exp2((low + high) / 2)
        weights, weighted = ARMS_FOR_MEAN, ARMS_FOR_MEAN * centre
        for i in range((size + stride - 1) // stride):
            tally = tallies[arms[i * stride]]
            weight = 1 / (tally.count + strength)
            weights, weighted = weights + weight * tally.count, weighted + weight * tally.sum
        mean = weighted / weights
        variance, own = mean * (1 - mean) / (strength + 1), SPREAD * mean * (1 - mean)
        surplus = ARMS_FOR_VARIANCE * ((centre - mean) * (centre - mean) + own * own - variance)
        for i in range((size + stride - 1) // stride):
            tally = tallies[arms[i * stride]]
            own = (tally.sum + strength * mean) / (tally.count + strength)
            surplus += (
                (own - mean) * (own - mean) + own * (1 - own) / (tally.count + strength + 1)
                - variance
            )
        if surplus > 0:
            high = (low + high) / 2
        else:
            low = (low + high) / 2
    return Belief(max(mean * strength, SMALLEST_SHAPE), max((1 - mean) * strength, SMALLEST_SHAPE))
