"""What a policy knows, with confidence intervals."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from satcore import _notebook
from satcore._core.statistics import Statistics
from satcore._state import Body
from satcore._stats.metrics import Metric
from satcore.bandits._limits import AtLeast, AtMost
from satcore.bandits._thresholds import (
    AboveControl,
    RelativeThreshold,
    Threshold,
    WithinBest,
)

if TYPE_CHECKING:
    from pandas import DataFrame

_MOST_SHOWN = 20  # arms, in a notebook

ArmT_co = TypeVar("ArmT_co", bound=int | str, covariant=True)
State: TypeAlias = Literal["confident", "satisfied", "unreachable", "exploring"]
Promise: TypeAlias = Literal["kept", "at risk", "unreachable"]


@dataclass(frozen=True)
class Change(Generic[ArmT_co]):
    """A change in an arm's mean, which a policy with `detect_changes` has found.

    Attributes:
        arm: That arm, or None if it has been removed since.
        at: When it was found: the clock's time if served, and else the number of observations.
        before: The arm's mean until then.
        after: The mean of the rewards that showed the change. It tends to overstate the change.
        number: How many changes have been found, with this one.
    """

    arm: ArmT_co | None
    at: float
    before: float
    after: float
    number: int


@dataclass(frozen=True, eq=False)
class LimitStatus:
    """How one limit stands. The arrays are read-only, in the order of the arms.

    Attributes:
        limit: The limit.
        count: The values that were recorded of all the traffic.
        mean: Their mean, or NaN if there are none.
        interval: A confidence interval for it, which holds however often it is read.
        state: "kept" if the traffic's mean keeps the limit, allowing for the requests without a
            value; "unreachable" if no choice of arms can; and else "at risk".
        means: Each arm's mean since its last change, or NaN if it has no value.
        lower: Lower bounds on the arms' true means.
        upper: The upper bounds.
    """

    limit: AtMost | AtLeast
    count: float
    mean: float
    interval: tuple[float, float]
    state: Promise
    means: NDArray[np.float64]
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]

    def _is_past(self, means: NDArray[np.float64]) -> NDArray[np.bool_]:
        level = self.limit.level
        return means > level if isinstance(self.limit, AtMost) else means < level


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
        leader: The tried arm with the largest lower bound, or None. Where lower is better, the
            two bounds change roles, here and in `state`.
        state: The first that applies of "confident" (some lower bound reaches the threshold),
            "satisfied" (some mean does), "unreachable" (no upper bound does) and "exploring";
            None without a threshold. For a relative one, the bounds of the arms that it follows
            are allowed for too.
        last_change: The latest change that `detect_changes` has found, or None.
        limits: How each of the policy's limits stands, by its metric's name. For `SatThompson`, an
            arm that breaks one counts neither as the leader nor for the state.
    """

    arms: tuple[ArmT_co, ...]
    counts: NDArray[np.float64]
    means: NDArray[np.float64]
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]
    leader: ArmT_co | None
    state: State | None
    last_change: Change[ArmT_co] | None = field(default=None, kw_only=True)
    limits: Mapping[str, LimitStatus] = field(default_factory=dict, kw_only=True)

    def __setstate__(self, state: dict[str, object]) -> None:
        """Open a pickle, even one from before the limits."""
        vars(self).update({"limits": {}, **state})

    def to_frame(self) -> "DataFrame":
        """Give a pandas frame with a row for each arm. Needs pandas."""
        return _notebook.frame({"arm": list(self.arms), **self._columns()})

    def _columns(self) -> dict[str, NDArray[np.float64]]:
        own = {"count": self.counts, "mean": self.means, "lower": self.lower, "upper": self.upper}
        return own | {f"mean {name}": each.means for name, each in self.limits.items()}

    def _repr_html_(self) -> str:
        """Show the arms with the most observations."""
        columns, shown = self._columns(), (-self.counts).argsort(kind="stable")[:_MOST_SHOWN]
        rows = [["arm", *columns]]
        rows += [
            [
                str(self.arms[i]),
                *(f"{c[i]:,.10g}" if c is self.counts else f"{c[i]:.4g}" for c in columns.values()),
            ]
            for i in shown
        ]
        caption = f"{len(shown):,} of {len(self.arms):,} arms; the leader is {self.leader!r}"
        return _notebook.html_table(f"{self.state}: {caption}" if self.state else caption, rows)


