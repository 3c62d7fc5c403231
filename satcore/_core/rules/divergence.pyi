from typing import final

from typing_extensions import disjoint_base

from satcore._core.selection.indexed import IndexedKernel

@disjoint_base
class DivergenceKernel(IndexedKernel): ...

@final
class KLUCBKernel(DivergenceKernel): ...

@disjoint_base
class SatisficingKernel(DivergenceKernel):
    def __init__(self, threshold: float) -> None: ...

@final
class BernoulliSatUCBKernel(SatisficingKernel): ...

@final
class BernoulliSatUCBPlusKernel(SatisficingKernel): ...
