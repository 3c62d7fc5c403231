from typing import final

from satcore._core.models.metric_sums import MetricSums
from satcore._core.selection.kernel import Kernel

@final
class CheapestKernel(Kernel):
    def __new__(cls, planned: MetricSums, slack: float) -> CheapestKernel: ...
