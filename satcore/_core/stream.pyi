from collections.abc import Mapping
from typing import Self

from numpy.random import SeedSequence
from typing_extensions import disjoint_base

@disjoint_base
class Stream:
    def __new__(cls, seed_sequence: SeedSequence, seeded: bool) -> Self: ...
    def state(self) -> dict[str, object]: ...
    @staticmethod
    def from_state(state: Mapping[str, object]) -> Stream: ...
