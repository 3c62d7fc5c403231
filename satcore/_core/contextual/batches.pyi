from typing import Self, TypeVar, final

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.context import Terms
from satcore._core.contextual.encoding import Encoder
from satcore._core.contextual.model import Model

_ArmT = TypeVar("_ArmT")

@final
class Batch:
    def __new__(
        cls,
        model: Model,
        terms: Terms,
        explore: float,
        trial: float,
        lucks: NDArray[np.float64],
    ) -> Self: ...
    def labels(self, arms: tuple[_ArmT, ...]) -> list[_ArmT]: ...
    @property
    def rows_at_once(self) -> int: ...
    def choose(self, first: int, rows: NDArray[np.float64], encoder: Encoder | None) -> bool: ...
