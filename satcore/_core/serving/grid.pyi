from typing import Self, final

from satcore._core.models.family import Family

@final
class ThompsonGrid:
    def __new__(cls, family: Family, cells: int, has_spare_cells: bool) -> Self: ...
