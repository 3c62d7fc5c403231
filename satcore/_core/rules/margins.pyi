from typing import final

from satcore._core.selection.indexed import IndexedKernel

@final
class RiskSensitiveSatKernel(IndexedKernel):
    def __init__(self, threshold: float) -> None: ...

@final
class CandidateSatKernel(IndexedKernel):
    def __init__(self, threshold: float, scale: float) -> None: ...
