from collections.abc import Callable, Iterable
from types import GenericAlias
from typing import Any, Generic, Self, TypeVar, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore._core.contextual.context import Context
from satcore._core.serving.arms import ArmIndex
from satcore._core.serving.decision import Decision
from satcore._core.serving.live_rule import LiveRule
from satcore._core.serving.model_core import ModelCore
from satcore._core.serving.segment import Segment
from satcore._core.serving.tickets import Signer
from satcore._core.serving.worker import Worker, WorkerCore, _Settings
from satcore._core.stream import Stream

_ArmT = TypeVar("_ArmT", bound=int | str)

@final
class RecommenderCore(WorkerCore):
    def __new__(
        cls,
        settings: _Settings,
        signer: Signer,
        clock: Callable[[], float],
        queue_limit: int,
        stream: Stream,
        rule: LiveRule,
        rules: dict[str, LiveRule],
        arms: ArmIndex,
    ) -> Self: ...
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
    def set_arms(self, arms: ArmIndex) -> list[str]: ...
    def segment(self, name: str) -> Segment | None: ...
    def put_segment(self, name: str, segment: Segment | None) -> Segment | None: ...
    def update_segment(self, segment: Segment) -> bool: ...
    def count_open(self, segment: Segment, arm_keys: NDArray[np.uint64]) -> None: ...

class Requests(Worker, Generic[_ArmT]):
    @classmethod
    def __class_getitem__(cls, item: object) -> GenericAlias: ...
    @property
    def _core(self) -> RecommenderCore | ModelCore: ...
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
