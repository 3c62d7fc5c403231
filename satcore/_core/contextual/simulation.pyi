from collections.abc import Callable
from typing import Self, TypeAlias, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from satcore._core.contextual.context import Terms
from satcore._core.contextual.model import Model
from satcore._core.rewards import Rewards
from satcore._core.selection.kernel import Kernel
from satcore._core.simulation.run import Run
from satcore._core.statistics import Statistics
from satcore._core.stream import Stream

_Table: TypeAlias = tuple[
    NDArray[np.float64], NDArray[np.float64] | None, float | None, NDArray[np.float64]
]

@disjoint_base
class RowRun:
    @property
    def step(self) -> int: ...
    def outcome(self) -> tuple[NDArray[np.generic], ...]: ...

@final
class ModelRun(RowRun):
    def __new__(
        cls,
        table: _Table,
        levels: NDArray[np.float64],
        checkpoints: NDArray[np.int64],
        horizon: int,
        delay: int,
        stream: Stream,
        model: Model,
        terms: Terms,
        inputs: NDArray[np.float64],
        own_stream: Stream,
    ) -> Self: ...
    def advance(self) -> None: ...

@final
class ItemRun(Run):
    def __new__(
        cls,
        rewards: Rewards,
        stream: Stream,
        gaps: NDArray[np.float64],
        checkpoints: NDArray[np.int64],
        horizon: int,
        delay: int,
        starts: NDArray[np.int64],
        model: Model,
        terms: Terms,
        own_stream: Stream,
    ) -> Self: ...
    def advance(self) -> None: ...

@final
class PlainRun(RowRun):
    def __new__(
        cls,
        table: _Table,
        levels: NDArray[np.float64],
        checkpoints: NDArray[np.int64],
        horizon: int,
        delay: int,
        stream: Stream,
        kernel: Kernel,
        statistics: Statistics,
        own_stream: Stream,
        inputs: NDArray[np.float64] | None,
    ) -> Self: ...
    def advance(self) -> None: ...

@final
class CallingRun(RowRun):
    def __new__(
        cls,
        table: _Table,
        levels: NDArray[np.float64],
        checkpoints: NDArray[np.int64],
        horizon: int,
        delay: int,
        stream: Stream,
        select: Callable[[int], int],
        update: Callable[[int, int, float], None],
    ) -> Self: ...
    def advance(self) -> None: ...
