from typing import final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

@disjoint_base
class Contest:
    def __init__(self, posteriors: NDArray[np.float64], tolerance: float) -> None: ...
    def chances(self) -> NDArray[np.float64]: ...

@final
class NormalContest(Contest): ...

class BetaContest(Contest): ...

@final
class QuickBetaContest(BetaContest): ...
