from typing import final

from typing_extensions import disjoint_base

from satcore._core.kernel import Kernel

@disjoint_base
class BoundKernel(Kernel): ...

@final
class UCB1Kernel(BoundKernel):
    def __init__(self, confidence: str, scale: float) -> None: ...

@disjoint_base
class SatisficingBoundKernel(BoundKernel):
    def __init__(self, threshold: float, exploit: str, scale: float) -> None: ...

@final
class SatUCBPlusKernel(SatisficingBoundKernel): ...

@final
class SatUCBKernel(SatisficingBoundKernel): ...

@final
class UncertainUCBKernel(Kernel):
    def __init__(self, threshold: float, c1: float, c2: float, scale: float) -> None: ...
