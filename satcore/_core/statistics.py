"""What a kernel has learned, in the form in which it is copied and saved."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Residuals(NamedTuple):
    """How far rewards fell from their arms' earlier means, over all arms.

    A residual is the difference of a new mean of c rewards from the earlier mean of n, divided by
    sqrt(1 / c + 1 / n). So it has the rewards' own variance, whatever the arm's true mean is.
    """

    number: float = 0.0
    squares: float = 0.0  # their sum
    largest_square: float = 0.0


class Statistics(NamedTuple):
    tallies: NDArray[np.float64]  # a row (count, sum) for each arm
    total: float  # kept because fractional counts add up differently in another order
    unit_rewards: bool  # no reward has left [0, 1]
    extras: dict[str, float]
    residuals: Residuals | None = None  # a policy keeps them; a kernel or a store does not
    amounts: NDArray[np.float64] | None = None  # of revenue: a row (sales, squares) for each arm

    @property
    def counts(self) -> NDArray[np.float64]:
        return self.tallies[:, 0].copy()

    @property
    def means(self) -> NDArray[np.float64]:
        counts, sums = self.tallies.T
        means = np.full(len(counts), np.nan)
        np.divide(sums, counts, out=means, where=counts >= 1)
        return means
