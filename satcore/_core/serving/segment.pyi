from typing import Self, final

from satcore._core.serving.arms import ArmIndex, ServedSegment
from satcore._core.serving.live_rule import LiveRule
from satcore._core.serving.stats import StoredStats

@final
class Segment(ServedSegment):
    def __new__(
        cls,
        key: int,
        rule: LiveRule,
        arms: ArmIndex,
        stats: StoredStats | None,
        now: float,
        previous: Segment | None,
    ) -> Self: ...
