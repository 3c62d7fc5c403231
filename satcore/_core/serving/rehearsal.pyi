from collections.abc import Callable
from typing import Any, Self, final

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.simulation import RowRun, _Table
from satcore._core.rewards import Rewards
from satcore._core.serving.core import CatalogueCore
from satcore._core.simulation.run import Run
from satcore._core.stream import Stream

@final
class VirtualClock:
    def read(self) -> float: ...

@final
class Fleet:
    def __new__(
        cls,
        cores: tuple[CatalogueCore[Any], ...],
        syncs: tuple[Callable[[], object], ...],
        places: NDArray[np.intp],
        clock: VirtualClock,
        per_second: float,
        click_delays: NDArray[np.float64],
        is_mean: bool,
        sync_every: float,
        cost_event: int,
    ) -> Self: ...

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
        fleet: Fleet,
    ) -> Self: ...
    def advance(self) -> None: ...

@final
class RowRehearsalRun(RowRun):
    def __new__(
        cls,
        table: _Table,
        levels: NDArray[np.float64],
        checkpoints: NDArray[np.int64],
        horizon: int,
        delay: int,
        stream: Stream,
        fleet: Fleet,
        context_of: Callable[[int], object] | None,
    ) -> Self: ...
    def advance(self) -> None: ...
