"""What a fixed policy would have earned, from a log of another."""

import math
import warnings
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore.bandits._policy import ArmT
from satcore.contextual._logged import doubt_categories
from satcore.contextual._policy import ContextualPolicy
from satcore.logs._amounts import FEW_AMOUNTS, Amounts, has_amounts, summarise_amounts
from satcore.logs._contextual import judge
from satcore.logs._interval import FEW_EVENTS, Spread, allow_for_luck, bound, effective_size
from satcore.logs._log import Log, LogWarning, require_log
from satcore.logs._targets import Target, at_rows, resolve

Method: TypeAlias = Literal["ipw", "snipw", "dm", "dr"]
Floats: TypeAlias = NDArray[np.float64]

_FEW_ROWS = 100
_MOST_UNCOVERED = 0.01  # of the target's traffic, on arms that their segment never shows
_LARGEST_WEIGHT = 1e50  # whose cube is still finite


@dataclass(frozen=True)
class Estimate:
    """A target policy's mean reward.

    Attributes:
        method: The estimator.
        value: The estimate.
        interval: Its confidence interval. That of "dm" leaves out the error of its model.
        effective_size: How many rows of the target's own the weighted rows are worth.
        warnings: Why the log may not support it. Each was also issued as a `LogWarning`.
    """

    method: Method
    value: float
    interval: tuple[float, float]
    effective_size: float
    warnings: tuple[str, ...]


def estimate(
    log: Log[ArmT], target: Target[ArmT], method: Method = "snipw", *, confidence: float = 0.95
) -> Estimate:
    """Estimate the mean reward that a fixed policy would have had on the log's traffic.

    It issues a `LogWarning` if the log cannot support the answer, and refuses a target that plays
    an arm which the log never shows. Where rewards are amounts, such as revenue, the interval
    assumes a tail no heavier than a log-normal's with a sigma of 2.

    Args:
        log: From `read`, with propensities.
        target: A mapping from arm to probability; a policy, as it stands; a mapping from segment
            to either; a contextual policy, for a log with its features; or an array with the
            target's probability of each row's arm. Where rows were restricted by eligibility or
            earlier slots, only the array is unbiased.
        method: "ipw" weighs each reward by the target's probability over the propensity, and
            "snipw" divides by the mean weight. "dm" averages the arms' mean rewards, and "dr"
            corrects that by the weighted residuals. These two do not take an array. For a
            contextual policy, they use a cross-fitted model of the rewards instead of arms' means.
        confidence: The interval's.
    """
    check.one_of("method", method, get_args(Method))
    tail = (1 - check.confidence(confidence)) / 2
    require_log(log)
    if log.propensities is None:
        raise ValueError("the log has no propensities: name their column in the propensity option")
    scaled, low, high = _scale(log.rewards)
    models_rewards, judged = method in ("dm", "dr"), None
    if isinstance(target, ContextualPolicy):
        judged = judge(log, target, scaled if models_rewards else None)
        weights, table = judged.chances, None
    else:
        weights, table = resolve(log, target)
    weights /= log.propensities
    size, largest = effective_size(weights), float(weights.max())
    if not size:
        raise ValueError("the target would have played none of the log's rows")
    if largest > _LARGEST_WEIGHT:
        raise ValueError(f"a propensity of {log.propensities.min():g} is too small to divide by")

    doubts = _doubt_weights(weights, size, largest)
    if isinstance(target, ContextualPolicy):
        doubts += _doubt_restrictions(log) + doubt_categories(log, target._rule)
    elif table is None and models_rewards:
        raise ValueError(
            f"{method!r} needs the target's probability of every arm, and an array has only that "
            "of the logged one: use 'snipw' or 'ipw'"
        )
    if table is not None:
        doubts += _doubt_restrictions(log) + _doubt_segments(log, table)
    if method == "dm" and table is not None:
        weights = _model_weights(log, table)
        largest = float(weights.max())

    which = "as 'dm' weighs it, the" if method == "dm" else "the weighted"
    scratch = np.empty_like(weights)  # shared by the steps below, since fresh memory is slow
    if has_amounts(scaled):
        amounts, few = summarise_amounts(weights, log.rewards), FEW_AMOUNTS
        events = effective_size(weights[scaled > 0]), effective_size(weights[scaled < 1])
        doubts += _doubt_events(events, few, which) or _doubt_amounts(amounts, which)
        worst, best = ((end - low) / (high - low) for end in (amounts.lowest, amounts.highest))
        extra = _ExtraRow(largest, min(worst, 0), max(best, 1))
    else:
        events, few = _events(weights, scaled, scratch), FEW_EVENTS
        doubts += _doubt_events(events, few, which)
        extra = _ExtraRow(largest, 0, 1)

    if method == "ipw":
        fit = _ipw(weights, scaled, extra, scratch, low / (high - low))
    elif judged is not None and models_rewards:
        terms = judged.of_policy + weights * (scaled - judged.of_logged_arm)
        fit = _mean_of_terms(terms, extra)
        if method == "dm":
            fit = fit._replace(value=float(judged.of_policy.mean()))
    elif method == "snipw" or table is None:
        fit = _snipw(weights, scaled, extra, scratch)
    else:
        fit = _doubly_robust(log, table, weights, scaled, extra, scratch)
    lower = allow_for_luck(bound(fit.value, fit.spread, fit.worst, tail), 0, events[0], few)
    upper = allow_for_luck(bound(fit.value, fit.spread, fit.best, 1 - tail), 1, events[1], few)
    ends = min(max(lower, 0), fit.value), fit.value, max(min(upper, 1), fit.value)
    lower, value, upper = (low + (high - low) * each for each in ends)
    for doubt in doubts:
        warnings.warn(doubt, LogWarning, stacklevel=2)
    return Estimate(method, value, (lower, upper), size, tuple(doubts))


