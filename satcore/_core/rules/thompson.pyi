from typing import final

from satcore._core.rules.screening import ScreeningKernel

class ThompsonKernel(ScreeningKernel): ...

@final
class SatThompsonKernel(ThompsonKernel):
    def __init__(self, threshold: float, patience: float, tries_untried: bool = True) -> None: ...
