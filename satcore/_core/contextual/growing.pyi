import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.model import Model

def regrown(
    model: Model,
    context_places: NDArray[np.intp],
    context: int,
    item_places: NDArray[np.intp],
    item: int,
    items: NDArray[np.float64] | None = None,
) -> Model: ...
