from typing import Self, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from satcore._core.stream import Stream

@disjoint_base
class Rewards:
    def __new__(cls, table: NDArray[np.float64]) -> Self: ...
    def parameters(self) -> NDArray[np.float64]: ...
    def pull(self, arm: int, stream: Stream) -> float: ...

@final
class BernoulliRewards(Rewards): ...

@final
class GaussianRewards(Rewards): ...

@final
class CategoricalRewards(Rewards): ...

@final
class Steps:
    def __new__(cls, starts: NDArray[np.int64], step: int = 0) -> Self: ...
    def pull(self, rewards: Rewards, arm: int, stream: Stream) -> float: ...
