from typing import Self

from typing_extensions import disjoint_base

from satcore._core.workspace import Workspace

@disjoint_base
class Components(Workspace):
    def __new__(cls, nodes: int) -> Self: ...
