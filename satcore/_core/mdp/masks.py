"""Reads the flags that say which actions are allowed."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore._memory import array_fits


def checked_mask(allowed: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Give a private copy of booleans, or of Gymnasium's int8 flags.

    Other integers are refused, since [0, 1] could be a list of actions too.
    """
    array_fits("allowed", allowed)
    mask = np.asarray(allowed)
    if mask.dtype not in (bool, np.int8):
        raise TypeError(f"allowed must be an array of booleans, not of {mask.dtype}")
    if mask.shape != shape:
        raise ValueError(f"allowed has the shape {mask.shape}, but the actions need {shape}")
    flags = mask.astype(bool, order="C")
    if (flags != mask).any():
        raise ValueError("allowed must have only the flags 0 and 1")
    return flags
