"""Which segments and tests need a person's attention, and why."""

from typing import Literal, TypeAlias

from satcore.bandits._status import ArmT_co, Promise
from satcore.bandits._verdict.record import Verdict
from satcore.serving._reports import SegmentStatus

Concern: TypeAlias = Literal[
    "below threshold", "above threshold", "unreachable", "at risk", "changed", "can stop"
]

# The most urgent first.
EXPLANATIONS: dict[Concern, str] = {
    "unreachable": "No arm can reach the threshold or a limit: ask for less, or add better arms.",
    "below threshold": "The mean served is clearly below the threshold.",
    "above threshold": "The mean harm served is clearly above the threshold.",
    "at risk": "The traffic's mean is not known to keep the threshold, a limit or the budget.",
    "changed": "The mean of an arm, or of all of them, has changed in the last day.",
    "can stop": "The test has found a good enough arm, and can be finished.",
}
_DAY = 86_400
_FEW_REQUESTS = 100  # that are too few to call a promise or a limit at risk


def misses_threshold(status: SegmentStatus[ArmT_co], lower_is_better: bool) -> bool:
    """Tell whether the recent mean, or without one the whole mean, is clearly not good enough.

    Only a fixed threshold counts, since one that moves falls with the arms. It is for the first
    slot, so less is asked of slots that are seen less. The cheapest traffic has a promise instead.
    """
    lower, upper = status.recent_interval if status.recent_count else status.served_interval
    if not isinstance(status.threshold_rule, float) or status.promise is not None:
        return False
    level = status.threshold_rule * status.served_weight
    return lower > level if lower_is_better else upper < level


def promises_of(status: SegmentStatus[ArmT_co]) -> set[Promise]:
    """Give the states of a segment's promise and limits, once it has had enough requests."""
    states = {status.promise, *(limit.state for limit in status.limits.values())}
    return {each for each in states if each is not None and status.requests >= _FEW_REQUESTS}


def concern_of(
    status: SegmentStatus[ArmT_co], verdict: Verdict[str] | None, now: float, lower_is_better: bool
) -> Concern | None:
    """Give the most urgent concern. A test that has ended has none."""
    if verdict is not None and verdict.shipped is not None:
        return None
    is_fixed, promises = isinstance(status.threshold_rule, float), promises_of(status)
    if (status.state == "unreachable" and is_fixed) or "unreachable" in promises:
        return "unreachable"
    if misses_threshold(status, lower_is_better):
        return "above threshold" if lower_is_better else "below threshold"
    if "at risk" in promises:
        return "at risk"
    if status.last_change is not None and now - status.last_change.at < _DAY:
        return "changed"
    return "can stop" if verdict is not None and verdict.done else None
