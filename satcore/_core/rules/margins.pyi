from typing import final

from typing_extensions import disjoint_base

from satcore._core.selection.indexed import IndexedKernel

@final
class RiskSensitiveSatKernel(IndexedKernel):
    def __init__(self, threshold: float) -> None: ...

@disjoint_base
class CandidateSatKernel(IndexedKernel):
    def __init__(self, threshold: float, scale: float) -> None: ...

@final
class ServedCandidateSatKernel(CandidateSatKernel): ...
