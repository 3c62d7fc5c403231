from typing import Self

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from satcore._core.mdp.model import Model
from satcore._core.workspace import Workspace

@disjoint_base
class Planner(Workspace):
    def __new__(cls, states: int) -> Self: ...
    def solution(
        self, model: Model
    ) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.int64]]: ...
    def best_actions(self, model: Model) -> NDArray[np.bool_]: ...
