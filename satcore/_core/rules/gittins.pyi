from typing import final

from typing_extensions import disjoint_base

from satcore._core.rules.relative import RelativeKernel
from satcore._core.selection.indexed import IndexedKernel

@disjoint_base
class GittinsKernel(IndexedKernel):
    def __init__(self, threshold: float) -> None: ...

@final
class ServedGittinsKernel(GittinsKernel): ...

@final
class RelativeGittinsKernel(RelativeKernel): ...
