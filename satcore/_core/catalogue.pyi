from typing import Self

from typing_extensions import disjoint_base

@disjoint_base
class Catalogue:
    def __new__(cls, labels: list[int | str]) -> Self: ...
