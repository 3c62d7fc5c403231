from typing import final

from satcore._core.models.family import Family
from satcore._core.rules.screening import ScreeningKernel

def family_of(name: str, prior: tuple[float, float], scale: float, precise: bool) -> Family: ...

class ThompsonKernel(ScreeningKernel):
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
        tries_untried: bool = True,
    ) -> None: ...
