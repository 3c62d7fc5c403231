from typing import final

from typing_extensions import disjoint_base

from satcore._core.kernel import Kernel

@disjoint_base
class ThompsonKernel(Kernel):
    def __init__(self, family: str, prior: tuple[float, float], scale: float) -> None: ...

@final
class SatThompsonKernel(ThompsonKernel):
    def __init__(
        self,
        threshold: float,
        family: str,
        patience: float,
        prior: tuple[float, float],
        scale: float,
    ) -> None: ...
