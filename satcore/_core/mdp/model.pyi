from typing import Self

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from satcore._core.workspace import Workspace

@disjoint_base
class Model(Workspace):
    def __new__(cls, states: int, actions: int) -> Self: ...
    @property
    def states(self) -> int: ...
    @property
    def actions(self) -> int: ...
    def arrays(
        self,
    ) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64], NDArray[np.float64]]: ...

def checked_model(
    states: int,
    actions: int,
    offsets: NDArray[np.int64],
    successors: NDArray[np.int64],
    chances: NDArray[np.float64],
    rewards: NDArray[np.float64],
    normalise: bool = True,
) -> Model: ...
def likeliest_successors(
    offsets: NDArray[np.int64],
    successors: NDArray[np.int64],
    chances: NDArray[np.float64],
    rows: NDArray[np.int64],
) -> tuple[NDArray[np.int64], NDArray[np.float64]]: ...
def restored(
    states: int,
    actions: int,
    offsets: NDArray[np.int64],
    successors: NDArray[np.int64],
    chances: NDArray[np.float64],
    rewards: NDArray[np.float64],
) -> Model: ...
