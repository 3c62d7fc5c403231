from typing import Self

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from satcore._core.workspace import Workspace

@disjoint_base
class CycleFinder(Workspace):
    def __new__(cls, nodes: int, arcs: int) -> Self: ...
    def best_cycle(
        self, sources: NDArray[np.int32], targets: NDArray[np.int32], weights: NDArray[np.float64]
    ) -> list[int]: ...
