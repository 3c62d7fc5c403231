from typing import Self, final

from satcore._core.rules.screening import ScreeningKernel
from satcore._core.selection.kernel import Kernel

class ThompsonKernel(ScreeningKernel): ...

@final
class SatThompsonKernel(ScreeningKernel):
    def __init__(self, threshold: float, patience: float, tries_untried: bool = True) -> None: ...

@final
class ServedThompsonKernel(Kernel): ...

@final
class ServedSatThompsonKernel(Kernel):
    def __new__(cls, threshold: float) -> Self: ...
