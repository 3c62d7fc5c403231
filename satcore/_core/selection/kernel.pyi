import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import disjoint_base

from satcore._core.models.contest import Contest

@disjoint_base
class Kernel:
    @property
    def bernoulli(self) -> bool: ...
    def extras(self) -> dict[str, float]: ...
    def restore_extras(self, extras: dict[str, float]) -> None: ...
    def contest(
        self, tallies: NDArray[np.float64], copies: ArrayLike, quick: bool
    ) -> Contest | None: ...
