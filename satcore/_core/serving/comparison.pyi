import numpy as np
from numpy.typing import NDArray

COMPARISON_FIGURES: tuple[str, ...]
LATER_VISITS: tuple[str, int]

def compare(
    known: NDArray[np.float64],
    ids: NDArray[np.uint32],
    rewards: NDArray[np.float64],
    weights: NDArray[np.float64],
    corrections: NDArray[np.uint8],
    visits: NDArray[np.uint16],
    shares: dict[int, bytes],
    revenue: bool,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
