"""One feature of a context or an item: how it is fitted to a sample, and how it is saved."""

import json
import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._core.contextual.context import Field
from satcore._core.contextual.encoding import (
    category_of,
    is_missing,
    is_vector,
    number_of,
    type_of,
)
from satcore._core.contextual.projection import LONGEST_VECTOR, numbers_of
from satcore._core.values import LARGEST
from satcore._state import Body
from satcore.contextual._columns import Column, Columns
from satcore.contextual._vectors import MOST_DIRECTIONS, Vector

_LEAST_LIMIT = 10.0
_VECTOR_LIMIT = 30.0  # The scale is that of a typical direction, and the first ones are wider.


class Arrival(NamedTuple):
    """A category that the sample lacked.

    Attributes:
        sightings: How often it had been seen when it got its column.
        turn: If another category made way for it, the number of that exchange; and else 0.
    """

    sightings: int
    turn: int


class Feature(NamedTuple):
    """A number, a category or a vector.

    Attributes:
        name: For a vector whose numbers have names, the first of those.
        centre: What is taken off a number.
        scale: What it is then divided by.
        limit: The size at which an entry is clipped.
        categories: Those that have a column, or None if it is no category.
        missing: What a missing number stands for, unless that is the centre.
        vector: How a vector becomes entries, or None if it is none.
        arrivals: One for each of the last categories.
        columns: Those of its entries, after the constant's 0. A category's first is for "other".
    """

    name: str
    centre: float = 0.0
    scale: float = 1.0
    limit: float = 1e12
    categories: tuple[str, ...] | None = None
    missing: float | None = None
    vector: Vector | None = None
    arrivals: tuple[Arrival, ...] = ()
    columns: tuple[int, ...] = ()

    @property
    def width(self) -> int:
        return 1 + len(self.categories or ()) if self.vector is None else self.vector.width

    @property
    def kind(self) -> str:
        """What it is, in words for a message."""
        if self.vector is not None:
            return f"a vector of {self.vector.size:,} numbers" + " with names" * bool(self.parts)
        return "a number" if self.categories is None else "a category"

    @property
    def parts(self) -> tuple[str, ...]:
        return () if self.vector is None else self.vector.parts

    def at(self, first: int) -> Self:
        """Give it the columns from that one on."""
        return self._replace(columns=tuple(range(first, first + self.width)))

    def fields(self) -> list[Field]:
        own = Field(self.name, self.columns[0], self.centre, self.scale, self.limit, self.missing)
        if self.categories is not None:
            columns = dict(zip(self.categories, self.columns[1:], strict=True))
            if len(columns) != len(self.categories):
                raise ValueError("a category is repeated")
            return [own._replace(categories=columns)]
        if self.vector is None:
            return [own]
        label = f"{self.name} to {self.parts[-1]}" if self.parts else self.name
        own = own._replace(projection=self.vector.projection(label))
        return [own._replace(name=name, part=i) for i, name in enumerate(self.parts)] or [own]

    def decode(self, entries: NDArray[np.float64]) -> dict[str, object]:
        """Give values, by name, that become these entries of its columns."""
        if self.categories is not None:
            return {self.name: (None, *self.categories)[entries.argmax()]}
        if self.vector is None:
            return {self.name: self.centre + self.scale * entries[0]}
        numbers = self.vector.centre + entries @ self.vector.inverse
        return dict(zip(self.parts, numbers.tolist(), strict=False)) or {self.name: numbers}

    def describe(self, first: int) -> Body:
        """Give it as JSON can hold it. Its columns go without saying if they start at `first`."""
        described: dict[str, object] = {"name": self.name}
        if self.vector is not None:
            described["vector"] = self.vector.describe()
        elif self.categories is not None:
            described["categories"] = list(self.categories)
        else:
            described |= {"centre": self.centre, "scale": self.scale, "limit": self.limit}
        optional = {
            "missing": self.missing,
            "arrivals": list(map(list, self.arrivals)) or None,
            "columns": None if self == self.at(first) else list(self.columns),
        }
        return described | {name: each for name, each in optional.items() if each is not None}

    @classmethod
    def from_description(cls, saved: Body) -> "Feature":
        name = check.text("a feature's name", saved["name"])
        if "vector" in saved:
            found = cls(name, limit=_VECTOR_LIMIT, vector=Vector.from_description(saved["vector"]))
        elif "categories" in saved:
            known = tuple(check.text("a category", each) for each in saved["categories"])
            arrivals = tuple(
                Arrival(check.whole("sightings", sightings, 0), check.whole("turn", turn, 0))
                for sightings, turn in saved.get("arrivals", ())[: len(known)]
            )
            found = cls(name, categories=known, arrivals=arrivals)
        else:
            scale, limit = (check.positive(each, saved[each]) for each in ("scale", "limit"))
            missing = check.real("missing", saved["missing"]) if "missing" in saved else None
            found = cls(name, check.real("centre", saved["centre"]), scale, limit, missing=missing)
        columns = tuple(check.whole("a column", each, 1) for each in saved.get("columns", ()))
        if len(columns) not in (0, found.width):
            raise ValueError(f"the columns of the feature {name!r} do not fit it")
        return found._replace(columns=columns)


