from collections.abc import Callable
from contextvars import ContextVar

from typing_extensions import disjoint_base

cancellation: ContextVar[Callable[[], bool] | None]

@disjoint_base
class Workspace: ...
