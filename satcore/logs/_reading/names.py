"""The distinct names in a column, as arms or segments."""

import re
import unicodedata
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from satcore.logs._reading.header import fold
from satcore.logs._reading.notes import Note, listed

NameT = TypeVar("NameT", bound=int | str)

_PLAIN_SPACES = str.maketrans("\xa0\u2007\u202f", "   ")  # from the no-break spaces
_SCIENTIFIC = re.compile(r"\d([.,]\d+[eE]|E)\+[12]\d")


def tidy(name: str | None, typed_by_hand: bool) -> str:
    """A cell's name. In a delimited file or a workbook, it loses padding and no-break spaces."""
    if not name or not typed_by_hand:
        return name or ""
    return name.translate(_PLAIN_SPACES).strip(" \t")


def arm_problem(name: str, arm_type: type) -> str | None:
    """Why the name is no arm, in words that follow "row 5"; or None if it is one."""
    if not name:
        return "has no arm: to leave out such rows, set the missing option to 'ignore'"
    if _SCIENTIFIC.fullmatch(name):
        return (
            "has a long id that a spreadsheet has rounded, so different arms may have become one: "
            "export the ids as text"
        )
    if arm_type is int and not re.fullmatch(r"[+-]?[0-9]{1,100}", name):
        return "has an arm that is no integer"
    return None


def alike_notes(arms: Sequence[int | str]) -> list[Note]:
    """Report arms that differ only in case, width or spacing. Headlines may, so they stay apart."""
    spellings: dict[str, list[str]] = {}
    for arm in arms:
        if isinstance(arm, str):
            spellings.setdefault(fold(arm), []).append(arm)
    alike = [arm for own in spellings.values() if len(own) > 1 for arm in own]
    text = f"kept the arms {listed(alike, 4)} apart, though only case, width or spacing parts some"
    return [Note(text)] if alike else []


def merge_spellings(names: Sequence[NameT]) -> tuple[tuple[NameT, ...], NDArray[np.int32]]:
    """The distinct names, sorted, and each name's place among them.

    Names that look the same are one: an accent may be a character apart, and a space may be a
    no-break one. Of several spellings, the usual one is kept.
    """
    keys = [
        unicodedata.normalize("NFC", name).translate(_PLAIN_SPACES)
        if isinstance(name, str)
        else name
        for name in names
    ]
    spellings: dict[object, NameT] = {}
    for key, name in sorted(zip(keys, names, strict=True)):
        if key not in spellings or name == key:
            spellings[key] = name
    places = {key: place for place, key in enumerate(spellings)}
    return tuple(spellings.values()), np.array([places[key] for key in keys], np.int32)
