"""What the arms' true means may be, and what that says of the leader."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from satcore._core.models.family import BetaFamily
from satcore._core.models.win_probability import WinProbability
from satcore._core.statistics import Statistics
from satcore._stats.families import Floats
from satcore.bandits._verdict.intervals import dispersions

_REVENUE_UNIT = 1e4  # times the largest mean: at such small values a Beta is a gamma distribution
# The log odds at which integrals are taken, in standard deviations. Chances are then within 0.001.
_DEVIATES = np.sinh(np.linspace(-3, 3, 161))
_ARMS_AT_ONCE = 200
_RIVALS_ON_THE_GRID = 3


class Posteriors(NamedTuple):
    """Each arm's mean is `unit` times a Beta variable with these shapes."""

    alpha: Floats
    beta: Floats
    unit: float
    lower_is_better: bool = False

    @classmethod
    def of(cls, statistics: Statistics, lower_is_better: bool = False) -> Self:
        counts, sums = statistics.tallies.T
        if (spreads := dispersions(statistics)) is None or statistics.amounts is None:
            losses = counts - sums + _views_in_prior(counts, sums) - 1
            return cls(1 + sums, losses, 1.0, lower_is_better)
        # The prior's success is a sale of the arm's own size, or of the usual size if it has none.
        (sales, squares), gains = statistics.amounts.T, sums.clip(min=0)
        usual = gains.sum() / sales.sum() if gains.any() and sales.any() else 1.0
        sizes = np.divide(gains, sales, out=np.full(len(sums), usual), where=gains * sales > 0)
        gains = gains + np.where(sums < 0, np.sqrt(squares), sizes)
        means = gains / (counts + _views_in_prior(counts, sales))
        shapes, unit = (gains / spreads).clip(min=1), _REVENUE_UNIT * means.max()
        return cls(shapes, shapes * (unit / means - 1), unit, lower_is_better)

    @property
    def means(self) -> Floats:
        return self.unit * self.alpha / (self.alpha + self.beta)

    def leader(self, statistics: Statistics, among: NDArray[np.bool_] | bool = True) -> int | None:
        """Find the tried arm with the best posterior mean. Before any success there is none."""
        counts, sums = statistics.tallies.T
        if not (sums.any() and ((counts > 0) & among).any()):
            return None
        merits = -self.means if self.lower_is_better else self.means
        return int(np.where((counts > 0) & among, merits, -np.inf).argmax())

    def chances_best(self) -> Floats:
        shapes = (self.beta, self.alpha) if self.lower_is_better else (self.alpha, self.beta)
        distinct, which, copies = _distinct(*shapes)
        calculator = WinProbability(BetaFamily(True), 5e-4)
        return calculator.of_arms(distinct, copies)[which]

    def chance_better(self, arm: int, other: int) -> float:
        """Give the chance that an arm's mean is better than another's, by their normal log odds."""
        wins, losses = self.alpha[[arm, other]] - 0.5, self.beta[[arm, other]] - 0.5
        own, others = np.log(wins / losses).tolist()
        lead = (own - others) / math.sqrt(2 * (1 / wins + 1 / losses).sum())
        return math.erfc(lead if self.lower_is_better else -lead) / 2

    def chance_within(self, arm: int, slack: float) -> float:
        """Give the chance that an arm's mean misses the best by no more than that share of it."""
        from scipy.special import betainc

        levels = self._grid(arm)
        masses = np.diff(betainc(self.alpha[arm], self.beta[arm], levels))
        reached = self._none_better(arm, levels / (1 + (slack if self.lower_is_better else -slack)))
        return float(((reached[1:] + reached[:-1]) / 2) @ masses / masses.sum())

    def expected_loss(self, arm: int) -> float:
        """Give the expected gap between the best mean and an arm's.

        It is the integral, over all levels, of the chance that the arm is worse and another better.
        """
        reach = 5 * np.sqrt(1 / self.alpha + 1 / self.beta)
        hopes = reach + np.log(self.alpha / self.beta) * (-1 if self.lower_is_better else 1)
        rivals = np.argsort(hopes)[-_RIVALS_ON_THE_GRID:].tolist()
        grids = [self._grid(arm)[::2], *(self._grid(each)[::4] for each in rivals if each != arm)]
        levels = np.unique(np.concatenate(grids))
        losing = self._worse(self.alpha[arm], self.beta[arm], levels)
        return self.unit * float(
            np.trapezoid(losing * (1 - self._none_better(arm, levels)), levels)
        )

    def _grid(self, arm: int) -> Floats:
        """Give levels from 0 to 1 that lie close together where an arm's posterior has its mass."""
        alpha, beta = self.alpha[arm], self.beta[arm]
        log_odds = np.log(alpha / beta) + np.sqrt(1 / alpha + 1 / beta) * _DEVIATES
        return np.concatenate([[0], 1 / (1 + np.exp(-log_odds)), [1]])

    def _worse(self, alpha: Floats, beta: Floats, levels: Floats) -> Floats:
        """Give the chance that a mean with such a posterior is worse than each level."""
        from scipy.special import betainc

        below = np.asarray(betainc(alpha, beta, levels), np.float64)
        return 1 - below if self.lower_is_better else below

    def _none_better(self, arm: int, levels: Floats) -> Floats:
        """Give the chance that all the other arms are worse than each of some rising levels."""
        levels, others = levels.clip(max=1), np.arange(len(self.alpha)) != arm
        shapes, _, copies = _distinct(self.alpha[others], self.beta[others])
        worst = levels[-2:-1] if self.lower_is_better else levels[1:2]
        matter = self._worse(shapes[:, 0], shapes[:, 1], worst) < 1 - 1e-9
        shapes, copies, chances = shapes[matter], copies[matter], np.ones(len(levels))
        for start in range(0, len(shapes), _ARMS_AT_ONCE):
            some = slice(start, start + _ARMS_AT_ONCE)
            worse = self._worse(shapes[some, :1], shapes[some, 1:], levels)
            chances *= (worse ** copies[some, None]).prod(axis=0)
        return chances


def _views_in_prior(counts: Floats, successes: Floats) -> Floats:
    """Give the number of views in which each arm's prior has its one success.

    A flat prior would take an arm with two views for a likely winner among rates of 1%. So its
    rate is that of all arms together, or a higher one that some arm has surely reached. And an
    arm with more successes than the prior has at least as many views, so its own data count most.
    """
    surely_reached = (np.sqrt(successes) - 1.5).clip(min=0) ** 2 / counts.clip(min=1)
    rate = max((successes.sum() + 0.5) / (counts.sum() + 1), surely_reached.max())
    return np.where(successes > 1, counts.clip(max=1 / rate), 1 / rate).clip(min=2)


def _distinct(first: Floats, second: Floats) -> tuple[Floats, list[int], Floats]:
    """Give the distinct pairs as rows, each pair's row, and how many pairs each row stands for."""
    rows: dict[tuple[float, float], int] = {}
    pairs = zip(first.tolist(), second.tolist(), strict=True)
    which = [rows.setdefault(pair, len(rows)) for pair in pairs]
    return (
        np.reshape(list(rows), (-1, 2)),
        which,
        np.bincount(np.array(which, np.intp)).astype(np.float64),
    )