def _scale(rewards: Floats) -> tuple[Floats, float, float]:
    """The rewards in [0, 1], and what those ends stand for."""
    low, high = float(rewards.min()), float(rewards.max())
    if low == high:
        low, high = min(low, 0), max(high, 1)
    return (rewards if (low, high) == (0, 1) else (rewards - low) / (high - low)), low, high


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
    weights: Floats, rewards: Floats, extra: _ExtraRow, scratch: Floats, offset: float
) -> _Fit:
    """Unlike the others, it depends on where the rewards' zero lies."""
    terms, rows = np.add(rewards, offset, out=scratch), len(weights)
    terms *= weights
    value = float(terms.mean())
    terms -= value
    worst = min(0, extra.weight * (extra.worst + offset))
    best = max(0, extra.weight * (extra.best + offset))
    return _Fit(
        value - offset, Spread.of(terms, rows), (worst - value) / rows, (best - value) / rows
    )


def _snipw(weights: Floats, rewards: Floats, extra: _ExtraRow, scratch: Floats) -> _Fit:
    total = float(weights.sum())
    value, share = float(np.einsum("i,i", weights, rewards)) / total, extra.weight / total
    errors = np.subtract(rewards, value, out=scratch)
    errors *= weights
    worst, best = share * (extra.worst - value), share * (extra.best - value)
    return _Fit(value, Spread.of(errors, total), worst, best)


def _doubly_robust(
    log: Log[int | str],
    table: Floats,
    weights: Floats,
    rewards: Floats,
    extra: _ExtraRow,
    scratch: Floats,
) -> _Fit:
    """The model is each arm's mean. Given `_model_weights`, this is the direct method."""
    counts = np.bincount(log.arm_indices, minlength=len(log.arms))
    means = np.bincount(log.arm_indices, rewards, len(log.arms)) / counts.clip(min=1)
    terms = np.subtract(rewards, means[log.arm_indices], out=scratch)
    terms *= weights
    terms += (table @ means)[0 if log.segment_indices is None else log.segment_indices]
    return _mean_of_terms(terms, extra)


