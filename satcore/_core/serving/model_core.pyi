from collections.abc import Callable
from typing import Self, final

from satcore._core.contextual.encoding import Encoder
from satcore._core.serving.core import CatalogueCore
from satcore._core.serving.model_segment import ModelSegment
from satcore._core.serving.tickets import Signer
from satcore._core.serving.worker import _Settings
from satcore._core.stream import Stream

@final
class ModelCore(CatalogueCore[ModelSegment]):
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
