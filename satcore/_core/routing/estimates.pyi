from typing import final

from satcore._core.models.metric_sums import MetricSums

@final
class Estimates:
    def __new__(cls, sums: MetricSums, slack: float) -> Estimates: ...
