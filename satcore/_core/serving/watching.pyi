import numpy as np
from numpy.typing import NDArray

from satcore._core.statistics import LastChange

def watch_arms(
    known: NDArray[np.float64],
    watched: NDArray[np.float64],
    ids: NDArray[np.uint32],
    places: NDArray[np.intp],
    added: NDArray[np.float64],
    threshold: object,
    family: str,
    scale: float,
    last_change: LastChange,
    now: float,
    lower_is_better: bool = False,
) -> tuple[LastChange, bool]: ...
def keep_recent(watched: NDArray[np.float64], added: NDArray[np.float64]) -> None: ...
