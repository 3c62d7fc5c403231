"""What a fixed policy would have earned, from a log of another."""

import math
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from satcore import _checks as check
from satcore import _notebook
from satcore._stats.families import Floats
from satcore._stats.metrics import Unit, unit_of
from satcore.bandits._alternatives import refuse_experiments
from satcore.bandits._policy import ArmT
from satcore.contextual._logged import doubt_categories
from satcore.contextual._policy import ContextualPolicy
from satcore.logs._amounts import FEW_AMOUNTS, Amounts, has_amounts, summarise_amounts
from satcore.logs._biases import misweighed_share, refuse_restricted, rows_by_cell
from satcore.logs._contextual import judge
from satcore.logs._interval import (
    FEW_EVENTS,
    Spread,
    UserIds,
    allow_for_luck,
    bound,
    effective_size,
)
from satcore.logs._log import Log, LogWarning, require_log
from satcore.logs._own_log import refuse_own_log
from satcore.logs._targets import Target, at_rows, refuse_own_select, resolve
from satcore.logs._values import Values, require_values, values_by_row, values_for

if TYPE_CHECKING:
    from pandas import DataFrame

Method: TypeAlias = Literal["ipw", "snipw", "dm", "dr"]

_FEW_ROWS = 100
_LARGEST_WEIGHT = 1e50  # whose cube is still finite


@dataclass(frozen=True)
class Estimate:
    """A target policy's mean reward.

    Attributes:
        method: The estimator.
        value: The estimate.
        interval: Its confidence interval. "dm" uses the interval of "dr", widened to include the
            estimate. An end can be infinite if the rewards are amounts and the log has fewer than
            20 of them, or if the log has no reward at all.
        effective_size: The number of rows, logged under the target itself, that would be as
            informative as the weighted rows.
        warnings: The reasons why the estimate is rough. Each was also issued as a `LogWarning`.
        unit: The unit of the value and the interval: "reward", or "reward times value".
    """

    method: Method
    value: float
    interval: tuple[float, float]
    effective_size: float
    warnings: tuple[str, ...]
    unit: Unit = "reward"

    def to_frame(self) -> "DataFrame":
        """Give a pandas frame of one row, which `pandas.concat` can stack. Needs pandas."""
        return _notebook.frame(
            {
                "method": [self.method],
                "value": [self.value],
                "lower": [self.interval[0]],
                "upper": [self.interval[1]],
                "effective_size": [self.effective_size],
                "unit": [self.unit],
            }
        )


