from collections.abc import Callable
from typing import final

import numpy as np
from numpy.typing import NDArray

from satcore._core.serving.arms import ArmIndex
from satcore._core.serving.core import CatalogueCore
from satcore._core.serving.segment import Segment
from satcore._core.serving.stats import StoredStats

@final
class PlainCore(CatalogueCore[Segment]):
    def set_breaking(self, segment: Segment, ids: NDArray[np.uint32]) -> None: ...
    def update_segment(
        self,
        stats: StoredStats,
        arms: ArmIndex,
        now: float,
        longest: float,
        give_way: Callable[[], None],
    ) -> bool: ...
