from typing import final

from satcore._core.selection.indexed import IndexedKernel

@final
class UncertainUCBKernel(IndexedKernel):
    def __init__(self, threshold: float, c1: float, c2: float, scale: float) -> None: ...
