from collections.abc import Callable
from typing import Any, Self, final

import numpy as np
from numpy.typing import NDArray

from satcore._core.rewards import Rewards
from satcore._core.serving.core import CatalogueCore
from satcore._core.simulation.run import Run
from satcore._core.stream import Stream

@final
class VirtualClock:
    def read(self) -> float: ...

@final
class RehearsalRun(Run):
    def __new__(
        cls,
        rewards: Rewards,
        stream: Stream,
        gaps: NDArray[np.float64],
        checkpoints: NDArray[np.int64],
        horizon: int,
        delay: int,
        starts: NDArray[np.int64],
        cores: tuple[CatalogueCore[Any], ...],
        syncs: tuple[Callable[[], object], ...],
        places: NDArray[np.intp],
        clock: VirtualClock,
        per_second: float,
        click_delays: NDArray[np.float64],
        is_mean: bool,
        sync_every: float,
    ) -> Self: ...
    def advance(self) -> None: ...
