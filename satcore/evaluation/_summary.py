"""A measure's mean over runs, and its standard error."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Curve(NamedTuple):
    mean: NDArray[np.float64]
    error: NDArray[np.float64]  # NaN for a single run


def summarise(runs: NDArray[np.float64]) -> Curve:
    """Give the mean and the standard error of an array that has a row for each run."""
    if len(runs) == 1:
        return Curve(runs[0], np.full(runs.shape[1:], np.nan))
    # Relative to one run, so that equal runs have an error of exactly 0.
    return Curve(runs.mean(axis=0), (runs - runs[0]).std(axis=0, ddof=1) / math.sqrt(len(runs)))


def with_error(mean: float, error: float, *, digits: int = 3) -> str:
    """Write a mean with at least that many significant digits, and its error with its decimals."""
    decimals = 1 if mean == 0 else min(max(digits - 1 - math.floor(math.log10(abs(mean))), 1), 12)
    shown = f"{mean:,.{decimals}f}"
    return shown if math.isnan(error) else f"{shown} ± {error:,.{decimals}f}"


def title(measure: str) -> str:
    return measure.replace("_", " ").capitalize()
