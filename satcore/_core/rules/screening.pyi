from typing_extensions import disjoint_base

from satcore._core.selection.indexed import IndexedKernel

@disjoint_base
class ScreeningKernel(IndexedKernel): ...
