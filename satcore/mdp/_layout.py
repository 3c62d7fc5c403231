"""Notices transitions that are stacked by action, where their shape does not tell.

Both readings of such rows are valid models, but in most tasks only the right one is regular: an
action moves neighbouring states alike, or its move can be undone. Random rows show neither.
"""

from math import log

import numpy as np
from numpy.typing import NDArray

from satcore._core.mdp.model import likeliest_successors

_MOST_SAMPLES = 256  # pairs
_CLEAR = 9.0  # the surprise, in nats, by which the reading by action must lead


def looks_stacked_by_action(
    rows: tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]],
    states: int,
    actions: int,
) -> bool:
    """Tell whether CSR rows are clearly more regular with the row action * S + state."""
    if states == 1 or actions == 1:
        return False
    pairs = states * actions
    sample = np.arange(pairs)
    if pairs > _MOST_SAMPLES:
        sample = (np.arange(_MOST_SAMPLES) * 0.6180339887498949 % 1 * pairs).astype(np.int64)
    elif states > actions:
        peaks = likeliest_successors(*rows, sample)[1].reshape(actions, states)
        if (peaks == peaks[:, :1]).all() and (peaks != peaks[0, 0]).any():
            return True  # Each block of S rows has a chance of its own, as an action would.
    state, action = np.divmod(sample, actions)

    def regularity(state_step: int, action_step: int) -> float:
        def moves(state: NDArray[np.int64], action: NDArray[np.int64]) -> NDArray[np.int64]:
            places = state * state_step + action * action_step
            return likeliest_successors(*rows, places.ravel())[0].reshape(places.shape)

        target = moves(state, action)
        if (target == moves(state, 0 * action)).all():
            return 0  # No task has actions that all do the same.
        alike = moves((state + 1) % states, action) == (target + 1) % states
        undone = (moves(target[:, None] % states, np.arange(actions)) == state[:, None]).any(axis=1)
        # A move and its undoing are counted twice.
        return _surprise(alike, 1 / states) + _surprise(undone, 1 - (1 - 1 / states) ** actions) / 2

    return (by_action := regularity(1, states)) > _CLEAR and (
        by_action > 1.25 * regularity(actions, 1) + _CLEAR
    )


def _surprise(hits: NDArray[np.bool_], chance: float) -> float:
    """Give the log-likelihood ratio of so many hits against chance, or 0 if they are fewer."""
    share = np.count_nonzero(hits) / len(hits)
    if share <= chance:
        return 0
    misses = (1 - share) * log((1 - share) / (1 - chance)) if share < 1 else 0
    return len(hits) * (share * log(share / chance) + misses)
