from typing import Self, SupportsIndex

from typing_extensions import disjoint_base

from satcore._core.mdp.model import Model
from satcore._core.stream import Stream
from satcore._core.workspace import Workspace

@disjoint_base
class World(Workspace):
    def __new__(cls, model: Model, noise: str) -> Self: ...
    @property
    def model(self) -> Model: ...
    @property
    def noise_name(self) -> str: ...
    def step(
        self, state: SupportsIndex, action: SupportsIndex, stream: Stream
    ) -> tuple[float, int]: ...
