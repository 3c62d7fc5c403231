"""What a policy knows, with confidence intervals."""

import math
from dataclasses import dataclass
from typing import Generic, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from satcore._core.models.intervals import gaussian_intervals, unit_intervals
from satcore._core.statistics import Statistics
from satcore._state import Body
from satcore.bandits._scale import checked_scale, stated_scale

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
            however often they are read. A policy widens them if its rewards contradict its `scale`.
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


def intervals(
    tallies: NDArray[np.float64],
    unit_rewards: bool,
    options: Body,
    risk: float,
    scale: float | None = None,
) -> NDArray[np.float64]:
    """Give the lower and the upper bounds, under a rule's options. Each pair fails with `risk`.

    `scale` replaces the rule's own, where the intervals are sub-Gaussian.
    """
    if unit_rewards and expects_unit_rewards(options):
        return unit_intervals(tallies, -math.log(risk))
    return gaussian_intervals(tallies, -math.log(risk), scale or stated_scale(options))


def expects_unit_rewards(options: Body) -> bool:
    """Tell whether a rule's options suit rewards in [0, 1]. A stated family settles it."""
    if "family" in options:
        return bool(options["family"] == "bernoulli")
    return stated_scale(options) <= 1 and bool(0 <= options.get("threshold", 0) <= 1)


def assess(
    arms: tuple[ArmT_co, ...], statistics: Statistics, options: Body, confidence: float
) -> Status[ArmT_co]:
    risk, threshold = (1 - confidence) / len(arms), options.get("threshold")
    scale = checked_scale(statistics, options)
    lower, upper = intervals(statistics.tallies, statistics.unit_rewards, options, risk, scale)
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
