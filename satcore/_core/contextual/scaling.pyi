import numpy as np
from numpy.typing import NDArray

def scaling_of(numbers: NDArray[np.float64]) -> tuple[float, float]: ...
