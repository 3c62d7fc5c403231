"""The distinct names in a column, as arms or segments."""

import re
import unicodedata
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

NameT = TypeVar("NameT", bound=int | str)


def tidy(name: str | None, delimited: bool) -> str:
    """Only a delimited file pads its cells."""
    return (name or "").strip(" \t\xa0" if delimited else "")


def arm_problem(name: str, arm_type: type) -> str | None:
    if not name:
        return "has no arm"
    if arm_type is int and not re.fullmatch(r"[+-]?[0-9]{1,100}", name):
        return "has an arm that is no integer"
    return None


def merge_spellings(names: Sequence[NameT]) -> tuple[tuple[NameT, ...], NDArray[np.int32]]:
    """The distinct names, sorted, and each name's place. An accent may be a character apart."""
    keys = [unicodedata.normalize("NFC", name) if isinstance(name, str) else name for name in names]
    spellings = dict(sorted(zip(keys, names, strict=True)))
    places = {key: place for place, key in enumerate(spellings)}
    return tuple(spellings.values()), np.array([places[key] for key in keys], np.int32)
