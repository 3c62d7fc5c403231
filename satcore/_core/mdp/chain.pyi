from typing import Self

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from satcore._core.mdp.model import Model
from satcore._core.workspace import Workspace

@disjoint_base
class Chain(Workspace):
    def __new__(cls, states: int) -> Self: ...
    def gain_of(self, model: Model, policy: NDArray[np.int32]) -> NDArray[np.float64]: ...
