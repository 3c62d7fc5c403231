from typing_extensions import disjoint_base

from satcore._core.selection.kernel import Kernel

@disjoint_base
class IndexedKernel(Kernel): ...
