"""Which segments and tests need a person's attention, and why."""

from typing import Literal, TypeAlias

from satcore.bandits._status import ArmT_co
from satcore.bandits._verdict.record import Verdict
from satcore.serving._reports import SegmentStatus

Concern: TypeAlias = Literal["below threshold", "unreachable", "changed", "can stop"]

# The most urgent first.
EXPLANATIONS: dict[Concern, str] = {
    "unreachable": "No arm can reach the threshold: lower it, or add better arms.",
    "below threshold": "The mean reward served is clearly below the threshold.",
    "changed": "An arm's mean has changed in the last day.",
    "can stop": "The test has found a good enough arm, and can be finished.",
}
_DAY = 86_400


def is_below_threshold(status: SegmentStatus[ArmT_co]) -> bool:
    """Tell whether the recent mean, or without one the whole mean, is clearly too low.

    Only a fixed threshold counts, since one that moves falls with the arms. It is for the first
    slot, so less is asked of slots that are seen less.
    """
    upper = (status.recent_interval if status.recent_count else status.served_interval)[1]
    level = status.threshold_rule
    return isinstance(level, float) and upper < level * status.served_weight


def concern_of(
    status: SegmentStatus[ArmT_co], verdict: Verdict[str] | None, now: float
) -> Concern | None:
    """Give the most urgent concern. A test that has ended has none."""
    if verdict is not None and verdict.shipped is not None:
        return None
    if status.state == "unreachable" and isinstance(status.threshold_rule, float):
        return "unreachable"
    if is_below_threshold(status):
        return "below threshold"
    if status.last_change is not None and now - status.last_change.at < _DAY:
        return "changed"
    return "can stop" if verdict is not None and verdict.done else None
