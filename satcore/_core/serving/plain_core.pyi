from collections.abc import Callable
from typing import final

from satcore._core.serving.arms import ArmIndex
from satcore._core.serving.core import CatalogueCore
from satcore._core.serving.segment import Segment
from satcore._core.serving.stats import StoredStats

@final
class PlainCore(CatalogueCore[Segment]):
    def update_segment(
        self,
        stats: StoredStats,
        arms: ArmIndex,
        now: float,
        longest: float,
        give_way: Callable[[], None],
    ) -> bool: ...
