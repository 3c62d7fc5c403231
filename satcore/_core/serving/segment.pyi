from typing import Self, final

import numpy as np
from numpy.typing import NDArray

from satcore._core.selection.catalogue import Catalogue
from satcore._core.selection.kernel import Kernel
from satcore._core.statistics import Statistics
from satcore._core.stream import Stream
from satcore._core.workspace import Workspace

@final
class Segment(Workspace):
    def __new__(
        cls,
        key: int,
        revision: int,
        basis: object,
        catalogue: Catalogue,
        arm_keys: NDArray[np.uint64],
        kernel: Kernel,
        statistics: Statistics,
        room: NDArray[np.float64],
        explore: float,
        trial: float,
        stream: Stream,
    ) -> Self: ...
    @property
    def basis(self) -> object: ...
