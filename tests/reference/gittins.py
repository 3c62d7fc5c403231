"""The index of SatGittins, by a library's root finder, and its learned prior."""

from functools import lru_cache
from math import erfc, exp, log, pi, sqrt

from scipy.optimize import brentq


def expected_excess(alpha, beta, x):
    """The saddlepoint approximation of E[max(m - x, 0)] under a Beta distribution."""
    size, mean = alpha + beta, alpha / (alpha + beta)
    deviation = sqrt(mean * (1 - mean) / size)
    if not 0 < x < 1:
        return max(mean - x, 0)
    if abs(x - mean) < 1e-3 * deviation:
        return deviation / sqrt(2 * pi) - (x - mean) / 2
    w = sqrt(2 * (alpha * log(mean / x) + beta * log((1 - mean) / (1 - x))))
    normal = exp(-w * w / 2) / sqrt(2 * pi) - w * erfc(w / sqrt(2)) / 2
    return max(mean - x, 0) + normal * x * (1 - x) * w * w * deviation / (size * (x - mean) ** 2)


@lru_cache(maxsize=4096)
def shortfall(alpha, beta, threshold, horizon, excess=expected_excess):
    """The threshold less the L that solves L = E[u] + horizon E[max(u - L, 0)]."""
    beyond = excess(alpha, beta, threshold)
    payoff = alpha / (alpha + beta) - beyond

    def surplus(x):
        return payoff + horizon * (excess(alpha, beta, x) - beyond) - x

    if threshold - payoff < 1e-12:
        return 0
    return threshold - brentq(surplus, 0, threshold, xtol=1e-16)


def fit_prior(tallies, centre):
    centre, low, high = min(max(centre, 1e-6), 0.999), 0, 16
    for _ in range(9):
        strength = 2 ** ((low + high) / 2)
        weights = sum(n / (n + strength) for n, _ in tallies)
        mean = (2 * centre + sum(s / (n + strength) for n, s in tallies)) / (2 + weights)
        second_moments = 0.4 * ((centre - mean) ** 2 + (0.35 * mean * (1 - mean)) ** 2)
        for n, s in tallies:
            own = (s + strength * mean) / (n + strength)
            second_moments += (own - mean) ** 2 + own * (1 - own) / (n + strength + 1)
        is_too_narrow = second_moments / (len(tallies) + 0.4) > mean * (1 - mean) / (strength + 1)
        low, high = (low, (low + high) / 2) if is_too_narrow else ((low + high) / 2, high)
    return max(mean * strength, 0.5), max((1 - mean) * strength, 0.5)
