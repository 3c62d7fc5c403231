from collections.abc import Callable
from typing import final

from typing_extensions import disjoint_base

from satcore._core.selection.indexed import IndexedKernel

@disjoint_base
class GreedyKernel(IndexedKernel): ...

@final
class EpsilonGreedyKernel(GreedyKernel):
    def __init__(self, epsilon: float | None) -> None: ...

@disjoint_base
class SimpleSatKernel(GreedyKernel):
    def __init__(self, threshold: float) -> None: ...

@final
class PotentialSatKernel(SimpleSatKernel):
    def __init__(self, threshold: float, potential: str, temperature: float | None) -> None: ...

@final
class CallablePotentialKernel(SimpleSatKernel):
    def __init__(
        self, threshold: float, potential: Callable[[float], float], temperature: None
    ) -> None: ...
