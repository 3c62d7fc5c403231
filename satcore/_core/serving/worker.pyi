from collections.abc import Callable
from typing import Literal, Self, SupportsFloat

from typing_extensions import disjoint_base

from satcore._core.serving.queue import WorkQueue
from satcore._core.serving.tickets import Signer
from satcore._core.stream import Stream
from satcore.serving._settings import Settings

BITS_OF_A_SLOT: int

def segment_name(segment: object) -> str: ...

@disjoint_base
class WorkerCore:
    rotated_share: float
    closed: bool
    awaits_first_use: bool
    on_first_use: Callable[[], None] | None
    def __new__(
        cls,
        settings: Settings,
        signer: Signer,
        clock: Callable[[], float],
        queue_limit: int,
        stream: Stream,
    ) -> Self: ...
    @property
    def offset(self) -> int: ...
    @property
    def queue(self) -> WorkQueue: ...
    @property
    def signer(self) -> Signer: ...
    def require_open(self) -> int: ...
    def require_ready(self) -> int: ...
    def hide(self, arms: list[int | str]) -> None: ...
    def examine_held(self, has_new_secrets: bool, too_old: int) -> int: ...
    def now(self) -> int: ...
    def shift_time(self, shift: int) -> None: ...

@disjoint_base
class Worker:
    @property
    def _core(self) -> WorkerCore: ...
    def _start(self, core: WorkerCore) -> None: ...
    def reward(
        self, ticket: str | None, value: SupportsFloat = 1.0, *, event: str | int | None = None
    ) -> Literal["accepted", "expired", "invalid", "pending"]: ...