def vectors_from_text(name: str, column: Column) -> Column:
    """Read a log's column of vectors, which holds them as the text of JSON lists."""
    try:
        found = (json.loads(v) if isinstance(v, str) and v.strip() else v for v in column.tolist())
        return np.fromiter(found, object, len(column))
    except (ValueError, RecursionError):
        raise ValueError(
            f"the feature {name!r} must hold lists of numbers, like [0.1, 2]"
        ) from None


def numbered_vectors(features: list[Feature], sample: Columns) -> Iterator[Feature]:
    """Give the features with each long run of numbered ones, such as e0 to e383, as one vector."""

    def stem_of(feature: Feature) -> str | None:
        found = re.fullmatch(r"(.*?)\d+", feature.name[-100:])
        return found[1] if found and feature.kind == "a number" else None

    for stem, group in groupby(features, stem_of):
        run = list(group)
        if stem is None or not MOST_DIRECTIONS < len(run) <= LONGEST_VECTOR:
            yield from run
            continue
        step, names = 1 + sample.rows // 4096, tuple(each.name for each in run)
        rows = [
            own[::step] if own.dtype != object else [number_of(v, name) for v in own[::step]]
            for name, own in ((name, sample.by_name[name]) for name in names)
        ]
        vector = Vector.fitted(np.array(rows, np.float64).T, names)
        yield Feature(names[0], limit=_VECTOR_LIMIT, vector=vector)


def _fit_vector(name: str, values: list[object]) -> Feature:
    size, step = len(numbers_of(values[0], name)), 1 + len(values) // 4096
    rows = []
    for number, value in enumerate(values):
        if len(numbers := numbers_of(value, name)) != size or not size:
            raise ValueError(
                f"the feature {name!r} must have vectors of one length above 0, but it has some of "
                f"{size:,} and of {len(numbers):,} numbers"
            )
        if (np.abs(numbers) > LARGEST).any():
            raise ValueError(f"the feature {name!r} must be finite and within {LARGEST:g} of 0")
        rows += [numbers] * (number % step == 0)
    return Feature(name, limit=_VECTOR_LIMIT, vector=Vector.fitted(np.array(rows)))


def fit(name: str, column: Column, is_marked: bool, is_left_out: bool) -> Feature:
    rows = len(column)
    if column.dtype == object or is_marked:
        present = [value for value in column.tolist() if not is_missing(value)]
        texts = [value for value in present if isinstance(value, str)]
        if not is_marked and present and is_vector(present[0]):
            return _fit_vector(name, present)
        if is_marked or (texts and len(texts) == len(present)):
            return Feature(name, categories=_categories(name, present))
        if texts:
            raise ValueError(
                f"the feature {name!r} has both numbers and text: make the text None if it stands "
                "for a missing number, or name the feature in categorical"
            )
        column = np.array([number_of(value, name) for value in present])
    numbers = column[~np.isnan(column)]
    if not numbers.size:
        raise ValueError(f"the feature {name!r} has no value in the sample")
    if np.abs(numbers).max() > LARGEST:
        raise ValueError(f"the feature {name!r} must be a finite number within {LARGEST:g} of 0")
    centre, spread = float(numbers.mean()), float(numbers.std())
    if spread <= max(1e-12 * abs(centre), 1e-100):  # it is constant, so only its size can tell
        spread = max(abs(centre), 1.0)
    farthest = float(np.abs(numbers - centre).max()) / spread
    missing = 0.0 if len(numbers) < rows and _lacks_its_zeros(numbers, is_left_out) else None
    return Feature(name, centre, spread, max(2 * farthest, _LEAST_LIMIT), missing=missing)


def _lacks_its_zeros(numbers: NDArray[np.float64], is_left_out: bool) -> bool:
    """Tell whether the gaps among a feature's numbers stand for 0, as they do in sparse data.

    They do for a flag, which has only one value and would otherwise say nothing. They also do where
    keys are left out and the numbers come close to 0 without reaching it, as counts and amounts do.
    """
    least = np.abs(numbers).min()
    is_near = least == 1 or least <= numbers.std() / 2
    return bool(least > 0 and (not np.ptp(numbers) or (is_left_out and is_near)))


def _categories(name: str, values: list[object]) -> tuple[str, ...]:
    known = set()
    for value in values:
        if (category := category_of(value)) is None:
            raise TypeError(
                f"the feature {name!r} must be text or a finite number, not {type_of(value)}"
            )
        known.add(category)
    return tuple(sorted(known))
