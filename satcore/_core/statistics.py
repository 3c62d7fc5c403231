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


class LastChange(NamedTuple):
    """The last change that a rule found. models/changes.pxd explains the fields."""

    number: float = 0.0
    arm: float = 0.0
    at: float = 0.0
    before: float = 0.0
    after: float = 0.0
    chances: float = 0.0
    faller: float = 0.0


class Watching(NamedTuple):
    """What a rule that detects changes keeps besides. Its arms are positions, or -1 if removed."""

    whole: NDArray[np.float64]  # each arm's tally of all its rewards, forgotten or not
    watches: NDArray[np.float64]  # a row for each arm, with the three tallies of a Watch
    last_change: LastChange


class Statistics(NamedTuple):
    tallies: NDArray[np.float64]  # a row (count, sum) for each arm, without what is forgotten
    total: float  # kept because fractional counts add up differently in another order
    unit_rewards: bool  # no reward has left [0, 1]
    extras: dict[str, float]
    residuals: Residuals | None = None  # a policy keeps them; a kernel or a store does not
    amounts: NDArray[np.float64] | None = None  # of revenue: a row (sales, squares) for each arm
    watching: Watching | None = None
    # Of a rule with limits or costs: the numbers of its MetricSums, and then of any that it has
    # planned from, in a row each.
    metrics: NDArray[np.float64] | None = None

    @property
    def whole(self) -> "Statistics":
        """The same, but with tallies that have the forgotten rewards too."""
        return self if self.watching is None else self._replace(tallies=self.watching.whole)

    def of_arms(self, which: NDArray[np.bool_] | slice) -> "Statistics":
        """Keep only those arms' tallies and amounts."""
        amounts = None if self.amounts is None else self.amounts[which]
        return self._replace(tallies=self.tallies[which], amounts=amounts)

    @property
    def counts(self) -> NDArray[np.float64]:
        return self.tallies[:, 0].copy()

    @property
    def means(self) -> NDArray[np.float64]:
        counts, sums = self.tallies.T
        means = np.full(len(counts), np.nan)
        np.divide(sums, counts, out=means, where=counts >= 1)
        return means
