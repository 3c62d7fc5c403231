"""The plain values in which compiled code is given a context, its features and a rule."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.projection import Projection

Context: TypeAlias = Mapping[str, object] | Sequence[object] | NDArray[np.generic]
# The threshold or None, LinUCB's alpha or None, and the place of a threshold's control or -1.
Terms: TypeAlias = tuple[object, float | None, int]


class Field(NamedTuple):
    """How an encoder treats the value of one name.

    Attributes:
        name: The name.
        column: The first one that it fills. For a category, that is the one of "other".
        centre: What is taken off a number.
        scale: What it is then divided by.
        limit: The size at which an entry is clipped.
        fill: The number that a missing one stands for, or None for its centre.
        categories: The column of each, or None if the value is no category.
        projection: That of the vector which the value is, or of which it is a part.
        part: Its place in that vector, or -1.
    """

    name: str
    column: int
    centre: float
    scale: float
    limit: float
    fill: float | None = None
    categories: Mapping[str, int] | None = None
    projection: Projection | None = None
    part: int = -1
