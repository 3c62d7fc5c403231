import numpy as np
from numpy.typing import NDArray

def unit_intervals(
    tallies: NDArray[np.float64], log_inverse_delta: float
) -> NDArray[np.float64]: ...
def gaussian_intervals(
    tallies: NDArray[np.float64], log_inverse_delta: float, scale: float
) -> NDArray[np.float64]: ...
