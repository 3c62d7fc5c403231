import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.model import Model

def credit_late(model: Model, arms: NDArray[np.int32], changes: NDArray[np.float64]) -> None: ...
