import numpy as np
from numpy.typing import NDArray

def sale_sizes(
    tallies: NDArray[np.float64], amounts: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64], float]: ...
