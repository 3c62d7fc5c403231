from typing_extensions import disjoint_base

from satcore._core.rules.screening import ScreeningKernel

@disjoint_base
class RelativeKernel(ScreeningKernel):
    def __init__(self, threshold: object, samples: bool = True) -> None: ...
