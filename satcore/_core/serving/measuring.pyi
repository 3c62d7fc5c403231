import numpy as np
from numpy.typing import NDArray

from satcore._core.models.metric_sums import MetricSums
from satcore._core.routing.router import Router

def add_decisions(
    sums: MetricSums,
    router: Router | None,
    arms: NDArray[np.int32],
    inputs: NDArray[np.float64],
    old_costs: NDArray[np.float64],
    values: NDArray[np.float64],
    now: float,
) -> None: ...
def add_late_values(
    sums: MetricSums,
    router: Router | None,
    arms: NDArray[np.int32],
    inputs: NDArray[np.float64],
    old_costs: NDArray[np.float64],
    metric: int,
    values: NDArray[np.float64],
    displaced: NDArray[np.float64],
    now: float,
) -> None: ...
