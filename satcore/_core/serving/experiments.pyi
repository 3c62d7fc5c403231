from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import Self, final

from satcore._core.serving.decision import Decision
from satcore._core.serving.worker import Worker, WorkerCore
from satcore.bandits._thresholds import Threshold

def test_name(id: object) -> str: ...

@final
class ServedTest:
    def __new__(
        cls,
        key: int,
        first_key: int,
        arms: tuple[str, ...],
        shares: Sequence[float],
        ends_at: int,
        leader: int,
    ) -> Self: ...
    @property
    def key(self) -> int: ...
    @property
    def first_key(self) -> int: ...
    @property
    def arms(self) -> tuple[str, ...]: ...
    @property
    def ends_at(self) -> int: ...
    @property
    def leader(self) -> int: ...

@final
class ExperimentsCore(WorkerCore):
    archived: Callable[[str], ServedTest | None] | None
    def test(self, id: str) -> ServedTest | None: ...
    def require_test(self, id: object) -> ServedTest: ...
    def put_test(self, id: str, test: ServedTest | None) -> ServedTest | None: ...
    def ids(self) -> list[str]: ...

class TestRequests(Worker):
    @property
    def _core(self) -> ExperimentsCore: ...
    def open(
        self,
        id: str,
        arms: Iterable[str],
        *,
        expires: timedelta | float | None = None,
        threshold: Threshold | None = None,
    ) -> None: ...
    def decide(self, id: str, *, user: str | int | None = None) -> Decision[str]: ...
