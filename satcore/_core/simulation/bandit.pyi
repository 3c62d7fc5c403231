from collections.abc import Callable
from typing import Any, Self, final

import numpy as np
from numpy.typing import NDArray

from satcore._core.rewards import Rewards
from satcore._core.selection.kernel import Kernel
from satcore._core.simulation.run import Run
from satcore._core.statistics import Statistics
from satcore._core.stream import Stream

@final
class KernelRun(Run):
    stretch: float
    @property
    def leapt(self) -> int: ...
    def __new__(
        cls,
        rewards: Rewards,
        stream: Stream,
        gaps: NDArray[np.float64],
        checkpoints: NDArray[np.int64],
        horizon: int,
        delay: int,
        starts: NDArray[np.int64],
        kernel: Kernel,
        statistics: Statistics,
        kernel_stream: Stream,
    ) -> Self: ...
    def advance(self) -> None: ...

@final
class PythonRun(Run):
    def __new__(
        cls,
        rewards: Rewards,
        stream: Stream,
        gaps: NDArray[np.float64],
        checkpoints: NDArray[np.int64],
        horizon: int,
        delay: int,
        starts: NDArray[np.int64],
        player: object,
        labels: tuple[object, ...],
        bill: Callable[[Any, float], None] | None,
    ) -> Self: ...
    def advance(self) -> None: ...
