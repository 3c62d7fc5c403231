from collections.abc import Mapping
from typing import SupportsFloat, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import disjoint_base

from satcore._core.contextual.context import Context
from satcore._core.contextual.encoding import Encoder
from satcore._core.contextual.policy import ContextualCore
from satcore._core.selection.policy import PolicyCore

_ArmT = TypeVar("_ArmT", bound=int | str)

@disjoint_base
class RouterCore(ContextualCore[_ArmT]):
    def update(
        self,
        context: Context,
        arm: _ArmT,
        reward: SupportsFloat | None,
        *,
        pair: ArrayLike | None = None,
    ) -> None: ...
    def record(self, context: Context, arm: _ArmT, values: Mapping[str, SupportsFloat]) -> None: ...
    def _route_by(self, plain: PolicyCore[_ArmT], encoder: Encoder, spec: object) -> None: ...
    def _choose_rows(
        self, inputs: NDArray[np.float64], lucks: NDArray[np.float64], explore: float, trial: float
    ) -> tuple[list[_ArmT], NDArray[np.float64]]: ...
    def _judge_rows(
        self,
        inputs: NDArray[np.float64],
        arms: NDArray[np.int32],
        predictions: NDArray[np.float64] | None,
    ) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]: ...
    @property
    def _plain(self) -> PolicyCore[_ArmT]: ...
