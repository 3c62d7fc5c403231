import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

@disjoint_base
class Run:
    @property
    def step(self) -> int: ...
    def outcome(self) -> tuple[NDArray[np.generic], ...]: ...
