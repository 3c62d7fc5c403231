import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.model import Model

def new_model(model: Model, items: NDArray[np.float64]) -> Model: ...
def learn_rows(
    model: Model,
    arms: NDArray[np.int32],
    inputs: NDArray[np.float64],
    rewards: NDArray[np.float64],
    exposures: NDArray[np.float64],
    is_new: NDArray[np.uint8] | None = None,
) -> NDArray[np.float64]: ...
def add_sites(
    model: Model, arms: NDArray[np.int32], inputs: NDArray[np.float64], sites: NDArray[np.float64]
) -> None: ...
