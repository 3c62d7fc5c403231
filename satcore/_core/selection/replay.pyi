from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from satcore._core.selection.policy import PolicyCore

_ArmT = TypeVar("_ArmT", bound=int | str)

def replay_rows(
    policy: PolicyCore[_ArmT],
    arms: NDArray[np.int32],
    rewards: NDArray[np.float64],
    matched: NDArray[np.uint8],
    inputs: NDArray[np.float64] | None = ...,
) -> None: ...
