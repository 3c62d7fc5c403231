"""The distributions that the arms' true rates may come from.

Most arms come from a Beta distribution that may be cut off at a ceiling, and the rest from another,
so that a few may stand apart. Both shapes matter, since the question is always about the best arm.
"""

import math
from typing import NamedTuple

import numpy as np

from satcore._stats.families import Floats

# The mean and the deviation of each parameter, before any data. Rates are in log-odds.
_PRIOR = np.array(
    [
        [0, 1.5],  # the main part's centre, from the arms' average
        [math.log(0.4), 1.1],  # the log of its spread
        [2.0, 1.8],  # its ceiling, in spreads above the centre
        [0, 1.0],  # the other part's centre, from the main one
        [math.log(0.4), 1.0],  # the log of its spread
        [-2.7, 2.5],  # the log-odds that an arm belongs to it
    ]
)
PARAMETERS = len(_PRIOR)


class Populations(NamedTuple):
    """Arrays by part, population and a last axis of 1, which stands for the arms."""

    alpha: Floats
    beta: Floats
    log_shares: Floats
    ceiling: Floats  # of the main part alone


class Counts:
    """Arms with equal counts are of one kind, and are scored once."""

    def __init__(self, counts: Floats, sums: Floats) -> None:
        pairs, kinds, self._copies = np.unique(
            np.column_stack([sums, counts - sums]), axis=0, return_inverse=True, return_counts=True
        )
        self._kinds, self.kinds = kinds.ravel(), len(pairs)
        self._wins, self._losses = pairs.T
        # A look-up costs much less than a log-gamma.
        self._distinct = [np.unique(each, return_inverse=True) for each in (*pairs.T, pairs.sum(1))]
        self._centre = math.log((sums.sum() + 0.5) / ((counts - sums).sum() + 0.5))

    def log_likelihood(self, particles: Floats) -> Floats:
        """Give each particle's log-likelihood.

        A particle is a row of parameters, scaled to be standard normal under the prior.
        """
        main, other = self._log_joint(self._populations(particles))
        # Several times faster than numpy.logaddexp.
        either = np.maximum(main, other) + np.log(1 + np.exp(-np.abs(main - other).clip(max=50)))
        total: Floats = (either * self._copies).sum(axis=1)
        return total

    def draw_rates(self, particles: Floats, rng: np.random.Generator) -> Floats:
        """Draw the arms' rates, with a row for each particle."""
        from scipy.special import betainc, betaincinv

        populations = self._populations(particles)
        main, other = self._log_joint(populations)
        odds = (other - main)[:, self._kinds]
        apart = odds > rng.logistic(size=odds.shape)
        alpha = np.where(apart, *populations.alpha[::-1]) + self._wins[self._kinds]
        beta = np.where(apart, *populations.beta[::-1]) + self._losses[self._kinds]
        rates: Floats = rng.beta(alpha, beta)
        over = np.nonzero(~apart & (rates > populations.ceiling))
        alpha, beta, ceiling = alpha[over], beta[over], populations.ceiling[over[0], 0]
        levels = betainc(alpha, beta, ceiling) * rng.random(len(ceiling))
        rates[over] = np.fmin(np.where(levels > 0, betaincinv(alpha, beta, levels), 1), ceiling)
        return rates

    def _populations(self, particles: Floats) -> Populations:
        values = (_PRIOR[:, 0] + _PRIOR[:, 1] * particles.clip(-8, 8)).T[:, :, None]
        centre, log_spread, height, shift, other_log_spread, odds = values
        centre = centre + self._centre
        spreads = np.exp(np.stack([log_spread, other_log_spread]))
        means = _rate(np.stack([centre, centre + shift]))
        # Beyond this size, differences of log-gammas lose their digits.
        sizes = (1 / (spreads**2 * means * (1 - means))).clip(max=1e10)
        ceiling = _rate(centre + height * spreads[0])
        log_shares = -np.logaddexp(0, np.stack([odds, -odds]))
        return Populations(means * sizes, (1 - means) * sizes, log_shares, ceiling)

    def _log_joint(self, populations: Populations) -> Floats:
        """Give the log-probability of each part with each kind of arm's counts, less a constant."""
        from scipy.special import gammaln

        alpha, beta, log_shares, ceiling = populations
        shapes = alpha, beta, alpha + beta
        wins, losses, trials = (
            (gammaln(shape + values) - gammaln(shape)).take(places, axis=2)
            for shape, (values, places) in zip(shapes, self._distinct, strict=True)
        )
        joint: Floats = wins + losses - trials + log_shares
        joint[0] += _log_beta_cdf(alpha[0] + self._wins, beta[0] + self._losses, ceiling)
        joint[0] -= _log_beta_cdf(alpha[0], beta[0], ceiling)
        return joint


def _rate(log_odds: Floats) -> Floats:
    rates: Floats = 1 / (1 + np.exp(-log_odds.clip(-30, 30)))
    return rates


def _log_beta_cdf(alpha: Floats, beta: Floats, x: Floats) -> Floats:
    """Formula 26.5.21 of Abramowitz and Stegun 1964: the exact function would take minutes."""
    from scipy.special import log_ndtr

    alpha, beta = alpha.clip(min=0.2), beta.clip(min=0.2)
    above, below = np.cbrt(beta * x), np.cbrt(alpha * (1 - x))
    gap = above * (1 - 1 / (9 * beta)) - below * (1 - 1 / (9 * alpha))
    logs: Floats = log_ndtr(3 * gap / np.sqrt(above**2 / beta + below**2 / alpha))
    return logs
