from collections.abc import Callable
from typing import Self, TypeVar

from typing_extensions import disjoint_base

from satcore._core.contextual.encoding import Encoder
from satcore._core.serving.arms import ServedSegment
from satcore._core.serving.core import CatalogueCore
from satcore._core.serving.tickets import Signer
from satcore._core.serving.worker import _Settings
from satcore._core.stream import Stream

_SegmentT = TypeVar("_SegmentT", bound=ServedSegment)

@disjoint_base
class ModelCore(CatalogueCore[_SegmentT]):
    def __new__(
        cls,
        settings: _Settings,
        signer: Signer,
        clock: Callable[[], float],
        queue_limit: int,
        stream: Stream,
        encoder: Encoder,
        pair_width: int,
    ) -> Self: ...
