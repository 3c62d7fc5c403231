"""What the arms' true means may be, and what that says of the leader."""

from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from satcore._core.models.family import BetaFamily
from satcore._core.models.revenue import revenue_posteriors
from satcore._core.models.win_probability import WinProbability
from satcore._core.statistics import Statistics

Floats: TypeAlias = NDArray[np.float64]

_REVENUE_UNIT = 1e4  # times the largest mean: at such small values a Beta is a gamma distribution
_DEVIATES = np.sinh(np.linspace(-3, 3, 319))  # of the log odds at which integrals are taken
_ARMS_AT_ONCE = 200


class Posteriors(NamedTuple):
    """Each arm's mean is `unit` times a Beta variable with these shapes."""

    alpha: Floats
    beta: Floats
    unit: float

    @classmethod
    def of(cls, statistics: Statistics) -> Self:
        """The prior is centred on the rate of all arms together, with the weight of one success.

        A flat one would take an arm with two views for a likely winner among rates of 1%.
        """
        counts, sums = statistics.tallies.T
        successes = sums if statistics.amounts is None else statistics.amounts[:, 0]
        rate = min((successes.sum() + 0.5) / (counts.sum() + 1), 1 - 1e-15)
        weight = 1 / min(rate, 1 - rate)
        prior = rate * weight, (1 - rate) * weight
        if statistics.amounts is None:
            return cls(prior[0] + sums, prior[1] + (counts - sums), 1.0)
        shapes, means = revenue_posteriors(statistics.tallies, statistics.amounts, prior)
        unit = _REVENUE_UNIT * means.max()
        return cls(shapes, shapes * (unit / means - 1), unit)

    @property
    def means(self) -> Floats:
        return self.unit * self.alpha / (self.alpha + self.beta)

    def intervals(self, confidence: float) -> Floats:
        """Give each arm's central credible interval, as a row."""
        from scipy.special import betaincinv

        levels = np.array([1 - confidence, 1 + confidence]) / 2
        bounds = betaincinv(self.alpha[:, None], self.beta[:, None], levels)
        return self.unit * np.asarray(bounds, np.float64)

    def chances_best(self) -> Floats:
        tallies = np.column_stack([self.alpha + self.beta, self.alpha])
        distinct, which, copies = np.unique(
            tallies, axis=0, return_inverse=True, return_counts=True
        )
        calculator = WinProbability(BetaFamily((0, 0), True), 1e-5)
        return calculator.of_arms(distinct, copies.astype(float))[which.ravel()]

    def chance_within(self, arm: int, slack: float) -> float:
        """Give the chance that an arm's mean is at least 1 - slack times every other's."""
        from scipy.special import betainc

        levels = self._grid(arm)
        masses = np.diff(betainc(self.alpha[arm], self.beta[arm], levels))
        reached = self._all_others_below(arm, levels / (1 - slack))
        return float(np.average((reached[1:] + reached[:-1]) / 2, weights=masses))

    def expected_loss(self, arm: int) -> float:
        """Give the expected gap between the best mean and an arm's.

        It is the integral, over all levels, of the chance that the arm is below and another above.
        """
        from scipy.special import betainc

        highest = np.argsort(self.intervals(1 - 1e-6)[:, 1])[-3:].tolist()
        own = self._grid(arm)
        levels = np.unique(np.concatenate([own, *(self._grid(each)[::4] for each in highest)]))
        below = betainc(self.alpha[arm], self.beta[arm], levels)
        losing = below * (1 - self._all_others_below(arm, levels))
        return self.unit * float(np.trapezoid(losing, levels))

    def _grid(self, arm: int) -> Floats:
        """Give levels from 0 to 1 that lie close together where an arm's posterior has its mass."""
        alpha, beta = self.alpha[arm], self.beta[arm]
        log_odds = np.log(alpha / beta) + np.sqrt(1 / alpha + 1 / beta) * _DEVIATES
        return np.concatenate([[0], 1 / (1 + np.exp(-log_odds)), [1]])

    def _all_others_below(self, arm: int, levels: Floats) -> Floats:
        """Give the chance that all the other arms lie below each of some levels, from 0 up."""
        from scipy.special import betainc

        levels = levels.clip(max=1)
        others = np.delete(np.column_stack([self.alpha, self.beta]), arm, axis=0)
        shapes, copies = np.unique(others, axis=0, return_counts=True)
        matter = betainc(shapes[:, 0], shapes[:, 1], levels[1:2]) < 1 - 1e-9
        shapes, copies, chances = shapes[matter], copies[matter], np.ones(len(levels))
        for start in range(0, len(shapes), _ARMS_AT_ONCE):
            some = slice(start, start + _ARMS_AT_ONCE)
            below = betainc(shapes[some, :1], shapes[some, 1:], levels)
            chances *= (below ** copies[some, None]).prod(axis=0)
        return chances


def leader_of(statistics: Statistics) -> int | None:
    """Find the tried arm with the largest posterior mean. Before any success there is none."""
    counts, sums = statistics.tallies.T
    if not sums.any():
        return None
    return int(np.where(counts > 0, Posteriors.of(statistics).means, -1).argmax())
