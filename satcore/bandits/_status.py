"""What a policy knows, with confidence intervals."""

import math
from dataclasses import dataclass
from typing import Generic, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from satcore._core.intervals import gaussian_intervals, unit_intervals
from satcore._core.statistics import Statistics

ArmT_co = TypeVar("ArmT_co", bound=int | str, covariant=True)
State: TypeAlias = Literal["confident", "satisfied", "unreachable", "exploring"]


@dataclass(frozen=True, eq=False)
class Status(Generic[ArmT_co]):
    """A policy's knowledge at one moment. The arrays are read-only, in the order of `arms`.

    Attributes:
        arms: The arms.
        counts: Each arm's observations.
        means: Each arm's mean reward, or NaN if it is untried.
        lower: Lower bounds on the true means. With `upper`, they hold for all arms at once,
            however often they are read.
        upper: The upper bounds.
        leader: The tried arm with the largest lower bound, or None.
        state: The first that applies of "confident" (some lower bound reaches the threshold),
            "satisfied" (some mean does), "unreachable" (no upper bound does) and "exploring";
            None without a threshold.
    """

    arms: tuple[ArmT_co, ...]
    counts: NDArray[np.float64]
    means: NDArray[np.float64]
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]
    leader: ArmT_co | None
    state: State | None


def assess(
    arms: tuple[ArmT_co, ...],
    statistics: Statistics,
    threshold: float | None,
    confidence: float,
    scale: float | None,
) -> Status[ArmT_co]:
    """`scale` is the rewards' sub-Gaussian constant, or None if they lie in [0, 1]."""
    surprise = math.log(len(arms) / (1 - confidence))
    if scale is None:
        lower, upper = unit_intervals(statistics.tallies, surprise)
    else:
        lower, upper = gaussian_intervals(statistics.tallies, surprise, scale)
    counts, means = statistics.counts, statistics.means
    for array in (counts, means, lower, upper):
        array.flags.writeable = False

    leader = None
    if (tried := np.flatnonzero(counts >= 1)).size:
        leaders = tried[lower[tried] == lower[tried].max()]
        leader = arms[leaders[means[leaders].argmax()]]

    state: State | None
    if threshold is None:
        state = None
    elif (lower >= threshold).any():
        state = "confident"
    elif (means >= threshold).any():
        state = "satisfied"
    else:
        state = "exploring" if (upper >= threshold).any() else "unreachable"
    return Status(arms, counts, means, lower, upper, leader, state)
