from typing_extensions import disjoint_base

from satcore._core.kernel import Kernel

@disjoint_base
class ScreeningKernel(Kernel): ...
