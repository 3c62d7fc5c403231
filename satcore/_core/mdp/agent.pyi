from typing import SupportsFloat, SupportsIndex

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from satcore._core.mdp.learner import LearnerKernel

@disjoint_base
class LearnerCore:
    def select(self, state: SupportsIndex) -> int: ...
    def update(
        self,
        state: SupportsIndex,
        action: SupportsIndex,
        reward: SupportsFloat,
        next_state: SupportsIndex,
    ) -> None: ...
    def _start(self, kernel: LearnerKernel) -> None: ...
    def _saved(self) -> tuple[dict[str, object], dict[str, object]]: ...
    def _tallies(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
    def _followed_policy(self) -> NDArray[np.int64] | None: ...
