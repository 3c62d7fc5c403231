"""Turns a click, or its absence, into a Gaussian site, by assumed-density filtering (Opper 1998).

The site is the one that gives the score the mean and the variance of its exact posterior.
"""

from libc.math cimport M_PI, M_SQRT1_2, erfc, exp, sqrt

# Gauss-Hermite quadrature with 15 nodes: the middle one, and the positive one of each pair.
cdef double[8] NODES = [
    0, 0.799129068324548, 1.60671006902873, 2.43243682700976, 3.28908242439877, 4.19620771126902,
    5.19009359130478, 6.36394788882984,
]
cdef double[8] WEIGHTS = [
    0.318259518259518, 0.232462293609732, 0.0894177953998444, 0.0173657744921376,
    0.00156735750354996, 5.64214640518902e-05, 5.9754195979206e-07, 8.58964989963318e-10,
]

# The logistic distribution as a mixture of three normal ones (Monahan and Stefanski 1992).
cdef double[3] SHARES = [0.252201578098282, 0.585225059235736, 0.162573362665982]
cdef double[3] STEEPNESSES = [0.907930837449693, 0.577787276140136, 0.364037729479770]

cdef double NARROW = 0.2  # the variance up to which three nodes are enough...
cdef double WIDE = 5  # ...and beyond which 15 are too few
cdef double FARTHEST = 30  # beyond this score, the logistic function is an exponential


cdef inline void add_node(Logistic* means, double odds, double weight) noexcept nogil:
    cdef double rest = 1 / (1 + odds), chance = odds * rest, slope = weight * chance * rest
    means.chance += weight * chance
    means.rest += weight * rest
    means.slope += slope
    means.curve += slope * (rest - chance)


cdef Logistic wide_logistic(double mean, double variance) noexcept nogil:
    """The means over a wide score, for which the mixture gives a closed form."""
    cdef Logistic means = Logistic(0, 0, 0, 0)
    cdef double steepness, z, density
    cdef int i
    for i in range(3):
        steepness = STEEPNESSES[i] / sqrt(1 + variance * STEEPNESSES[i] * STEEPNESSES[i])
        z = min(max(steepness * mean, -FARTHEST), FARTHEST)
        density = SHARES[i] * steepness * exp(-z * z / 2) / sqrt(2 * M_PI)
        means.chance += SHARES[i] * erfc(-z * M_SQRT1_2) / 2
        means.rest += SHARES[i] * erfc(z * M_SQRT1_2) / 2
        means.slope += density
        means.curve -= density * steepness * z
    return means


cdef inline Logistic mean_logistic(double mean, double variance) noexcept nogil:
    if variance > WIDE:
        return wide_logistic(mean, variance)
    cdef Logistic means = Logistic(0, 0, 0, 0)
    cdef double factor, odds = exp(min(max(mean, -FARTHEST), FARTHEST))
    cdef int i
    if variance <= NARROW:
        factor = exp(sqrt(3 * variance))
        add_node(&means, odds, 2.0 / 3)
        add_node(&means, odds * factor, 1.0 / 6)
        add_node(&means, odds / factor, 1.0 / 6)
    else:
        add_node(&means, odds, WEIGHTS[0])
        for i in range(1, 8):
            factor = exp(sqrt(variance) * NODES[i])
            add_node(&means, odds * factor, WEIGHTS[i])
            add_node(&means, odds / factor, WEIGHTS[i])
    return means


cdef Site logistic_site(double mean, double variance, double reward, double exposure,
                        double* expected) noexcept nogil:
    """The site of a reward in [0, 1] whose mean is its exposure times the score's logistic.

    A fraction is that much of a click. An exposure above 1 is that many views.
    """
    cdef Logistic means = mean_logistic(mean, variance)
    cdef double seen = min(exposure, 1.0), misses = max(exposure, 1.0) - reward
    cdef double slope = 0, bend = 0, share, part  # of the reward's log probability, by the mean
    expected[0] = exposure * means.chance
    if reward > 0:
        share = 1 / means.chance
        part = means.slope * share
        slope, bend = reward * part, reward * (part * part - means.curve * share)
    if misses > 0:
        share = seen / (1 - seen + seen * means.rest)
        part = means.slope * share
        slope, bend = slope - misses * part, bend + misses * (part * part + means.curve * share)
    # A miss in a slot that is seldom seen can widen the posterior, which a site must not.
    bend = max(bend, 0.0)
    cdef double growth = 1 / max(1 - bend * variance, 0.1)  # of the score's precision
    return Site(bend * growth, (slope + bend * mean) * growth)
