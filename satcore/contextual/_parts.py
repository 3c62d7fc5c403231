"""Reads a model's parts by the names that `_packing.py` gives them, for work in NumPy."""

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.blocks import read_blocks
from satcore._core.contextual.model import Model
from satcore._stats.families import Floats
from satcore.contextual._packing import packings


def common_part(model: Model, name: str) -> Floats:
    return model.common_numbers()[packings(model)[0].places([name])]


def arm_part(model: Model, arms: NDArray[np.int32], name: str) -> Floats:
    return read_blocks(model, arms, packings(model)[1].places([name]))[:, 1:]


def first_sums(model: Model, links: int) -> Floats:
    """Give each arm's sum of precisions, and that of precisions times the first linking entries."""
    block = packings(model)[1]
    places = np.append(block.places(["gram"])[0], block.places(["cross"])[:links])
    return read_blocks(model, np.arange(model.size, dtype=np.int32), places)[:, 1:]


def shared_gram(model: Model, entries: NDArray[np.intp]) -> Floats:
    """Give the square of the shared sums that is for these shared weights."""
    high, low = np.maximum.outer(entries, entries), np.minimum.outer(entries, entries)
    return np.asarray(common_part(model, "gram")[high * (high + 1) // 2 + low])


def symmetric(triangles: Floats, size: int) -> Floats:
    """Make square matrices of lower triangles, which lie along the last axis."""
    squares, (rows, columns) = np.empty((*triangles.shape[:-1], size, size)), np.tril_indices(size)
    squares[..., rows, columns] = squares[..., columns, rows] = triangles
    return squares
