"""Actions that a state lacks. Each is replaced by the state's first allowed action.

The model then has the same policies and gains, so the planner needs no mask.
"""

from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore._core.mdp.masks import checked_mask
from satcore._memory import array_fits

ScalarT = TypeVar("ScalarT", bound=np.generic)


def stand_ins_for(allowed: ArrayLike, rewards: ArrayLike) -> NDArray[np.intp]:
    """Check a mask against the rewards, and give the action that is really taken for each pair."""
    array_fits("rewards", rewards)
    if np.ndim(rewards) != 2:
        raise ValueError(f"rewards must have the shape (S, A), not {np.shape(rewards)}")
    mask = checked_mask(allowed, np.shape(rewards))
    if not (has_action := mask.any(axis=1)).all():
        raise ValueError(f"state {has_action.argmin()} has no allowed action")
    return np.where(mask, np.arange(mask.shape[1]), mask.argmax(axis=1)[:, None])


def stand_in(table: NDArray[ScalarT], stand_ins: NDArray[np.intp]) -> NDArray[ScalarT]:
    """Replace the entries of a table whose first two axes are the states and the actions."""
    return table[np.arange(len(table))[:, None], stand_ins]


def stand_in_pairs(stand_ins: NDArray[np.intp]) -> NDArray[np.intp]:
    """Give the pair that is really taken for each, where a pair is state * A + action."""
    return stand_in(np.arange(stand_ins.size).reshape(stand_ins.shape), stand_ins).ravel()
