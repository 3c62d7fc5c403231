from collections.abc import Callable, Iterable
from types import GenericAlias
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import disjoint_base

from satcore._core.contextual.context import Context
from satcore._core.serving.arms import ServedSegment
from satcore._core.serving.decision import Decision
from satcore._core.serving.worker import Worker, WorkerCore

_ArmT = TypeVar("_ArmT", bound=int | str)
_SegmentT = TypeVar("_SegmentT", bound=ServedSegment)

@disjoint_base
class CatalogueCore(WorkerCore[_SegmentT]):
    @property
    def new_segment(self) -> Callable[[str], _SegmentT]: ...
    def slate(
        self,
        size: int,
        segment: str,
        among: object,
        exclude: object,
        user: object,
        context: object,
        pairs: object,
    ) -> list[Decision[Any]]: ...
    def start_segments(self, new_segment: Callable[[str], _SegmentT]) -> None: ...
    def count_open(self, segment: _SegmentT, arm_keys: NDArray[np.uint64]) -> None: ...

class Requests(Worker, Generic[_ArmT]):
    @classmethod
    def __class_getitem__(cls, item: object) -> GenericAlias: ...
    @property
    def _core(self) -> CatalogueCore[Any]: ...
    def decide(
        self,
        segment: str = "",
        *,
        among: Iterable[_ArmT] | None = None,
        exclude: Iterable[_ArmT] | None = None,
        user: str | int | None = None,
        context: Context | None = None,
        pairs: ArrayLike | None = None,
    ) -> Decision[_ArmT]: ...
