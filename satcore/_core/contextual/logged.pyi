from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.context import Terms
from satcore._core.contextual.model import Model
from satcore._core.stream import Stream

_Floats: TypeAlias = NDArray[np.float64]

def replay_rows(
    model: Model,
    terms: Terms,
    stream: Stream,
    inputs: _Floats,
    arms: NDArray[np.int32],
    rewards: _Floats,
) -> NDArray[np.uint8]: ...
def judge_rows(
    model: Model,
    terms: Terms,
    inputs: _Floats,
    arms: NDArray[np.int32],
    judge: Model | None,
) -> tuple[_Floats, _Floats, _Floats, _Floats]: ...
def predict_rows(model: Model, inputs: _Floats, arms: NDArray[np.int32]) -> _Floats: ...
