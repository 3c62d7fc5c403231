from collections.abc import Callable
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from satcore._core.contextual.newcomers import Newcomers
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
        features: object,
        pair_width: int,
    ) -> Self: ...
    @property
    def features(self) -> object: ...
    @property
    def newcomers(self) -> Newcomers: ...
    def use_features(self, features: object, conversion: NDArray[np.float64]) -> None: ...
