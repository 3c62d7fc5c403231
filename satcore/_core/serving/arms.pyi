from typing import Any, Self, final

import numpy as np
from numpy.typing import NDArray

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