ChangedStatus = Status  # Pickles from satcore 0.2.0 give a status with a change this name.


def intervals(statistics: Statistics, options: Body, risk: float) -> NDArray[np.float64]:
    """Give the lower and the upper bounds, under a rule's options. Each pair fails with `risk`."""
    return Metric.of_rule(options).family.intervals(statistics, options, risk)


def assess(
    arms: tuple[ArmT_co, ...],
    statistics: Statistics,
    options: Body,
    confidence: float,
    left_out: int = 0,
    values: NDArray[np.float64] | None = None,
) -> Status[ArmT_co]:
    """Judge the arms. Their intervals share the risk with `left_out` more, which are untried.

    With `values`, the leader and the state go by each mean times its arm's value.
    """
    lower, upper = intervals(statistics, options, (1 - confidence) / (len(arms) + left_out))
    counts, means = statistics.counts, statistics.means
    for array in (counts, means, lower, upper):
        array.flags.writeable = False

    threshold, merits, worst, best = options.get("threshold"), means, lower, upper
    if Metric.of_rule(options).lower_is_better:
        merits, worst, best = -means, -upper, -lower
        threshold = -threshold if isinstance(threshold, float) else threshold

    if values is not None:
        merits, worst, best = (
            np.where(values > 0, each, 0) * values for each in (merits, worst, best)
        )

    leader = None
    if (tried := np.flatnonzero(counts >= 1)).size:
        leaders = tried[worst[tried] == worst[tried].max()]
        leader = arms[leaders[merits[leaders].argmax()]]

    state = None if threshold is None else _state(threshold, arms, merits, worst, best)
    change = _last_change(arms, statistics)
    return Status(arms, counts, means, lower, upper, leader, state, last_change=change)


def _last_change(arms: tuple[ArmT_co, ...], statistics: Statistics) -> Change[ArmT_co] | None:
    if statistics.watching is None or not (last := statistics.watching.last_change).number:
        return None
    arm = arms[int(last.arm)] if last.arm >= 0 else None
    return Change(arm, last.at, last.before, last.after, int(last.number))


def level_of(
    threshold: RelativeThreshold,
    arms: tuple[int | str, ...],
    statistics: Statistics,
    lower_is_better: bool = False,
) -> float:
    """Give the level that the observed means imply, or NaN if the arms to follow are untried."""
    sign = -1 if lower_is_better else 1
    return sign * float(_levels(threshold, arms, sign * statistics.means, others_only=False)[0])


def _levels(
    threshold: Threshold,
    arms: tuple[int | str, ...],
    means: NDArray[np.float64],
    *,
    others_only: bool,
) -> NDArray[np.float64]:
    """Give each arm's level, if the arms had these means. NaN stands for an unknown one.

    With `others_only`, an arm is measured against the others, so a control reaches no level.
    """
    if isinstance(threshold, WithinBest):
        second, best = np.sort(np.append(means[~np.isnan(means)], [-np.inf, -np.inf]))[-2:].tolist()
        level = math.nan if np.isnan(means).all() else threshold._level(best)
        levels = np.full(len(arms), level)
        if others_only:
            levels[means == best] = threshold._level(second)
        return levels
    if isinstance(threshold, AboveControl):
        control = arms[0] if threshold.control is None else threshold.control
        if control not in arms:  # a store's catalogue may lack it
            return np.full(len(arms), np.nan)
        levels = np.full(len(arms), threshold._level(float(means[arms.index(control)])))
        if others_only:
            levels[arms.index(control)] = np.inf
        return levels
    return np.full(len(arms), threshold)


def _state(
    threshold: Threshold,
    arms: tuple[int | str, ...],
    means: NDArray[np.float64],
    lower: NDArray[np.float64],
    upper: NDArray[np.float64],
) -> State:
    def levels(estimates: NDArray[np.float64]) -> NDArray[np.float64]:
        return _levels(threshold, arms, estimates, others_only=True)

    if (lower >= levels(upper)).any():
        return "confident"
    # Before the first success, every mean reaches any share of any other.
    is_informed = not isinstance(threshold, RelativeThreshold) or np.nan_to_num(means).any()
    if is_informed and (means >= levels(means)).any():
        return "satisfied"
    lowest = levels(lower)
    return "unreachable" if ((upper < lowest) | (lowest == np.inf)).all() else "exploring"
