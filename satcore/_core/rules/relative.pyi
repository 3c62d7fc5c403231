from typing import final

from satcore._core.rules.thompson import ThompsonKernel

@final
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