def _mean_of_terms(terms: Floats, extra: _ExtraRow) -> _Fit:
    """Fit a mean of each row's prediction plus its weighted residual. It overwrites them."""
    value, share = float(terms.mean()), extra.weight / len(terms)
    terms -= value
    level = min(max(value, 0), 1)
    worst, best = share * (extra.worst - level), share * (extra.best - level)
    return _Fit(value, Spread.of(terms, len(terms)), worst, best)


def _shown(log: Log[int | str]) -> NDArray[np.intp]:
    """The rows of each segment and arm."""
    cells: NDArray[np.integer] = log.arm_indices
    if log.segment_indices is not None:
        cells = log.segment_indices.astype(np.intp) * len(log.arms) + cells
    return np.bincount(cells, minlength=len(log.segments) * len(log.arms)).reshape(
        -1, len(log.arms)
    )


def _model_weights(log: Log[int | str], table: Floats) -> Floats:
    """Each row's part in the mean of its arm and segment: observed shares replace propensities."""
    shown = _shown(log)
    by_cell: Floats = table * shown.sum(axis=1, keepdims=True) / shown.clip(min=1)
    return at_rows(log, by_cell)


def _events(weights: Floats, rewards: Floats, scratch: Floats) -> tuple[float, float]:
    """The effective numbers of rows with a reward of 1, and of 0, where there is no other."""
    gains = np.multiply(weights, rewards, out=scratch)
    above = effective_size(gains)
    return above, effective_size(np.subtract(weights, gains, out=gains))


def _doubt_events(events: tuple[float, float], few: int, which: str) -> list[str]:
    return [
        f"{which} log has only about {count:.0f} rows {what}: too few to tell a rate"
        for count, what in zip(events, ("with a reward", "without the full reward"), strict=True)
        if count < few
    ]


def _doubt_amounts(amounts: Amounts, which: str) -> list[str]:
    if amounts.effective_rows < FEW_AMOUNTS:
        return [
            f"{which} log has only about {amounts.effective_rows:.0f} rows whose reward "
            "differs from the usual one: too few to tell a mean"
        ]
    if amounts.largest_share > 0.5:
        return [
            f"{which} log has one row that outweighs all the other amounts together: check that "
            "row, or cap the rewards"
        ]
    return []


def _doubt_weights(weights: Floats, size: float, largest: float) -> list[str]:
    doubts = []
    rows, mean = len(weights), float(weights.mean())
    if size < _FEW_ROWS:
        doubts.append(f"the effective sample size is only {size:.3g}, of {rows:,} rows")
    error = math.hypot(mean * math.sqrt(max(1 / size - 1 / rows, 0)), largest / rows)
    if abs(mean - 1) > max(3.5 * error, 0.01):
        doubts.append(
            f"the weights average {mean:.3g} instead of 1: the target plays where the log hardly "
            "could, or the propensities are wrong"
        )
    return doubts


def _doubt_restrictions(log: Log[int | str]) -> list[str]:
    if log.restricted is not None:
        rows = int(log.restricted.sum())
    else:
        rows = 0 if log.positions is None else int((log.positions > log.positions.min()).sum())
    if not rows:
        return []
    return [
        f"{rows:,} of {len(log):,} rows were restricted by eligibility or earlier slots: only an "
        "array of each row's target probability is unbiased there"
    ]


def _doubt_segments(log: Log[int | str], table: Floats) -> list[str]:
    if log.segment_indices is None:
        return []
    shown = _shown(log)
    uncovered = table * (shown == 0) * shown.sum(axis=1, keepdims=True) / len(log)
    if not uncovered.any():
        return []
    segment, arm = np.unravel_index(uncovered.argmax(), uncovered.shape)
    message = (
        f"{100 * uncovered.sum():.2g}% of the target's traffic goes to arms that the log never "
        f"shows in that segment, such as {log.arms[arm]!r} in {log.segments[segment]!r}"
    )
    if uncovered.sum() > _MOST_UNCOVERED:
        raise ValueError(message)
    return [message]
