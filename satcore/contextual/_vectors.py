"""Finds the few directions along which a long vector feature, such as an embedding, varies most."""

import base64
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from satcore import _checks as check
from satcore._core.contextual.projection import LONGEST_VECTOR, Projection
from satcore._state import Body
from satcore._stats.families import Floats

MOST_DIRECTIONS = 32

_MOST_ROWS = 4096  # of a sample that are used
_SPARE_DIRECTIONS, _ITERATIONS = 16, 6
# The directions are rounded to whole multiples of this. They then take two bytes a number, and are
# the same on every processor, although the rounding of NumPy's linear algebra is not.
_STEP = 2.0**-14
_NEGLIGIBLE = 1e-6  # of the first direction's spread


@dataclass(frozen=True)
class Vector:
    """How a vector becomes entries.

    Attributes:
        parts: The names of its numbers if each is given by itself, as in a frame's columns.
        means: The sample's, as little-endian doubles.
        steps: The directions one after another, as little-endian 16-bit multiples of a step.
        scale: The deviation along a typical direction.
    """

    parts: tuple[str, ...]
    means: bytes
    steps: bytes
    scale: float

    @classmethod
    def fitted(cls, rows: Floats, parts: tuple[str, ...] = ()) -> Self:
        """Take a sample's leading principal components, or all the numbers of a short vector."""
        rows = rows[:: 1 + (len(rows) - 1) // _MOST_ROWS]
        means = np.nansum(rows, axis=0) / (~np.isnan(rows)).sum(axis=0).clip(min=1)
        centred, size = np.nan_to_num(rows - means), rows.shape[1]
        if (largest := np.abs(centred).max()) <= max(1e-12 * np.abs(means).max(), 1e-100):
            centred, largest = 0 * centred, np.abs(means).max() or 1.0  # Only its size can tell.
        centred /= largest
        directions = np.eye(size) if size <= MOST_DIRECTIONS else _leading_directions(centred)
        spread = np.sqrt(np.mean((centred @ directions) ** 2)) or 1.0
        steps = np.rint(directions.T / _STEP).astype("<i2").tobytes()
        return cls(parts, means.astype("<f8").tobytes(), steps, float(f"{spread:.3g}") * largest)

    @property
    def size(self) -> int:
        return len(self.means) // 8

    @property
    def width(self) -> int:
        return len(self.steps) // 2 // self.size

    @property
    def centre(self) -> Floats:
        return np.frombuffer(self.means, "<f8").astype(np.float64)

    @cached_property
    def directions(self) -> Floats:
        """The matrix that turns a centred vector into its entries."""
        steps = np.frombuffer(self.steps, "<i2").reshape(self.width, self.size)
        return np.ascontiguousarray(steps.T * (_STEP / self.scale))

    @cached_property
    def inverse(self) -> Floats:
        """The matrix that turns entries into the shortest centred vector that has them."""
        return np.ascontiguousarray(np.linalg.pinv(self.directions), np.float64)

    def projection(self, name: str) -> Projection:
        return Projection(name, self.centre, self.directions)

    def narrowed(self, width: int) -> Self:
        """Keep only the first directions. A short vector's are in no order, so it keeps all."""
        kept = self.steps[: 2 * self.size * width]
        return self if self.size <= MOST_DIRECTIONS else replace(self, steps=kept)

    def describe(self) -> Body:
        means, steps = (base64.b64encode(each).decode() for each in (self.means, self.steps))
        return {"parts": list(self.parts), "means": means, "steps": steps, "scale": self.scale}

    @classmethod
    def from_description(cls, saved: Body) -> Self:
        parts = tuple(check.text("a feature's name", each) for each in saved["parts"])
        means, steps = (base64.b64decode(saved[name], validate=True) for name in ("means", "steps"))
        vector = cls(parts, means, steps, check.real("scale", saved["scale"], 1e-150))
        check.reals("a vector's means", vector.centre, 1)
        if vector.size > LONGEST_VECTOR or len(parts) not in (0, vector.size):
            raise ValueError("a vector's names do not fit its numbers")
        if not steps or len(steps) % (2 * vector.size):
            raise ValueError("a vector's directions do not fit its numbers")
        return vector


def _leading_directions(centred: Floats) -> Floats:
    """Find them by subspace iteration (Halko, Martinsson and Tropp 2011), from a fixed start.

    If the sample spans too few, fixed random ones fill the rest, so that later vectors can differ.
    """
    size = centred.shape[1]
    start = np.random.default_rng(0).normal(size=(size, MOST_DIRECTIONS + _SPARE_DIRECTIONS))
    basis = start[:, : min(centred.shape)]
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    _, spreads, turns = np.linalg.svd(centred @ basis, full_matrices=False)
    found = (basis @ turns.T)[:, spreads > _NEGLIGIBLE * spreads[0]]
    directions = np.linalg.qr(np.hstack([found, start])[:, :MOST_DIRECTIONS])[0]
    return np.asarray(directions * np.where(start[:, 0] @ directions < 0, -1, 1))
