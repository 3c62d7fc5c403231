"""Bounds the chance that one arm's posterior draw beats another's, and draws it given that it does.

The odds of a Beta draw are the ratio of two gamma draws. Each of those is d (1 + t)^3, with t a
normal draw over 3 sqrt(d) that is accepted with a chance near 1 (Marsaglia and Tsang 2000). Call
the rival's t0 and t1, the leader's t2 and t3, and the cube root of the ratio of their centres r.
The rival wins if

    r (1 + t0) (1 + t3) > (1 + t1) (1 + t2).

But for the two small products, this says that four normal draws lie beyond a plane, and the chance
of that is known. So a duel is drawn beyond a plane that allows for the products, and then checked.
Nearly every such draw is a win. With normal beliefs, there are two draws and no products.

The products are bounded within a ball outside which four normal draws fall with a chance of 1e-18.
"""

from libc.math cimport INFINITY, M_SQRT1_2, cbrt, erfc, log, log1p, sqrt

from satcore._core.stream cimport (
    draw_uniform,
    random_standard_exponential,
    random_standard_normal,
)


cdef extern from "satcore/posterior.h" nogil:
    double sat_stirling_error(double z)


cdef double LARGEST_PRODUCT = 45  # of two of the normal draws: half the ball's squared radius


cdef Duel bound_duel(Outline rival, Outline leader, bint is_normal) noexcept nogil:
    cdef Duel duel = Duel(INFINITY, 0, 1, 1)
    cdef double[4] variances = [rival.first, rival.second, leader.first, leader.second]
    cdef double square, slack
    cdef int k
    if is_normal:
        duel.distance = (leader.centre - rival.centre) / sqrt(1 / rival.first + 1 / leader.first)
    else:
        for k in range(4):
            if not variances[k] > 0.65:  # a shape of 1, less a third, with some allowance
                return duel
            variances[k] = 1 / (9 * variances[k])
            duel.accepted *= 1 - 0.3 * variances[k]
        duel.ratio = cbrt(rival.centre / leader.centre)
        square = duel.ratio * duel.ratio
        slack = LARGEST_PRODUCT * sqrt(
            max(variances[1] * variances[2], square * variances[0] * variances[3])
        )
        duel.distance = (1 - duel.ratio - slack) / sqrt(
            square * (variances[0] + variances[3]) + variances[1] + variances[2]
        )
    if duel.distance >= 0 and (is_normal or leader.centre > 0):
        duel.chance = erfc(duel.distance * M_SQRT1_2) / (2 * duel.accepted)
    return duel


cdef double draw_winner(const Duel* duel, Belief rival, Belief leader, bint is_normal,
                        bitgen_t* rng) noexcept nogil:
    """Give the rival's draw if it beats the leader's, or else -INFINITY. Beta draws are log-odds.

    If this is called with the duel's chance, each winning draw comes with just its own chance.
    """
    if is_normal:
        return draw_normal_winner(duel, rival, leader, rng)
    cdef double first = lifted(rival, False).first, ratio = duel.ratio
    cdef double c0 = width_of(first), c1 = width_of(rival.second)
    cdef double c2 = width_of(leader.first), c3 = width_of(leader.second)
    cdef double square = ratio * ratio * (c0 * c0 + c3 * c3) + c1 * c1 + c2 * c2
    cdef double beyond = draw_beyond(duel.distance, rng) * sqrt(square), inverse = 1 / square
    cdef double t0 = c0 * random_standard_normal(rng), t1 = c1 * random_standard_normal(rng)
    cdef double t2 = c2 * random_standard_normal(rng), t3 = c3 * random_standard_normal(rng)
    # Move the point straight towards the plane, until it lies that far beyond it.
    cdef double shift = (beyond - (ratio * (t0 + t3) - t1 - t2)) * inverse
    cdef double[4] shapes = [first, rival.second, leader.first, leader.second]
    cdef double[4] ts = [
        t0 + shift * ratio * c0 * c0, t1 - shift * c1 * c1,
        t2 - shift * c2 * c2, t3 + shift * ratio * c3 * c3,
    ]
    cdef double[4] gammas
    cdef double root, rejected = 0, least_root = 1
    cdef int k
    for k in range(4):
        root = 1 + ts[k]
        gammas[k] = (shapes[k] - 1.0 / 3) * root * root * root
        rejected += 0.75 * shapes[k] * (ts[k] * ts[k]) * (ts[k] * ts[k])
        least_root = min(least_root, root)
    if least_root <= 0 or gammas[0] * gammas[3] <= gammas[1] * gammas[2]:
        return -INFINITY
    cdef double luck = draw_uniform(rng)
    if luck * least_root >= duel.accepted * (least_root - rejected):  # as in `sat_draw_gamma`
        if log(luck / duel.accepted) >= log_acceptance(&shapes[0], &ts[0]):
            return -INFINITY
    cdef double value = log(gammas[0] / gammas[1])
    if rival.first < 1:
        value -= random_standard_exponential(rng) / rival.first
        if value <= log(gammas[2] / gammas[3]):
            return -INFINITY
    return value


cdef inline double width_of(double shape) noexcept nogil:
    """Give the standard deviation of a gamma draw's t. The root and the division run together."""
    return sqrt(9 * shape - 3) * (1 / (9 * shape - 3))


cdef double log_acceptance(const double* shapes, const double* ts) noexcept nogil:
    """Give ln of the chance that four gamma draws accept these, over their mean chance to."""
    cdef double total = 0, shape, t
    cdef int k
    for k in range(4):
        shape, t = shapes[k], ts[k]
        total += (3 * shape - 1) * (log1p(t) - t + t * t / 2 - t * t * t / 3)
        total -= sat_stirling_error(shape) - (shape - 0.5) * log1p(-1 / (3 * shape)) - 1.0 / 3
    return total


cdef double draw_normal_winner(const Duel* duel, Belief rival, Belief leader,
                               bitgen_t* rng) noexcept nogil:
    cdef double norm = sqrt(rival.second * rival.second + leader.second * leader.second)
    cdef double along = draw_beyond(duel.distance, rng)
    if along * norm <= leader.first - rival.first:
        return -INFINITY
    cdef double across = random_standard_normal(rng)
    return rival.first + rival.second * (rival.second * along + leader.second * across) / norm


cdef inline double draw_beyond(double distance, bitgen_t* rng) noexcept nogil:
    """Draw a normal number above a distance of 0 or more, under an exponential (Robert 1995)."""
    cdef double rate = (distance + sqrt(distance * distance + 4)) / 2, value
    while True:
        value = distance + random_standard_exponential(rng) / rate
        if 2 * random_standard_exponential(rng) > (value - rate) * (value - rate):
            return value
