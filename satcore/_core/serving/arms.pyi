from typing import Any, Self, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

@final
class ArmIndex:
    def __new__(
        cls,
        labels: list[int | str],
        keys: NDArray[np.uint64],
        ids: NDArray[np.uint32],
        revision: int,
    ) -> Self: ...
    def labels(self) -> list[Any]: ...

@disjoint_base
class ServedSegment:
    @property
    def arms(self) -> ArmIndex: ...
