from typing_extensions import disjoint_base

from satcore._core.rules.thompson import ThompsonKernel

@disjoint_base
class RelativeKernel(ThompsonKernel):
    def __init__(self, threshold: object, samples: bool = True) -> None: ...
