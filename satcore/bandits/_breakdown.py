"""What a reader saw beyond each arm's totals, which a verdict needs in order to be right."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from satcore._stats.families import Floats

Places: TypeAlias = NDArray[np.intp]

BUCKETS = 1024  # of users: their spread then gives the variance to within about 4%
EACH_ROW = "(each row)"  # stands for a column of users, where each row has the views of one
NO_USER = -1  # the group of the rows whose user is not known


class Cells(NamedTuple):
    """The figures of each arm in each group of rows. Each array has an entry for each such cell.

    Attributes:
        column: The column that grouped the rows.
        groups: Each cell's period, or its bucket of users. Periods are numbered in order of time.
        arms: Each cell's arm, as a place in the totals.
        counts: Each cell's number of observations.
        sums: Each cell's total reward.
        squares: The sum of each cell's squared rewards, or 0 if that is not known.
        is_ordered: Whether neighbouring groups are neighbours in time. Mere labels are not.
    """

    column: str
    groups: Places
    arms: Places
    counts: Floats
    sums: Floats
    squares: Floats
    is_ordered: bool = False

    def by_arm(self, figures: Floats, size: int) -> Floats:
        """Add up a figure of each cell for each of that many arms."""
        return np.bincount(self.arms, figures, size).astype(np.float64)

    def regrouped(self, groups: Places) -> "Cells":
        """Put each cell into another group, and add up those of an arm that then share one."""
        size = int(self.arms.max(initial=0)) + 1
        keys, places = np.unique(groups * size + self.arms, return_inverse=True)
        counts, sums, squares = (
            np.bincount(places, each).astype(np.float64)
            for each in (self.counts, self.sums, self.squares)
        )
        groups, arms = np.divmod(keys, size)
        return self._replace(groups=groups, arms=arms, counts=counts, sums=sums, squares=squares)


class Breakdown(NamedTuple):
    """What a source's rows tell beyond their totals.

    Attributes:
        first_arm: The place of the arm that comes first in the source.
        reward: The name of the column of rewards.
        has_amounts: Whether the rewards seem to be amounts, such as money, and not successes.
        periods: The rows by period, for each column that could be meant.
        users: The rows by bucket of users, for each column that could be meant.
        refusal: Why the rows cannot be judged as they were read, or "" if they can.
    """

    first_arm: int = 0
    reward: str = ""
    has_amounts: bool = False
    periods: tuple[Cells, ...] = ()
    users: tuple[Cells, ...] = ()
    refusal: str = ""
