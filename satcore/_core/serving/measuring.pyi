import numpy as np
from numpy.typing import NDArray

from satcore._core.models.metric_sums import MetricSums
from satcore._core.routing.router import Router

def add_decisions(
    sums: MetricSums,
    router: Router | None,
    arms: NDArray[np.int32],
    values: NDArray[np.float64],
    inputs: NDArray[np.float64],
    repriced: NDArray[np.uint8],
    now: float,
) -> None: ...
def add_late_values(
    sums: MetricSums,
    metric: int,
    arms: NDArray[np.int32],
    values: NDArray[np.float64],
    displaced: NDArray[np.float64],
) -> None: ...
