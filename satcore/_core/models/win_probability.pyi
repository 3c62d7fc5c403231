from typing import Self, final

import numpy as np
from numpy.typing import NDArray

from satcore._core.models.family import Family

@final
class WinProbability:
    def __new__(cls, family: Family, tolerance: float) -> Self: ...
    def of_arms(
        self, beliefs: NDArray[np.float64], copies: NDArray[np.float64]
    ) -> NDArray[np.float64]: ...
