from typing import final

from satcore._core.workspace import Workspace

@final
class Propagator(Workspace): ...
