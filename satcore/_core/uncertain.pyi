from typing import final

from satcore._core.kernel import Kernel

@final
class UncertainUCBKernel(Kernel):
    def __init__(self, threshold: float, c1: float, c2: float, scale: float) -> None: ...
