from typing import Self, final

import numpy as np
from numpy.typing import NDArray

LONGEST_VECTOR: int

def numbers_of(vector: object, name: str) -> NDArray[np.float64]: ...
def product(left: NDArray[np.float64], right: NDArray[np.float64]) -> NDArray[np.float64]: ...

@final
class Projection:
    def __new__(
        cls, name: str, means: NDArray[np.float64], directions: NDArray[np.float64]
    ) -> Self: ...
    @property
    def name(self) -> str: ...
    @property
    def size(self) -> int: ...
    @property
    def width(self) -> int: ...
