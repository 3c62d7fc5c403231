"""One vocabulary for checking arguments. Each check returns the value in its plain form."""

import operator
import sys
from collections.abc import Sequence
from datetime import timedelta
from reprlib import repr as brief
from typing import SupportsFloat, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore._core.values import LARGEST
from satcore._memory import array_fits
from satcore._memory import fits_in_memory as fits_in_memory


def real(name: str, value: object, low: float = -LARGEST, high: float = LARGEST) -> float:
    # A sync checks each segment's threshold, and the test for a protocol below takes 10 µs.
    if type(value) is float and max(low, -LARGEST) <= value <= min(high, LARGEST):
        return value
    if isinstance(value, bool | str | np.complexfloating) or not isinstance(value, SupportsFloat):
        raise TypeError(f"{name} must be a number, not {brief(value)}")
    try:
        number = float(value)
    except OverflowError:
        number = np.inf
    if not np.isfinite(number):
        raise ValueError(f"{name} must be a finite number, not {number}")
    if not low <= number <= high:
        raise ValueError(f"{name} must lie in [{low:g}, {high:g}], not {number}")
    return number


def positive(name: str, value: object, high: float = LARGEST) -> float:
    if real(name, value) <= 0:
        raise ValueError(f"{name} must be above 0, not {value}")
    return real(name, value, 1 / LARGEST, high)


def confidence(value: object) -> float:
    if not 0 < (number := real("confidence", value)) < 1:
        raise ValueError(f"confidence must lie strictly between 0 and 1, not {number}")
    return number


def microseconds(name: str, value: object) -> int:
    """A positive length of time, given as a timedelta or in seconds."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    elif isinstance(value, np.timedelta64):
        value = value / np.timedelta64(1, "s")
    elif isinstance(value, bool) or not isinstance(value, SupportsFloat):
        raise TypeError(f"{name} must be a timedelta or a number of seconds, not {brief(value)}")
    return round(real(f"{name}, in seconds,", value, 1e-6, 1e10) * 1e6)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {brief(value)}")
    return bool(value)


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {brief(value)}")
    return str.__str__(value)


def whole(name: str, value: object, low: int, high: int = sys.maxsize) -> int:
    if isinstance(value, bool) or not isinstance(value, SupportsIndex):
        raise TypeError(f"{name} must be an integer, not {brief(value)}")
    number = operator.index(value)
    if number < low:
        raise ValueError(f"{name} must be at least {low}, not {number}")
    if number > high:
        raise ValueError(f"{name} must be at most {high}, not {number}")
    return number


def one_of(name: str, value: object, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(
            f"{name} must be one of {', '.join(map(repr, choices))}, not {brief(value)}"
        )
    return choices[choices.index(value)]


def _array(name: str, values: ArrayLike, ndim: int, empty: bool) -> NDArray[np.number]:
    array_fits(name, values)
    try:
        given = np.asarray(values)
    except ValueError:
        raise ValueError(f"the rows of {name} must all have the same length") from None
    if given.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be an array of numbers, not {brief(values)}")
    if given.ndim != ndim or not (given.size or empty):
        raise ValueError(
            f"{name} must be a {'' if empty else 'non-empty '}{ndim}-dimensional array, "
            f"but its shape is {given.shape}"
        )
    return given


def reals(
    name: str,
    values: ArrayLike,
    ndim: int,
    low: float = -LARGEST,
    high: float = LARGEST,
    *,
    empty: bool = False,
) -> NDArray[np.float64]:
    """A private copy of an array, whose first bad entry is named."""
    array = np.array(_array(name, values, ndim, empty), dtype=np.float64, order="C")
    if array.size and not low <= array.min() <= array.max() <= high:
        index = np.argwhere(~((low <= array) & (array <= high)))[0].tolist()
        real(f"{name}{index}", array[tuple(index)], low, high)
    return array


def wholes(
    name: str,
    values: ArrayLike,
    ndim: int,
    low: int = 0,
    high: int = 2**63 - 1,
    *,
    empty: bool = False,
) -> NDArray[np.int64]:
    """The same for integers. Floats will do where they are exact, as numpy.loadtxt gives them."""
    given = _array(name, values, ndim, empty).copy()
    if given.dtype.kind == "f":
        is_inexact = (given != given.round()) | (np.abs(given) >= 2**53)
        if is_inexact.any():
            index = np.argwhere(is_inexact)[0].tolist()
            raise ValueError(f"{name}{index or ''} must be an integer, not {given[tuple(index)]}")
    if given.size and not low <= int(given.min()) <= int(given.max()) <= high:
        index = np.argwhere((given < low) | (given > high))[0].tolist()
        whole(f"{name}{index or ''}", int(given[tuple(index)]), low, high)
    return given.astype(np.int64, copy=False)
