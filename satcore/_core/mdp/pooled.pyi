from typing import Self, final

from satcore._core.workspace import Workspace

@final
class PooledModel(Workspace):
    def __new__(cls, states: int, actions: int) -> Self: ...
