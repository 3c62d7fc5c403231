from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Literal, Protocol, Self, final

from satcore._core.serving.decision import Decision
from satcore._core.serving.plan import TestPlan
from satcore._core.serving.worker import Worker, WorkerCore

def test_name(id: object) -> str: ...

# A `WithinBest` or an `AboveControl`, whose classes lie in a later layer.
class _RelativeThreshold(Protocol):
    def _level(self, mean: float, /) -> float: ...

@final
class ServedTest:
    opened_with: tuple[tuple[str, ...], Mapping[str, float] | str | None]
    def __new__(cls, key: int, plan: TestPlan) -> Self: ...
    @property
    def key(self) -> int: ...
    @property
    def plan(self) -> TestPlan: ...
    @property
    def ends_at(self) -> int: ...
    @property
    def last_arm(self) -> int: ...

@final
class ExperimentsCore(WorkerCore[ServedTest]):
    archived: Callable[[str], ServedTest | None] | None
    at_expiry: Callable[[ServedTest], int]
    ask_store: Callable[[str, int], None]
    def require_test(self, id: object) -> ServedTest: ...

class TestRequests(Worker):
    @property
    def _core(self) -> ExperimentsCore: ...
    def open(
        self,
        id: str,
        arms: Iterable[str],
        *,
        expires: timedelta | float | None = None,
        threshold: float | _RelativeThreshold | None = None,
        split: Mapping[str, float] | Literal["even"] | None = None,
    ) -> None: ...
    def decide(
        self, id: str, *, user: str | int | None = None, previous: str | None = None
    ) -> Decision[str]: ...
