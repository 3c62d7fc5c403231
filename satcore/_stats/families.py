"""The families of rewards. Each says what it takes, what it keeps, and how sure a mean is.

The arithmetic of each step is compiled, in `_core/models/reward_model.pxd`.
"""

import math
from collections.abc import Mapping
from typing import ClassVar, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._core.models.intervals import gaussian_intervals, unit_intervals
from satcore._core.statistics import Statistics
from satcore._state import Body
from satcore._stats.scale import checked_scale, stated_scale

Floats: TypeAlias = NDArray[np.float64]

# The names that the Thompson policies take, and those of them that tests do.
FamilyName: TypeAlias = Literal["bernoulli", "gaussian", "revenue"]
TestFamily: TypeAlias = Literal["bernoulli", "revenue"]

_STRONGEST_PRIOR = 1e15  # as many observations as a policy can hold


class Family:
    """The base, which by itself assumes nothing of the rewards, as most of the papers' rules do.

    Attributes:
        name: What users give as `family`, and what files and stores hold.
        least: The lowest reward.
        most: The highest.
        is_rate: Whether a reward lies in [0, 1], so that a mean reads as a percentage.
        has_amounts: Whether a reward is mostly 0, and otherwise a sale of some size.
        columns: The names of the sums that are kept of each arm's rewards.
        prior: The default prior, by the names of its two numbers.
    """

    name: ClassVar[str | None] = None
    least, most = -math.inf, math.inf
    is_rate = has_amounts = False
    columns: ClassVar[tuple[str, ...]] = "count", "sum"
    prior: ClassVar[Mapping[str, float]] = {"alpha": 1.0, "beta": 1.0}

    def takes_threshold(self, level: float) -> bool:
        return self.least <= level <= self.most

    def require_threshold(self, threshold: object, remedy: str) -> None:
        """Refuse a number that no mean can be. `remedy` is what to use for other rewards."""
        if isinstance(threshold, float) and not self.takes_threshold(threshold):
            needed = "lie in [0, 1]" if self.is_rate else "be 0 or more"
            raise ValueError(
                f"with family={self.name!r} the threshold must {needed}, not {threshold}; "
                f"for other rewards use {remedy}"
            )

    def require_rewards(self, lowest: float, highest: float, subject: str, source: str) -> None:
        """Refuse a source whose rewards leave the family's range. `subject` names the policy."""
        if not self.least <= lowest <= highest <= self.most:
            needed = "in [0, 1]" if self.is_rate else "of 0 or more"
            raise ValueError(
                f"{subject} needs rewards {needed}, but {source} others: use a policy that takes "
                "family='gaussian', as SatThompson does"
            )

    def checked_prior(self, prior: tuple[float, float] | None) -> tuple[float, float]:
        try:
            first, second = self.prior.values() if prior is None else prior
        except (TypeError, ValueError) as error:
            pair = ", ".join(self.prior)
            raise type(error)(f"prior must be a pair ({pair}), not {prior!r}") from None
        return self._checked_prior(first, second)

    def _checked_prior(self, first: object, second: object) -> tuple[float, float]:
        alpha = check.positive("the prior's alpha", first, _STRONGEST_PRIOR)
        return alpha, check.positive("the prior's beta", second, _STRONGEST_PRIOR)

    def expects_unit_rewards(self, options: Body) -> bool:
        """Tell whether a rule's options suit rewards in [0, 1]. A stated family settles it."""
        if self.name is not None:
            return self.is_rate
        return stated_scale(options) <= 1 and bool(0 <= options.get("threshold", 0) <= 1)

    def intervals(self, statistics: Statistics, options: Body, risk: float) -> Floats:
        """Give the arms' lower and upper bounds. Each pair ever fails with the chance `risk`."""
        if statistics.unit_rewards and self.expects_unit_rewards(options):
            return unit_intervals(statistics.tallies, -math.log(risk))
        scale = checked_scale(statistics, options)
        return gaussian_intervals(statistics.tallies, -math.log(risk), scale)

    def successes(self, rewards: Floats) -> Floats:
        """Give how much each reward counts as a success, which is what makes a mean certain."""
        return np.abs(rewards)

    def statistics(self, sums: Floats, unit_rewards: bool) -> Statistics:
        """Read a row of `columns` for each arm. Rounding may have pushed them out of range."""
        tallies = sums[:, :2].copy()
        tallies[:, 0] = tallies[:, 0].clip(min=0)
        if unit_rewards:
            tallies[:, 1] = tallies[:, 1].clip(0, tallies[:, 0])
        return Statistics(tallies, 0, unit_rewards, {})


class Bernoulli(Family):
    name, least, most, is_rate = "bernoulli", 0.0, 1.0, True


class Gaussian(Family):
    name = "gaussian"
    prior: ClassVar[Mapping[str, float]] = {"mean": 0.0, "std": 1.0}

    def _checked_prior(self, first: object, second: object) -> tuple[float, float]:
        return check.real("the prior's mean", first), check.positive("the prior's std", second)


class Revenue(Family):
    name, least, has_amounts = "revenue", 0.0, True
    columns = "count", "sum", "nonzero", "squares"

    def successes(self, rewards: Floats) -> Floats:
        """A sale counts as 1, whatever its size."""
        return (rewards > 0).astype(np.float64)

    def statistics(self, sums: Floats, unit_rewards: bool) -> Statistics:
        tallies, amounts = sums[:, :2].clip(min=0), sums[:, 2:].clip(min=0)
        tallies[:, 1] *= amounts[:, 0] > 1e-9
        amounts[tallies[:, 1] == 0] = 0
        return Statistics(tallies, 0, unit_rewards, {}, None, amounts)

    def intervals(self, statistics: Statistics, options: Body, risk: float) -> Floats:
        """Treat each arm's revenue as sales of one size, twice as large as its variance implies.

        That size is a sum of squares over a sum: the arm's own or all the arms', if that is larger.
        The factor of 2 allows for large sales that have not come yet.
        """
        assert statistics.amounts is not None
        (counts, sums), squares = statistics.tallies.T, statistics.amounts[:, 1]
        if not squares.any() or not sums.any():
            return np.array([np.zeros(len(sums)), np.full(len(sums), np.inf)])
        own = np.divide(squares, sums, out=np.zeros(len(sums)), where=sums > 0)
        sizes = 2 * np.maximum(own, squares.sum() / sums.sum())
        scaled = np.column_stack([counts, np.minimum(sums / sizes, counts)])
        bounds: Floats = unit_intervals(scaled, -math.log(risk)) * sizes
        bounds[1, counts < 1] = np.inf
        return bounds


ANY, BERNOULLI, GAUSSIAN, REVENUE = Family(), Bernoulli(), Gaussian(), Revenue()
FAMILIES: Mapping[str | None, Family] = {
    each.name: each for each in (ANY, BERNOULLI, GAUSSIAN, REVENUE)
}


def family_named(name: object, names: object = FamilyName) -> Family:
    """Check a user's `family` against one of the lists of names."""
    return FAMILIES[check.one_of("family", name, get_args(names))]
