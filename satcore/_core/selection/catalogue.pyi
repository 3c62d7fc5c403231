from typing import Self, final

@final
class Catalogue:
    def __new__(cls, labels: list[int | str]) -> Self: ...
