from typing import Self, final

from satcore._core.workspace import Workspace

@final
class Propagator(Workspace):
    def __new__(cls, states: int) -> Self: ...
