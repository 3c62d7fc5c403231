from typing import Self, final

import numpy as np
from numpy.typing import NDArray

from satcore._core.mdp.learner import LearnerKernel
from satcore._core.mdp.world import World
from satcore._core.stream import Stream
from satcore._core.workspace import Workspace

@final
class LearnerRun(Workspace):
    def __new__(
        cls,
        world: World,
        stream: Stream,
        kernel: LearnerKernel,
        *,
        checkpoints: NDArray[np.int64],
        horizon: int,
        window: int,
        threshold: float,
        optimal_gain: float,
        start: int,
    ) -> Self: ...
    @property
    def step(self) -> int: ...
    def outcome(self) -> tuple[NDArray[np.generic], ...]: ...
    def advance(self) -> None: ...
