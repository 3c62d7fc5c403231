from typing import Self, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from satcore._core.mdp.world import World
from satcore._core.stream import Stream
from satcore._core.workspace import Workspace

@disjoint_base
class MDPRun(Workspace):
    def __new__(
        cls,
        world: World,
        stream: Stream,
        learner: object,
        *,
        checkpoints: NDArray[np.int64],
        horizon: int,
        window: int,
        threshold: float,
        optimal_gain: float,
        start: int,
        endings: NDArray[np.float64] | None = None,
    ) -> Self: ...
    @property
    def step(self) -> int: ...
    def outcome(self) -> tuple[NDArray[np.generic], ...]: ...

@final
class LearnerRun(MDPRun):
    def advance(self) -> None: ...

@final
class PythonLearnerRun(MDPRun):
    def advance(self) -> None: ...
