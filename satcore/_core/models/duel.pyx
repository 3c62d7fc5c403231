"""Bounds the chance that one arm's posterior draw beats another's, and draws it given that it does.

The odds of a Beta draw are the ratio of two gamma draws. Each of those is d (1 + t)^3, with t a
normal draw over 3 sqrt(d) that is accepted with a chance near 1 (Marsaglia and Tsang 2000). Call
the rival's t1 and t2, the leader's t3 and t4, and the cube root of the ratio of their centres r.
The rival wins if

    r (1 + t1) (1 + t4) > (1 + t2) (1 + t3).

But for the two small products, this says that four normal draws lie beyond a plane, and the chance
of that is known. So a duel is drawn beyond a plane that allows for the products, and then checked.
Nearly every such draw is a win. With normal beliefs, there are two draws and no products.

The products are bounded within a ball outside which four normal draws fall with a chance of 1e-18.
"""

from libc.math cimport INFINITY, M_SQRT1_2, cbrt, erfc, fabs, log, log1p, sqrt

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
    cdef double[4] shapes = [lifted(rival, False).first, rival.second, leader.first, leader.second]
    cdef double[4] signs = [duel.ratio, -1, -1, duel.ratio]
    cdef double[4] widths, ts, gammas
    cdef double along = 0, norm = 0, rejected = 0, root, least_root = 1
    cdef int k
    for k in range(4):
        widths[k] = 1 / (9 * shapes[k] - 3)  # the variance of t
        norm += signs[k] * signs[k] * widths[k]
        ts[k] = sqrt(widths[k]) * random_standard_normal(rng)
        along += signs[k] * ts[k]
    norm = 1 / sqrt(norm)
    along *= norm
    cdef double shift = (draw_beyond(duel.distance, along, rng) - along) * norm
    for k in range(4):
        ts[k] += shift * signs[k] * widths[k]
        root = 1 + ts[k]
        if root <= 0:
            return -INFINITY
        gammas[k] = (shapes[k] - 1.0 / 3) * root * root * root
        rejected += 0.75 * shapes[k] * (ts[k] * ts[k]) * (ts[k] * ts[k])
        least_root = min(least_root, root)
    if gammas[0] * gammas[3] <= gammas[1] * gammas[2]:
        return -INFINITY
    cdef double luck = draw_uniform(rng)
    if luck >= duel.accepted * (1 - rejected / least_root):  # the squeeze of `sat_draw_gamma`
        if log(luck / duel.accepted) >= log_acceptance(&shapes[0], &ts[0]):
            return -INFINITY
    cdef double value = log(gammas[0] / gammas[1])
    if rival.first < 1:
        value -= random_standard_exponential(rng) / rival.first
        if value <= log(gammas[2] / gammas[3]):
            return -INFINITY
    return value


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
    cdef double along = draw_beyond(duel.distance, random_standard_normal(rng), rng)
    if along * norm <= leader.first - rival.first:
        return -INFINITY
    cdef double across = random_standard_normal(rng)
    return rival.first + rival.second * (rival.second * along + leader.second * across) / norm


cdef inline double draw_beyond(double distance, double spare, bitgen_t* rng) noexcept nogil:
    """Draw a normal number above a distance of 0 or more. `spare` is one that nothing else uses.

    If that will not do, the draw is from under an exponential curve (Robert 1995).
    """
    if fabs(spare) > distance:
        return fabs(spare)
    cdef double rate = (distance + sqrt(distance * distance + 4)) / 2, value
    while True:
        value = distance + random_standard_exponential(rng) / rate
        if 2 * random_standard_exponential(rng) > (value - rate) * (value - rate):
            return value
