from typing_extensions import disjoint_base

from satcore._core.rules.thompson import ThompsonKernel

@disjoint_base
class RelativeKernel(ThompsonKernel):
    def __init__(
        self,
        slack: float | None,
        margin: float | None,
        family: str,
        prior: tuple[float, float],
        scale: float,
        samples: bool = True,
    ) -> None: ...
