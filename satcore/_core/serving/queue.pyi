from typing import Self, final

import numpy as np
from numpy.typing import NDArray

DECISION_ID: np.dtype[np.void]
DECISION: np.dtype[np.void]
REWARD: np.dtype[np.void]
SHARES_IN_A_PAGE: int
NOT_DRAWN: int

@final
class WorkQueue:
    worker: int
    def __new__(cls, limit: int, guard: object) -> Self: ...
    @property
    def numbered(self) -> int: ...
    def shift_time(self, shift: int, window: int) -> None: ...
    def copy(
        self,
    ) -> tuple[NDArray[np.void], NDArray[np.void], dict[int, str], dict[int, bytes]]: ...
    def copy_inputs(self, decisions: int) -> NDArray[np.float64]: ...
    def remove(self, decisions: int, rewards: int) -> None: ...
    def sizes(self) -> tuple[int, int, int, int]: ...
