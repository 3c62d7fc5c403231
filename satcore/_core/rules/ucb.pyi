from typing import final

from typing_extensions import disjoint_base

from satcore._core.selection.indexed import IndexedKernel

@disjoint_base
class BoundKernel(IndexedKernel): ...

@final
class UCB1Kernel(BoundKernel):
    def __init__(self, confidence: str, scale: float) -> None: ...

@disjoint_base
class ThresholdKernel(BoundKernel): ...

@disjoint_base
class SatisficingBoundKernel(ThresholdKernel):
    def __init__(self, threshold: float, exploit: str, scale: float) -> None: ...

@final
class SatUCBPlusKernel(SatisficingBoundKernel): ...

@final
class SatUCBKernel(SatisficingBoundKernel): ...

@final
class SatUCLKernel(ThresholdKernel):
    def __init__(self, threshold: float, scale: float) -> None: ...
