import numpy as np
from numpy.typing import NDArray

COMPARISON_FIGURES: tuple[str, ...]

def compare(
    known: NDArray[np.float64],
    ids: NDArray[np.uint32],
    rewards: NDArray[np.float64],
    weights: NDArray[np.float64],
    corrections: NDArray[np.uint8],
    shares: dict[int, bytes],
    revenue: bool,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
