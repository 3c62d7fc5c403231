from typing import final

from satcore._core.serving.core import CatalogueCore
from satcore._core.serving.segment import Segment

@final
class PlainCore(CatalogueCore[Segment]):
    def update_segment(self, segment: Segment) -> bool: ...