def estimate(
    log: Log[ArmT],
    target: Target[ArmT],
    method: Method = "snipw",
    *,
    values: Values[ArmT] = "auto",
    confidence: float = 0.95,
) -> Estimate:
    """Estimate the mean reward that a fixed policy would have had on the log's traffic.

    It refuses an estimate that is known to be biased. The interval allows for users who return, if
    the log tells them apart. Where rewards are amounts, such as revenue, it assumes a tail no
    heavier than a log-normal's with a sigma of 2. The estimates of "ipw" and "dr" are not clipped
    to the range of the rewards.

    It issues a `LogWarning` if the log is too thin for a narrow interval, which means one of these:

    - The effective sample size is below 100.
    - After weighting, fewer than 10 rows have a reward, or fewer than 10 have none. For amounts,
      the number is 20.
    - One row outweighs all the other amounts together.
    - The same users fill so many rows that one of the first two holds of the independent rows.

    Args:
        log: From `read`, with propensities.
        target: A mapping from arm to probability; a policy, as it stands; a mapping from segment
            to either; a contextual policy, for a log with its features; or an array with the
            target's probability of each row's arm. Where rows were restricted by eligibility or
            earlier slots, it must be the array; or see `Log.unrestricted`.
        method: "ipw" weighs each reward by the target's probability over the propensity, and
            "snipw" divides by the mean weight. "dm" averages the arms' mean rewards over the
            target's choices, and "dr" corrects such an average by its weighted errors. These two
            do not take an array. For a contextual policy, they use a cross-fitted model of the
            rewards instead of the arms' means.
        values: What a reward of 1 is worth for each arm that the target plays. The estimate is then
            of the reward times the value. "auto" takes the target's own, if it is a policy with
            `values`. None gives the reward itself.
        confidence: The confidence level of the interval.
    """
    check.one_of("method", method, get_args(Method))
    tail = (1 - check.confidence(confidence)) / 2
    require_log(log)
    refuse_experiments(target, "to judge a test, read its verdict")
    if log.propensities is None:
        raise ValueError("the log has no propensities: name their column in the propensity option")
    propensities, chosen = log.propensities, values_for(target, values)
    worths = None if chosen is None else values_by_row(log, chosen)
    own, least, most = scaled, low, high = _scale(log.rewards)
    if worths is not None:
        _, low, high = _scale(_possible_products(least, most, worths))
        scaled = (log.rewards * worths - low) / (high - low)
    models_rewards, judged = method in ("dm", "dr"), None
    if isinstance(target, ContextualPolicy):
        refuse_own_select(target, "the target")
        judged = judge(log, target, scaled if models_rewards else None)
        weights, table = judged.chances, None
    else:
        weights, table = resolve(log, target)
    weights /= propensities
    size, largest = effective_size(weights), float(weights.max())
    if not size:
        raise ValueError("the target would have played none of the log's rows")
    if largest > _LARGEST_WEIGHT:
        raise ValueError(f"a propensity of {propensities.min():g} is too small to divide by")

    doubts = doubt_categories(log, target._rule) if isinstance(target, ContextualPolicy) else []
    if chosen is not None:
        played = np.flatnonzero(np.bincount(log.arm_indices, weights)).tolist()
        require_values(chosen, "the target", (log.arms[place] for place in played))
    if judged is not None or table is not None:
        refuse_restricted(log, ", or give the target as an array of each row's probability")
    elif models_rewards:
        raise ValueError(
            f"{method!r} needs the target's probability of every arm, and an array has only that "
            "of the logged one: use 'snipw' or 'ipw'"
        )
    scratch = np.empty_like(weights)  # shared by the steps below, since fresh memory is slow
    misweighed = misweighed_share(log, weights, table, scratch)
    refuse_own_log(log, target)
    if size < _FEW_ROWS:
        doubts.append(f"the effective sample size is only {size:.3g}, of {len(log):,} rows")

    # A value multiplies its row's weight. The rewards stay as logged, so clicks are not amounts.
    stakes = weights if worths is None or not weights @ worths else weights * worths
    is_open = False  # whether the amounts are too few to say how large one more could be
    if has_amounts(own, least, most):
        amounts, few = summarise_amounts(stakes, log.rewards), FEW_AMOUNTS
        events = effective_size(stakes[own > 0]), effective_size(stakes[own < 1])
        doubts += _doubt_events(events, few) or _doubt_amounts(amounts)
        is_open = amounts.rows < FEW_AMOUNTS
        extremes = min(amounts.lowest, least), max(amounts.highest, most)
    else:
        events, few, extremes = _events(stakes, own, scratch), FEW_EVENTS, (least, most)
        doubts += _doubt_events(events, few)
    floor, ceiling, full = 0.0, 1.0, 1.0  # the scaled mean's range, and the worth of a reward of 1
    if worths is not None:
        extremes = _extreme_products(weights / largest, log.rewards, extremes, worths)
        in_play = worths[weights > 0]
        floor, ceiling = ((_possible_products(least, most, in_play) - low) / (high - low)).tolist()
        full = float(in_play.max())
    extra = _ExtraRow(largest, *((end - low) / (high - low) for end in extremes))

    if method == "ipw":
        fit = _ipw(weights, scaled, extra, scratch, low / (high - low), log.users)
    elif judged is not None and models_rewards:
        terms = judged.of_policy + weights * (scaled - judged.of_logged_arm)
        fit = _mean_of_terms(terms, extra, log.users)
    elif method == "snipw" or table is None:
        fit = _snipw(weights, scaled, extra, scratch, log.users)
    else:
        fit = _doubly_robust(log, table, weights, scaled, extra, scratch)
    repeats = fit.spread.repeats
    if repeats >= 1.1 and 1 <= min(size / _FEW_ROWS, min(events) / few) < repeats:
        doubts.append(
            f"the same users fill so many rows that {repeats:,.1f} rows count as one: if the "
            "log's column of users holds something else, set the user option"
        )
    size, events = size / repeats, (events[0] / repeats, events[1] / repeats)
    lower = allow_for_luck(bound(fit.value, fit.spread, fit.worst, tail), floor, events[0], few)
    upper = allow_for_luck(
        bound(fit.value, fit.spread, fit.best, 1 - tail), ceiling, events[1], few
    )
    value = fit.value
    if method == "dm" and judged is not None:
        value = float(judged.of_policy.mean())
    elif method == "dm" and table is not None:
        value = _direct(log, table, scaled)
    # Traffic that the weights miss may earn nothing, or twice as much as the rest.
    margin = misweighed * abs(fit.value + low / (high - low))
    ends = min(max(lower - margin, floor), value), value, max(min(upper + margin, ceiling), value)
    lower, value, upper = (low + (high - low) * each for each in ends)
    if is_open and low < 0:
        lower = -math.inf
    if not log.rewards.any():  # nothing says how large a reward is
        upper = math.inf
    elif is_open and high > 0:
        upper = max(upper, full) if least >= 0 and most <= 1 else math.inf
    for doubt in doubts:
        warnings.warn(doubt, LogWarning, stacklevel=2)
    return Estimate(method, value, (lower, upper), size, tuple(doubts), unit_of(chosen))


def _scale(rewards: Floats) -> tuple[Floats, float, float]:
    """The rewards in [0, 1], and what those ends stand for."""
    low, high = float(rewards.min()), float(rewards.max())
    if low == high:
        low, high = min(low, 0), max(high, 1)
    return (rewards if (low, high) == (0, 1) else (rewards - low) / (high - low)), low, high


