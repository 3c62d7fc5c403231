from collections.abc import Iterable
from types import GenericAlias
from typing import Generic, SupportsFloat, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import disjoint_base

from satcore._core.contextual.context import Context, Terms
from satcore._core.contextual.encoding import Encoder
from satcore._core.contextual.model import Model
from satcore._core.contextual.newcomers import Newcomers
from satcore._core.stream import Stream

_ArmT = TypeVar("_ArmT", bound=int | str)

def check_reward(reward: float, is_rate: bool, is_revenue: bool, owner: object) -> int: ...

@disjoint_base
class ContextualCore(Generic[_ArmT]):
    @classmethod
    def __class_getitem__(cls, item: object) -> GenericAlias: ...
    def select(
        self,
        context: Context,
        *,
        among: Iterable[_ArmT] | None = None,
        exclude: Iterable[_ArmT] | None = None,
        pairs: ArrayLike | None = None,
        threshold: float | None = None,
    ) -> _ArmT: ...
    def update(
        self, context: Context, arm: _ArmT, reward: SupportsFloat, *, pair: ArrayLike | None = None
    ) -> None: ...
    def _start(
        self,
        model: Model,
        labels: list[int | str],
        encoder: Encoder,
        stream: Stream,
        terms: Terms,
        spec: object,
    ) -> None: ...
    @property
    def _spec(self) -> object: ...
    @property
    def _newcomers(self) -> Newcomers: ...
    def _grow(
        self,
        old_spec: object,
        spec: object,
        encoder: Encoder,
        places: tuple[NDArray[np.intp], int, NDArray[np.intp], int],
    ) -> bool: ...
    def _slate(
        self,
        context: object,
        size: int,
        among: object,
        exclude: object,
        pairs: object,
        threshold: object,
    ) -> list[_ArmT]: ...
    def _assess(
        self,
        context: object,
        among: object,
        exclude: object,
        pairs: object,
        threshold: object,
        with_chances: bool,
    ) -> tuple[list[_ArmT], NDArray[np.float64]]: ...
    def _checked_rows(
        self, rows: int, arms: object, rewards: object
    ) -> tuple[list[int | str], list[float]]: ...
    def _learn_rows(
        self,
        inputs: NDArray[np.float64],
        keys: list[int | str],
        values: list[float],
        exposures: NDArray[np.float64] | None,
        order: NDArray[np.int64] | None,
    ) -> None: ...
    def _add_arm(
        self, arm: int | str, item: NDArray[np.float64], value: float, spec: object
    ) -> bool: ...
    def _set_values(self, arms: Iterable[int | str], values: NDArray[np.float64]) -> None: ...
    def _arm_values(self) -> dict[_ArmT, float]: ...
    def _last_change(self) -> tuple[float, _ArmT | None, float, float, float]: ...
    def _draw_seed(self) -> int: ...
    def _remove_arm(self, arm: _ArmT) -> _ArmT: ...
    def _arms(self) -> tuple[_ArmT, ...]: ...
    def _counts(self) -> NDArray[np.float64]: ...
    def _snapshot(self) -> tuple[tuple[_ArmT, ...], Model, object]: ...
    def _stream_state(self) -> dict[str, object]: ...
    def _replace_stream(self, stream: Stream) -> None: ...
