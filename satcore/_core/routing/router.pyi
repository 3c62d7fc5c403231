from typing import final

from satcore._core.models.metric_sums import MetricSums

@final
class Router:
    def __new__(cls, sums: MetricSums, slack: float, explore: float) -> Router: ...
    @property
    def sums(self) -> MetricSums: ...
