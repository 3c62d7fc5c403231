import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.model import Model

def read_blocks(
    model: Model, arms: NDArray[np.int32], places: NDArray[np.intp]
) -> NDArray[np.float64]: ...
def put_blocks(
    model: Model, arms: NDArray[np.int32], places: NDArray[np.intp], rows: NDArray[np.float64]
) -> None: ...
