from typing import Self, final

import numpy as np
from numpy.typing import NDArray

from satcore._core.serving.plan import TestPlan
from satcore._core.statistics import LastChange

@final
class RowShape:
    def __new__(
        cls,
        width: int,
        figures: int,
        shown: int,
        recent: int,
        time: int,
        watch: int,
        half_life: float,
    ) -> Self: ...
    def decay_to(self, rows: NDArray[np.float64], now: NDArray[np.float64] | float) -> None: ...

@final
class StoredStats:
    name: str | None
    threshold: object
    test: TestPlan | None
    last_change: LastChange | None
    warm_starts: tuple[str, ...]
    unit_rewards: bool
    created_in: int
    since: int
    def __new__(cls, layout: RowShape) -> Self: ...
    @property
    def size(self) -> int: ...
    def add(self, ids: NDArray[np.uint32], changes: NDArray[np.float64]) -> int: ...
    def total(self, column: int) -> float: ...
    def rows(
        self, first: int = 0, end: int = ...
    ) -> tuple[NDArray[np.uint32], NDArray[np.float64]]: ...
    def rows_at(self, ids: NDArray[np.uint32], now: float) -> NDArray[np.float64]: ...
    def keep_only(self, living: NDArray[np.uint32]) -> list[int]: ...

def sum_runs(rows: NDArray[np.float64], starts: NDArray[np.intp]) -> NDArray[np.float64]: ...
def apply_changes(
    segments: dict[int, StoredStats],
    pages: NDArray[np.uint64],
    ids: NDArray[np.uint32],
    changes: NDArray[np.float64],
    entry: int,
    latest: float,
    saved_at: dict[tuple[int, int], int],
    unsaved: dict[tuple[int, int], int],
    touched: set[int],
) -> int: ...
