"""Aggregated rewards, which logs and Recommenders both give and take."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore._core.statistics import Statistics
from satcore._memory import MOST_ROWS, array_fits, read_list
from satcore._notebook import frame
from satcore.bandits._breakdown import Breakdown
from satcore.bandits._policy import ArmT
from satcore.bandits._status import ArmT_co
from satcore.bandits._thompson import Thompson
from satcore.bandits._thresholds import control_position, usual_control

if TYPE_CHECKING:
    from pandas import DataFrame

    from satcore._stats.families import FamilyName


@dataclass(frozen=True, eq=False, init=False)
class Totals(Generic[ArmT_co]):
    """Aggregated rewards, as `Policy.update_totals` and `Recommender.warm_start` take them.

    Those that come from a reader also carry, for `verdict`, the source's first arm, its periods and
    its users.

    Attributes:
        arms: The arms: sorted if they come from a log, and otherwise in the catalogue's order.
        counts: Each arm's number of observations.
        sums: Each arm's total reward.
        nonzero: Each arm's number of rewards above 0, if that is known.
        squares: The sum of each arm's squared rewards, if that is known. The revenue family needs
            both.
    """

    arms: tuple[ArmT_co, ...]
    counts: NDArray[np.float64]
    sums: NDArray[np.float64]
    nonzero: NDArray[np.float64] | None = None
    squares: NDArray[np.float64] | None = None

    def __init__(
        self,
        arms: Iterable[ArmT_co],
        counts: ArrayLike,
        sums: ArrayLike,
        nonzero: ArrayLike | None = None,
        squares: ArrayLike | None = None,
    ) -> None:
        if isinstance(arms, str):
            raise TypeError(f"arms must be a collection of arms, not the one str {arms!r}")
        if isinstance(arms, set | frozenset):
            raise TypeError("arms must be in the order of their counts, and a set has no order")
        columns = {"counts": counts, "sums": sums, "nonzero": nonzero, "squares": squares}
        for name, column in columns.items():
            if column is not None or name in ("counts", "sums"):
                array_fits(name, column)
                vars(self)[name] = np.asarray(column, float)
        vars(self)["arms"] = tuple(read_list("arms", arms, MOST_ROWS))

    @property
    def _breakdown(self) -> Breakdown | None:
        """What the reader saw. It is no field, so that a copy with other figures goes without."""
        return cast("Breakdown | None", vars(self).get("breakdown"))

    def to_frame(self) -> "DataFrame":
        """Give a pandas frame with a row for each arm, and a column for each figure it has."""
        with np.errstate(divide="ignore", invalid="ignore"):
            means = self.sums / self.counts
        columns = {"arm": self.arms, "count": self.counts, "sum": self.sums, "mean": means}
        amounts = {"nonzero": self.nonzero, "squares": self.squares}
        return frame(columns | {name: each for name, each in amounts.items() if each is not None})


def with_breakdown(totals: Totals[ArmT], breakdown: Breakdown) -> Totals[ArmT]:
    vars(totals)["breakdown"] = breakdown
    return totals


def control_of_totals(totals: Totals[ArmT], named: object) -> ArmT:
    """Find the control by the arms' names, or else take the arm that came first in the source."""
    first = 0 if totals._breakdown is None else totals._breakdown.first_arm
    if named is None and (usual := usual_control(totals.arms)) is not None:
        first = usual
    return totals.arms[control_position(named, totals.arms, first)]


def require_totals(totals: object) -> Totals[int | str]:
    if not isinstance(totals, Totals):
        raise TypeError(f"totals must be a Totals, not a {type(totals).__name__}")
    return totals


def statistics_of(totals: object, family: str) -> tuple[tuple[int | str, ...], Statistics]:
    """Check totals as a policy of that family would, and add up any that repeat an arm."""
    totals = require_totals(totals)
    policy = Thompson(dict.fromkeys(totals.arms), family=cast("FamilyName", family))
    amounts = {"nonzero": totals.nonzero, "squares": totals.squares}
    policy.update_totals(totals.arms, totals.counts, totals.sums, **amounts)
    return policy._snapshot()
