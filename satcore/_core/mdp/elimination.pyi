from typing import Self

from typing_extensions import disjoint_base

from satcore._core.workspace import Workspace

@disjoint_base
class Eliminator(Workspace):
    def __new__(cls, states: int) -> Self: ...
