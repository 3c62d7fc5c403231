"""What the arms' mean sales may be, and sales to simulate around them."""

import math
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from satcore._core.models.revenue import sale_sizes
from satcore._core.rewards import CategoricalRewards
from satcore._core.statistics import Statistics
from satcore._stats.families import Floats

_CLASSES = 24  # of a simulated sale's size


class SaleSizes(NamedTuple):
    """The revenue family's estimates.

    Attributes:
        means: Each arm's mean sale, shrunk towards that of all the arms.
        weights: The number of sales that each rests on, with those that it borrows.
        spread: The variance of one arm's sales, over the square of their mean.
    """

    means: Floats
    weights: Floats
    spread: float

    @classmethod
    def of(cls, statistics: Statistics) -> Self:
        assert statistics.amounts is not None
        return cls(*sale_sizes(statistics.tallies, statistics.amounts))

    def draw(self, rows: int, rng: np.random.Generator) -> Floats:
        """Draw rows of every arm's true mean sale."""
        shapes = self.weights / self.spread
        return rng.gamma(shapes, self.means / shapes, (rows, len(shapes)))

    def rewards(self, chances: Floats, sizes: Floats) -> CategoricalRewards:
        """Make arms that sell with those chances, in log-normal amounts of those means.

        The amounts come in classes that each pay their own mean, so an arm's mean is exact.
        """
        sigma, below = math.sqrt(math.log1p(self.spread)), np.vectorize(NormalDist().cdf)
        edges = np.array([-math.inf, *np.linspace(-2.5, 3.5 + sigma, _CLASSES - 1), math.inf])
        amounts = np.diff(below(edges - sigma)) / np.diff(below(edges)).clip(min=1e-300)
        cumulative = 1 - np.outer(chances, 1 - below(edges))
        return CategoricalRewards(np.column_stack([cumulative, np.outer(sizes, [0, *amounts])]))
