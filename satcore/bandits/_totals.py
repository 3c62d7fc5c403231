"""Aggregated rewards, which logs and Recommenders both give and take."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore._memory import MOST_ROWS, array_fits, read_list
from satcore.bandits._status import ArmT_co


@dataclass(frozen=True, eq=False, init=False)
class Totals(Generic[ArmT_co]):
    """Aggregated rewards, as `Policy.update_totals` and `Recommender.warm_start` take them.

    Attributes:
        arms: The arms: sorted if they come from a log, and otherwise in the catalogue's order.
        counts: Each arm's number of observations.
        sums: Each arm's total reward.
    """

    arms: tuple[ArmT_co, ...]
    counts: NDArray[np.float64]
    sums: NDArray[np.float64]

    def __init__(self, arms: Iterable[ArmT_co], counts: ArrayLike, sums: ArrayLike) -> None:
        if isinstance(arms, str):
            raise TypeError(f"arms must be a collection of arms, not the one str {arms!r}")
        array_fits("counts", counts)
        array_fits("sums", sums)
        vars(self).update(
            arms=tuple(read_list("arms", arms, MOST_ROWS)),
            counts=np.asarray(counts, float),
            sums=np.asarray(sums, float),
        )