def _possible_products(least: float, most: float, worths: Floats) -> Floats:
    """Give the lowest and the highest product of such a reward and one of those values.

    The products that the log has would not do, since a dear arm may have had no reward yet.
    """
    corners = np.outer([least, most], [worths.min(), worths.max()])
    return np.array([corners.min(), corners.max()])


def _extreme_products(
    shares: Floats, rewards: Floats, extremes: tuple[float, float], worths: Floats
) -> tuple[float, float]:
    """Give the two products with which a row of the largest weight moves the mean as far as any.

    `shares` are the weights over the largest, and `extremes` the lowest and the highest reward.
    """
    mean = float(np.average(rewards * worths, weights=shares))
    down, up = (shares * (end * worths - mean) for end in extremes)
    return mean + float(down.min()), mean + float(up.max())


class _ExtraRow(NamedTuple):
    """The row that each end of the interval adds to the log, with its rewards scaled."""

    weight: float
    worst: float  # its reward for the lower end...
    best: float  # ...and for the upper


class _Fit(NamedTuple):
    value: float
    spread: Spread
    worst: float  # how far one more row could move the value down...
    best: float  # ...and up


def _ipw(
    weights: Floats,
    rewards: Floats,
    extra: _ExtraRow,
    scratch: Floats,
    offset: float,
    users: UserIds,
) -> _Fit:
    """Unlike the others, it depends on where the rewards' zero lies."""
    terms, rows = np.add(rewards, offset, out=scratch), len(weights)
    terms *= weights
    value = float(terms.mean())
    terms -= value
    worst = min(0, extra.weight * (extra.worst + offset))
    best = max(0, extra.weight * (extra.best + offset))
    return _Fit(
        value - offset, Spread.of(terms, rows, users), (worst - value) / rows, (best - value) / rows
    )


def _snipw(
    weights: Floats, rewards: Floats, extra: _ExtraRow, scratch: Floats, users: UserIds
) -> _Fit:
    total = float(weights.sum())
    value, share = float(np.einsum("i,i", weights, rewards)) / total, extra.weight / total
    errors = np.subtract(rewards, value, out=scratch)
    errors *= weights
    worst, best = share * (extra.worst - value), share * (extra.best - value)
    return _Fit(value, Spread.of(errors, total, users), worst, best)


def _doubly_robust(
    log: Log[int | str],
    table: Floats,
    weights: Floats,
    rewards: Floats,
    extra: _ExtraRow,
    scratch: Floats,
) -> _Fit:
    """Fit the doubly robust estimate, with each arm's mean as its model."""
    means = _arm_means(log, rewards)
    terms = np.subtract(rewards, means[log.arm_indices], out=scratch)
    terms *= weights
    terms += (table @ means)[0 if log.segment_indices is None else log.segment_indices]
    return _mean_of_terms(terms, extra, log.users)


def _mean_of_terms(terms: Floats, extra: _ExtraRow, users: UserIds) -> _Fit:
    """Fit a mean of each row's prediction plus its weighted residual. It overwrites them."""
    value, share = float(terms.mean()), extra.weight / len(terms)
    terms -= value
    level = min(max(value, 0), 1)
    worst, best = share * (extra.worst - level), share * (extra.best - level)
    return _Fit(value, Spread.of(terms, len(terms), users), worst, best)


def _arm_means(log: Log[int | str], rewards: Floats) -> Floats:
    counts = np.bincount(log.arm_indices, minlength=len(log.arms))
    means: Floats = np.bincount(log.arm_indices, rewards, len(log.arms)) / counts.clip(min=1)
    return means


def _direct(log: Log[int | str], table: Floats, rewards: Floats) -> float:
    """Average each arm's mean in its segment, or its overall mean where the segment lacks it."""
    shown, means = rows_by_cell(log, log.segment_indices), _arm_means(log, rewards)
    traffic = table * shown.sum(axis=1, keepdims=True) / len(log)
    parts = at_rows(log, traffic / shown.clip(min=1))
    return float((traffic @ means).sum() + parts @ (rewards - means[log.arm_indices]))


def _events(weights: Floats, rewards: Floats, scratch: Floats) -> tuple[float, float]:
    """The effective numbers of rows with a reward of 1, and of 0, where there is no other."""
    gains = np.multiply(weights, rewards, out=scratch)
    above = effective_size(gains)
    return above, effective_size(np.subtract(weights, gains, out=gains))


def _doubt_events(events: tuple[float, float], few: int) -> list[str]:
    return [
        f"the weighted log has only about {count:.0f} rows {what}: too few to tell a rate"
        for count, what in zip(events, ("with a reward", "without the full reward"), strict=True)
        if count < few
    ]


def _doubt_amounts(amounts: Amounts) -> list[str]:
    if amounts.effective_rows < FEW_AMOUNTS:
        return [
            f"the weighted log has only about {amounts.effective_rows:.0f} rows whose reward "
            "differs from the usual one: too few to tell a mean"
        ]
    if amounts.largest_share > 0.5:
        return [
            "the weighted log has one row that outweighs all the other amounts together: check "
            "that row, or cap the rewards"
        ]
    return []
