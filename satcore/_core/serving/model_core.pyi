from collections.abc import Callable
from typing import Any, Self, final

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.encoding import Encoder
from satcore._core.serving.decision import Decision
from satcore._core.serving.model_segment import ModelSegment
from satcore._core.serving.tickets import Signer
from satcore._core.serving.worker import WorkerCore, _Settings
from satcore._core.stream import Stream

@final
class ModelCore(WorkerCore):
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
    def slate(
        self,
        size: int,
        segment: str,
        among: object,
        exclude: object,
        user: object,
        context: object,
        pairs: object,
    ) -> list[Decision[Any]]: ...
    def start_segments(self, new_segment: Callable[[str], ModelSegment]) -> list[str]: ...
    def segment(self, name: str) -> ModelSegment: ...
    def put_segment(self, name: str, segment: ModelSegment | None) -> ModelSegment | None: ...
    def count_open(self, segment: ModelSegment, arm_keys: NDArray[np.uint64]) -> None: ...
