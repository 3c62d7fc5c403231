from collections.abc import Callable, Iterable
from types import GenericAlias
from typing import Generic, Literal, SupportsFloat, TypeVar

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from satcore._core.serving.decision import Decision
from satcore._core.serving.segment import Segment
from satcore._core.serving.tickets import Signer
from satcore._core.stream import Stream

_ArmT = TypeVar("_ArmT", bound=int | str)
_ViewT = TypeVar("_ViewT")

STAMP: np.dtype[np.void]
REWARD: np.dtype[np.void]

def segment_name(segment: object) -> str: ...

@disjoint_base
class Desk(Generic[_ArmT, _ViewT]):
    _closed: bool
    _dormant: bool
    @classmethod
    def __class_getitem__(cls, item: object) -> GenericAlias: ...
    @property
    def _view(self) -> _ViewT: ...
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
    def _start(
        self,
        signer: Signer,
        stream: Stream,
        clock: Callable[[], float],
        window: int,
        queue_limit: int,
        bernoulli: bool,
        view: _ViewT,
    ) -> None: ...
    def _become_new_worker(self) -> None: ...
    def _require_open(self) -> int: ...
    def _now(self) -> int: ...
    def _slate(
        self,
        size: int,
        segment: str,
        among: Iterable[_ArmT] | None,
        exclude: Iterable[_ArmT] | None,
    ) -> list[Decision[_ArmT]]: ...
    def _queues(self) -> tuple[NDArray[np.void], NDArray[np.void]]: ...
    def _backlog(self) -> tuple[int, int, int, int]: ...
    def _segments(self) -> dict[str, Segment]: ...
    def _adopt(self, view: _ViewT, name: str, segment: Segment) -> None: ...
    def _settle(
        self, decisions: int, rewards: int, view: _ViewT, segments: dict[str, Segment]
    ) -> None: ...
