from collections.abc import Callable, Iterable
from types import GenericAlias
from typing import Any, Generic, Literal, Self, SupportsFloat, TypeVar, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from satcore._core.serving.arms import ArmIndex
from satcore._core.serving.decision import Decision
from satcore._core.serving.live_rule import LiveRule
from satcore._core.serving.queue import WorkQueue
from satcore._core.serving.segment import Segment
from satcore._core.serving.tickets import Signer

_ArmT = TypeVar("_ArmT", bound=int | str)

def segment_name(segment: object) -> str: ...

@final
class RecommenderCore:
    closed: bool
    on_first_use: Callable[[], None] | None
    def __new__(
        cls,
        signer: Signer,
        clock: Callable[[], float],
        window: int,
        queue_limit: int,
        rule: LiveRule,
        rules: dict[str, LiveRule],
        arms: ArmIndex,
    ) -> Self: ...
    @property
    def offset(self) -> int: ...
    @property
    def queue(self) -> WorkQueue: ...
    def require_open(self) -> int: ...
    def now(self) -> int: ...
    def shift_time(self, shift: int) -> None: ...
    def slate(
        self, size: int, segment: str, among: object, exclude: object
    ) -> list[Decision[Any]]: ...
    def set_arms(self, arms: ArmIndex) -> list[str]: ...
    def segment(self, name: str) -> Segment | None: ...
    def put_segment(self, name: str, segment: Segment | None) -> Segment | None: ...
    def update_segment(self, segment: Segment) -> bool: ...
    def count_open(self, segment: Segment, arm_keys: NDArray[np.uint64]) -> None: ...

@disjoint_base
class Requests(Generic[_ArmT]):
    @classmethod
    def __class_getitem__(cls, item: object) -> GenericAlias: ...
    @property
    def _core(self) -> RecommenderCore: ...
    def _start(self, core: RecommenderCore) -> None: ...
    def decide(
        self,
        segment: str = "",
        *,
        among: Iterable[_ArmT] | None = None,
        exclude: Iterable[_ArmT] | None = None,
    ) -> Decision[_ArmT]: ...
    def reward(
        self, ticket: str | None, value: SupportsFloat = 1.0
    ) -> Literal["accepted", "expired", "invalid"]: ...
