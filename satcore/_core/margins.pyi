from typing import final

from satcore._core.kernel import Kernel

@final
class RiskSensitiveSatKernel(Kernel):
    def __init__(self, threshold: float) -> None: ...

@final
class CandidateSatKernel(Kernel):
    def __init__(self, threshold: float, scale: float) -> None: ...
