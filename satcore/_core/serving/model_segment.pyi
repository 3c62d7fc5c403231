from typing import Self, final

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.context import Terms
from satcore._core.contextual.model import Model
from satcore._core.serving.arms import ArmIndex, ServedSegment

def prepare_for_requests(model: Model) -> Model: ...

@final
class ModelSegment(ServedSegment):
    def __new__(
        cls,
        key: int,
        model: Model,
        arms: ArmIndex,
        spec: object,
        terms: Terms,
        shares: tuple[float, float],
        closed: NDArray[np.float64],
        open_decisions: NDArray[np.float64],
    ) -> Self: ...
    @property
    def spec(self) -> object: ...
    @property
    def model(self) -> Model: ...
    @property
    def threshold(self) -> object: ...
