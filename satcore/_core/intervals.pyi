import numpy as np
from numpy.typing import NDArray

def unit_intervals(tallies: NDArray[np.float64], surprise: float) -> NDArray[np.float64]: ...
def gaussian_intervals(
    tallies: NDArray[np.float64], surprise: float, scale: float
) -> NDArray[np.float64]: ...
