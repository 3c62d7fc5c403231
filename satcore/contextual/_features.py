"""The features of a context or an item, and how each becomes numbers."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._core.contextual.encoding import Encoder, category_of, is_missing, number_of, type_of
from satcore._core.contextual.scaling import scaling_of
from satcore._core.values import LARGEST
from satcore._memory import read_list
from satcore._state import Body
from satcore.contextual._columns import Column, Columns, Context, Contexts, columns_of, numbered

_MOST_NUMBERED = 1_000_000
_LEAST_LIMIT = 10.0


class _Feature(NamedTuple):
    name: str
    centre: float = 0.0
    scale: float = 1.0
    limit: float = 1e12  # in scales from the centre
    categories: tuple[str, ...] | None = None
    missing: float | None = None  # what a missing number stands for, unless that is the centre


class Features:
    """Says what a context holds. It never changes, and `from_sample` makes one.

    A number is centred and scaled. It is clipped at 10 scales, or at twice the sample's farthest,
    so that one wild value cannot ruin a model. A missing one is the centre, or 0 if the sample
    leaves out its zeros. A category has a weight of its own, however its letters are cased; one
    that is unseen or missing is "other". `Features(n)` is n numbers in any units, which the model
    scales as it learns. Their names are x0, x1 and so on.

    >>> users = Features.from_sample([{"age": 20, "country": "de"}, {"age": 40, "country": "fr"}])
    >>> users.encode({"age": 50, "country": "fr"})  # the age; then other, de and fr
    array([2., 0., 0., 1.])
    """

    def __init__(self, n: int) -> None:
        self._set_up(map(_Feature, numbered(check.whole("features", n, 0, _MOST_NUMBERED))))

    def _set_up(self, features: Iterable[_Feature]) -> None:
        self._features = tuple(features)
        self._encoder = self._new_encoder("the context")

    @classmethod
    def _of(cls, features: Iterable[_Feature]) -> Self:
        made = cls.__new__(cls)
        made._set_up(features)
        return made

    @cached_property
    def _item_encoder(self) -> Encoder:
        return self._new_encoder("an item")

    def _new_encoder(self, subject: str) -> Encoder:
        own = self._features
        names, categories = tuple(f.name for f in own), [f.categories for f in own]
        numbers = [f.centre for f in own], [f.scale for f in own], [f.limit for f in own]
        return Encoder(names, *numbers, [f.missing for f in own], categories, subject)

    @classmethod
    def from_sample(cls, sample: Contexts, *, categorical: Iterable[str | int] = ()) -> Self:
        """Fix the centres, the scales and the categories from typical contexts.

        Args:
            sample: A pandas, Polars or Arrow frame, dicts, a dict of columns, or a 2-D array.
            categorical: The features whose numbers are categories, by name or by position. Text
                always is.
        """
        return cls._fitted(columns_of(sample, "the sample"), categorical)

    @classmethod
    def _fitted(cls, sample: Columns, categorical: Iterable[str | int] = ()) -> Self:
        if not sample.rows:
            raise ValueError("the sample has no rows")
        if isinstance(categorical, str):
            raise TypeError(f"categorical must be a list of names, such as [{categorical!r}]")
        names, marked = list(sample.by_name), set()
        for each in read_list("categorical", categorical):
            if isinstance(each, str) and each not in names:
                raise ValueError(f"categorical names {each!r}, which the sample lacks")
            is_name = isinstance(each, str)
            marked.add(each if is_name else names[check.whole("a column", each, 0, len(names) - 1)])
        return cls._of(
            _fit(name, column, name in marked, name in sample.left_out)
            for name, column in sample.by_name.items()
        )

    @cached_property
    def _is_unscaled(self) -> bool:
        """Whether these are plain numbers that no sample has described."""
        return all(f == _Feature(f.name) for f in self._features)

    def _scaled_to(self, rows: NDArray[np.float64]) -> Self:
        """Give those of these plain numbers a centre and a scale whose values here need one."""
        return self._of(
            _Feature(name, *scaling_of(column))
            for name, column in zip(self.names, rows.T, strict=True)
        )

    @property
    def names(self) -> tuple[str, ...]:
        """The features' names, in the order in which an array gives their values."""
        return self._encoder.names

    @property
    def categories(self) -> Mapping[str, tuple[str, ...]]:
        """The known categories of each feature that has any, as text."""
        known = {f.name: f.categories for f in self._features if f.categories is not None}
        return MappingProxyType(known)

    @property
    def width(self) -> int:
        """How many numbers a context becomes."""
        return self._encoder.width - 1

    def encode(self, context: Context) -> NDArray[np.float64]:
        """Give the numbers that a model sees for a context."""
        return self._encoder.encode_one(context)[1:]

    def _decode(self, numbers: NDArray[np.float64]) -> dict[str, object]:
        """Give a context that `encode` turns into those numbers."""
        context: dict[str, object] = {}
        for each in self._features:
            if each.categories is None:
                context[each.name], numbers = each.centre + each.scale * numbers[0], numbers[1:]
            else:
                own, numbers = np.split(numbers, [1 + len(each.categories)])
                context[each.name] = (None, *each.categories)[own.argmax()]
        return context

    def _encode_all(
        self, contexts: Columns, subject: str, *, spare: int = 0, may_have_more: bool = False
    ) -> NDArray[np.float64]:
        """Give a row for each context: the constant 1, its numbers, and `spare` zeros.

        With `may_have_more`, other columns are ignored, but none of the features may be lacking.
        """
        encoder, names = self._new_encoder(subject), self.names
        width = encoder.width + spare
        check.fits_in_memory(f"{contexts.rows:,} encoded contexts", 8 * contexts.rows * width)
        columns = self._own_columns(contexts, encoder, subject, may_have_more)
        rows = np.zeros((contexts.rows, width))
        rows[:, 0] = 1
        for place, name in enumerate(names):
            column = columns[name] if name in columns else np.full(contexts.rows, np.nan)
            encoder.encode_column(place, column, rows)
        return rows

    def _own_columns(
        self, contexts: Columns, encoder: Encoder, subject: str, may_have_more: bool
    ) -> Mapping[str, Column]:
        """Match columns by name; or by position, if they or the features have no names."""
        names, columns = self.names, contexts.by_name
        is_unnamed = names == numbered(len(names)) and columns.keys().isdisjoint(names)
        if contexts.rows and (
            not contexts.has_names or (is_unnamed and len(columns) == len(names))
        ):
            if len(columns) != len(names):
                encoder.in_order([None] * len(columns))  # raises
            return dict(zip(names, columns.values(), strict=True))
        for name in () if may_have_more else columns:
            encoder.place_of(name)
        if may_have_more and (lacking := [name for name in names if name not in columns]):
            raise ValueError(f"{subject} lacks the feature {lacking[0]!r}")
        return columns

    def _count_unknown(self, name: str, values: Column) -> int:
        """Count the values of a feature with categories that are taken for "other"."""
        own = Encoder((name,), [0], [1], [1], [None], [self.categories[name]], "the log")
        counts = Counter(values.tolist())
        return sum(count for value, count in counts.items() if own.encode_one([value])[1])

    def _describe(self) -> list[Body]:
        return [
            {"name": f.name, "centre": f.centre, "scale": f.scale, "limit": f.limit}
            | ({} if f.missing is None else {"missing": f.missing})
            if f.categories is None
            else {"name": f.name, "categories": list(f.categories)}
            for f in self._features
        ]

    @classmethod
    def _from_description(cls, saved: Sequence[Body]) -> Self:
        return cls._of(map(_read_feature, saved))

    def __getstate__(self) -> Body:
        return {"features": self._describe()}

    def __setstate__(self, state: Body) -> None:
        self._set_up(map(_read_feature, state["features"]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Features) and self._features == other._features

    def __hash__(self) -> int:
        return hash(self._features)

    def __repr__(self) -> str:
        if "_features" not in vars(self):
            return object.__repr__(self)
        shown = [
            repr(f.name) + ("" if f.categories is None else f" ({len(f.categories):,} categories)")
            for f in self._features[:8]
        ]
        more = [f"and {len(self.names) - 8:,} more"] if len(self.names) > 8 else []
        return f"<Features: {', '.join([*shown, *more]) or 'none'}>"


def checked_features(name: str, features: object) -> Features:
    if isinstance(features, Features):
        return features
    if not isinstance(features, int | np.integer):
        raise TypeError(
            f"{name} must be a number or come from Features.from_sample, not be a "
            f"{type(features).__name__}"
        )
    return Features(check.whole(name, features, 0, _MOST_NUMBERED))


def _read_feature(saved: Body) -> _Feature:
    name = check.text("a feature's name", saved["name"])
    if "categories" in saved:
        known = tuple(check.text("a category", each) for each in saved["categories"])
        return _Feature(name, categories=known)
    centre, scale = check.real("centre", saved["centre"]), check.positive("scale", saved["scale"])
    missing = check.real("missing", saved["missing"]) if "missing" in saved else None
    return _Feature(name, centre, scale, check.positive("limit", saved["limit"]), missing=missing)


def _fit(name: str, column: Column, is_marked: bool, is_left_out: bool) -> _Feature:
    rows = len(column)
    if column.dtype == object or is_marked:
        present = [value for value in column.tolist() if not is_missing(value)]
        texts = [value for value in present if isinstance(value, str)]
        if is_marked or (texts and len(texts) == len(present)):
            return _Feature(name, categories=_categories(name, present))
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
    return _Feature(name, centre, spread, max(2 * farthest, _LEAST_LIMIT), missing=missing)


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
