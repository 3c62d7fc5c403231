"""Reads a feature whose cells are lists of numbers, such as an embedding."""

import re
from collections import Counter
from collections.abc import Sequence
from reprlib import repr as brief

import numpy as np
from numpy.typing import NDArray

from satcore._stats.families import Floats
from satcore.logs._reading.numbers import NOT_MEASURED

_BRACKETS = "[]", "{}"  # PostgreSQL writes an array in braces.
_NUMPY_SCALAR = re.compile(r"np\.\w{1,12}\(([^()]*)\)")
_NO_NUMBER = re.compile("null|NULL|None")


def as_vectors(name: str, texts: Sequence[str]) -> NDArray[np.object_] | None:
    """Give an array for each of a column's distinct texts, or None where it is missing.

    The column holds vectors if most of its texts are lists of one length. If not, this gives None.
    """
    if not any(text.startswith(("[", "{")) for text in texts):
        return None
    found = {
        text: _numbers_in(text)
        for text in texts
        if text and not re.fullmatch(NOT_MEASURED, text.lower()) and text not in _BRACKETS
    }
    sizes = Counter(len(each) for each in found.values() if each is not None)
    size, count = max(sizes.items(), key=lambda each: each[1], default=(0, 0))
    if 2 * count <= len(found):
        return None
    for text, each in found.items():
        if each is None or len(each) != size:
            raise ValueError(
                f"the feature {name!r} has lists of {size:,} numbers, but also {brief(text)}: "
                "blank such cells if they are missing, or else name the feature in the "
                "categorical option"
            )
    return np.fromiter(map(found.get, texts), object, len(texts))


def _numbers_in(text: str) -> Floats | None:
    """Read a list as JSON, Python or a database writes it, or as NumPy does, without commas."""
    if text[0] + text[-1] not in _BRACKETS:
        return None
    inner = _NO_NUMBER.sub("nan", _NUMPY_SCALAR.sub(r"\1", text[1:-1])).replace('"', "")
    try:
        numbers = np.array(inner.split("," if "," in inner else None), np.float64)
    except ValueError:
        return None
    numbers.flags.writeable = False  # All the rows that have this text share it.
    return numbers if len(numbers) else None
