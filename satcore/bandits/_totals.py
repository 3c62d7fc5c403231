"""Aggregated rewards, which logs and Recommenders both give and take."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore._core.statistics import Statistics
from satcore._memory import MOST_ROWS, array_fits, read_list
from satcore.bandits._status import ArmT_co
from satcore.bandits._thompson import Family, Thompson


@dataclass(frozen=True, eq=False, init=False)
class Totals(Generic[ArmT_co]):
    """Aggregated rewards, as `Policy.update_totals` and `Recommender.warm_start` take them.

    Attributes:
        arms: The arms: sorted if they come from a log, and otherwise in the catalogue's order.
        counts: Each arm's number of observations.
        sums: Each arm's total reward.
        nonzero: Each arm's number of rewards that are not 0, if that is known.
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
        columns = {"counts": counts, "sums": sums, "nonzero": nonzero, "squares": squares}
        for name, column in columns.items():
            if column is not None or name in ("counts", "sums"):
                array_fits(name, column)
                vars(self)[name] = np.asarray(column, float)
        vars(self)["arms"] = tuple(read_list("arms", arms, MOST_ROWS))


def statistics_of(totals: object, family: str) -> tuple[tuple[int | str, ...], Statistics]:
    """Check totals as a policy of that family would, and add up any that repeat an arm."""
    if not isinstance(totals, Totals):
        raise TypeError(f"totals must be a Totals, not a {type(totals).__name__}")
    policy = Thompson(dict.fromkeys(totals.arms), family=cast("Family", family))
    amounts = {"nonzero": totals.nonzero, "squares": totals.squares}
    policy.update_totals(totals.arms, totals.counts, totals.sums, **amounts)
    return policy._snapshot()
