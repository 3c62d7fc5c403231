from typing import Self, final

from satcore._core.rules.screening import ScreeningKernel

@final
class Thinning:
    def __new__(cls, kernel: ScreeningKernel) -> Self: ...
