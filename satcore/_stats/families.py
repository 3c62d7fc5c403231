"""The families of rewards. Each says which rewards it takes, and what is kept of them."""

import math
from collections.abc import Mapping
from typing import ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from satcore._core.statistics import Statistics

Floats: TypeAlias = NDArray[np.float64]


class Family:
    """The base, which by itself assumes nothing of the rewards, as most of the papers' rules do.

    Attributes:
        name: What users give as `family`, and what files and stores hold.
        least: The lowest reward.
        most: The highest.
        is_rate: Whether a reward lies in [0, 1], so that a mean reads as a percentage.
        has_amounts: Whether a reward is mostly 0, and otherwise a sale of some size.
        columns: The names of the sums that are kept of each arm's rewards.
    """

    name: ClassVar[str | None] = None
    least, most = -math.inf, math.inf
    is_rate = has_amounts = False
    columns: ClassVar[tuple[str, ...]] = "count", "sum"

    def takes_threshold(self, level: float) -> bool:
        return self.least <= level <= self.most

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


ANY, BERNOULLI, GAUSSIAN, REVENUE = Family(), Bernoulli(), Gaussian(), Revenue()
FAMILIES: Mapping[str | None, Family] = {
    each.name: each for each in (ANY, BERNOULLI, GAUSSIAN, REVENUE)
}
