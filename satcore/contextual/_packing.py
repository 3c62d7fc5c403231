"""A model's numbers in the form in which files and stores hold them.

In memory they are padded for the vector kernels. Here they are named parts without padding, and a
symmetric matrix is its lower triangle, row by row. docs/contributors/formats.md lists the parts.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from satcore._core.contextual.model import CHANGES_SIZE, WATCH_SIZE, Model, shape_of
from satcore._stats.families import Floats
from satcore.bandits._breakdown import Places

# The parts that a store holds. The others follow from these.
COMMON_SUMS = (
    *("tallies", "own_prior_mean", "own_prior_variance", "prior_variance", "moments", "gram"),
    *("centres", "factors"),
)
BLOCK_SUMS = "moments", "gram", "cross", "watch"
# The parts that are empty while all their numbers are these, as in a model that scales no input.
# The first two are empty together.
OPTIONAL = {"centres": 0.0, "factors": 1.0, "changes": 0.0, "held": 0.0, "watch": 0.0}


class _Part(NamedTuple):
    kind: Literal["vector", "symmetric", "rows"]
    size: int
    stride: int
    rows: int = 1


class Packing:
    """Where each part lies in one stretch of a model's memory."""

    def __init__(self, parts: Mapping[str, _Part]) -> None:
        self._places: dict[str, Places] = {}
        self._mirrors: dict[str, Places] = {}  # the upper triangle of a symmetric part
        self.names, self.size = list(parts), 0
        for name, part in parts.items():
            rows, columns = np.indices((part.rows, part.size)).reshape(2, -1)
            if part.kind == "symmetric":
                rows, columns = np.tril_indices(part.size)
                self._mirrors[name] = self.size + columns * part.stride + rows
            self._places[name] = self.size + rows * part.stride + columns
            self.size += part.stride * (part.stride if part.kind == "symmetric" else part.rows)

    def parts(self, numbers: Floats, names: Sequence[str] | None = None) -> dict[str, Floats]:
        names = self.names if names is None else names
        parts = {name: numbers[self._places[name]] for name in names}
        usual = {n for n in names if n in OPTIONAL and (parts[n] == OPTIONAL[n]).all()}
        if not usual >= (scaling := {"centres", "factors"}):
            usual -= scaling
        return parts | dict.fromkeys(usual, numbers[:0])

    def numbers(self, parts: Mapping[str, Floats]) -> Floats:
        """Lay the parts out as in memory. Those that are not given are 0."""
        numbers = np.zeros(self.size)
        for name, values in parts.items():
            if name in OPTIONAL and not values.size:
                numbers[self._places[name]] = OPTIONAL[name]
                continue
            if values.shape != self._places[name].shape or not np.isfinite(values).all():
                raise ValueError(f"its {name} does not fit its model")
            if name.endswith(("prior_variance", "factors")) and not (values > 0).all():
                raise ValueError(f"its {name} must be above 0")
            numbers[self._places[name]] = values
            if name in self._mirrors:
                numbers[self._mirrors[name]] = values
        return numbers

    def places(self, names: Sequence[str]) -> Places:
        """Give the positions in memory of the numbers that `join` gives, if none is optional."""
        return np.concatenate([self._places[name] for name in names])

    def join(self, numbers: Floats, names: Sequence[str]) -> Floats:
        return np.concatenate([*self.parts(numbers, names).values()])

    def split(self, joined: Floats, names: Sequence[str]) -> dict[str, Floats]:
        ends = np.cumsum([len(self._places[name]) for name in names])
        return dict(zip(names, np.split(joined, ends[:-1]), strict=True))


def packings(model: Model) -> tuple[Packing, Packing]:
    """Give the packing of what a model's arms have in common, and that of one arm's block."""
    shape = model.shape
    return _packings(shape["context"], shape["item"], shape["pair"])


@lru_cache(maxsize=8)
def _packings(context: int, item: int, pair: int) -> tuple[Packing, Packing]:
    shape = shape_of(context, item, pair)
    own = _Part("vector", shape["own"], shape["own_stride"])
    shared = _Part("vector", shape["shared"], shape["shared_stride"])
    own_square, shared_square = own._replace(kind="symmetric"), shared._replace(kind="symmetric")
    links = _Part("rows", shape["link"], shape["link_stride"], shape["own"])
    by_entry = _Part("vector", shape["input"], shape["input"])
    common = {
        "tallies": _Part("vector", 4, 4),
        "own_prior_mean": own,
        "own_prior_variance": own,
        "prior_variance": shared,
        "moments": shared,
        "gram": shared_square,
        "mean": shared,
        "covariance": shared_square,
        "centres": by_entry,
        "factors": by_entry,
        "changes": _Part("vector", CHANGES_SIZE, CHANGES_SIZE),
        "held": _Part("vector", shape["held"], shape["held"]),
    }
    block = {
        "mean": own,
        "gains": links,
        "covariance": own_square,
        "moments": own,
        "gram": own_square,
        "cross": links,
        "watch": _Part("vector", WATCH_SIZE, WATCH_SIZE),
    }
    return Packing(common), Packing(block)
