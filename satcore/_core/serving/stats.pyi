from typing import Self, final

import numpy as np
from numpy.typing import NDArray

from satcore.serving._ledger.journal import TestPlan

OPEN_COLUMN: int

@final
class Layout:
    def __new__(cls, figures: int, half_life: int | None) -> Self: ...
    @property
    def width(self) -> int: ...
    @property
    def figures(self) -> int: ...
    @property
    def shown(self) -> int: ...
    @property
    def recent(self) -> int: ...
    @property
    def time(self) -> int: ...
    @property
    def half_life(self) -> float: ...

@final
class StoredStats:
    name: str | None
    threshold: object
    test: TestPlan | None
    warm_starts: tuple[str, ...]
    unit_rewards: bool
    created_in: int
    since: int
    def __new__(cls, layout: Layout) -> Self: ...
    @property
    def layout(self) -> Layout: ...
    @property
    def size(self) -> int: ...
    def add(self, ids: NDArray[np.uint32], changes: NDArray[np.float64]) -> int: ...
    def rows(
        self, first: int = 0, end: int = ...
    ) -> tuple[NDArray[np.uint32], NDArray[np.float64]]: ...
    def keep_only(self, living: NDArray[np.uint32]) -> list[int]: ...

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
