from typing import Self, final

import numpy as np
from numpy.typing import NDArray

from satcore._core.routing.router import Router
from satcore._core.serving.arms import ArmIndex, ServedSegment
from satcore._core.serving.model_core import ModelCore

def planned(router: Router, open_decisions: NDArray[np.float64]) -> Router: ...
def mix_of(router: Router) -> list[float]: ...

@final
class RoutedSegment(ServedSegment):
    def __new__(cls, key: int, router: Router, arms: ArmIndex, trial: float) -> Self: ...

@final
class RoutingCore(ModelCore[RoutedSegment]): ...
