"""The features of a context or an item, and how they become numbers."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._core.contextual.encoding import Encoder
from satcore._core.contextual.scaling import scaling_of
from satcore._memory import read_list
from satcore._state import Body
from satcore.contextual._columns import Column, Columns, Context, Contexts, columns_of, numbered
from satcore.contextual._feature import Feature, fit, numbered_vectors, vectors_from_text

_MOST_NUMBERED = 1_000_000


class Encoded(NamedTuple):
    """A row of inputs for each context, and the count of each feature's unknown categories."""

    inputs: NDArray[np.float64]
    unknown: dict[tuple[str, str], int]


class Features:
    """Describes what a context holds, and how it becomes numbers. It never changes.

    `from_sample` makes one from typical contexts. `Features(n)` stands for n numbers in any units,
    named x0, x1 and so on, which the model scales as it learns.

    - A number becomes its distance from the sample's mean, in standard deviations. It is clipped at
      10 deviations, or at twice the sample's largest distance if that is more. A missing number
      counts as the mean.
    - A category has its own weight. Case is ignored, unless the sample has both spellings. An
      unknown or missing category counts as "other".
    - A vector of up to 4,096 numbers, such as an embedding, is projected onto the 32 directions in
      which the sample varies most. A missing vector counts as the sample's mean. In a log, a vector
      is the text of a JSON list.

    A value is missing if it is None or NaN, or if its key is left out. An unknown key, an infinite
    number, text in place of a number, or a vector of another length raises an error and changes
    nothing. A context may be personal data, so errors and warnings name the feature and the value's
    type, but never the value.

    Sparse data leaves out its zeros. So if a feature has gaps in the sample and is never 0, a
    missing number counts as 0 in two cases. The first is a feature with only one value, as in
    `{"member": 1}` beside `{}`. The second is a feature that looks like a count or an amount: its
    key is left out and never None, and its smallest value is 1 or within half a deviation of 0.

    If a model would otherwise be too large, a run of over 32 numbered columns, such as `e0` to
    `e383` or the columns of a 2-D array, is taken as one vector. If the model is still too large,
    vectors get fewer directions, down to 8.

    >>> users = Features.from_sample([{"age": 20, "country": "de"}, {"age": 40, "country": "fr"}])
    >>> users.encode({"age": 50, "country": "fr"})  # the age; then other, de and fr
    array([2., 0., 0., 1.])
    """

    # The same features with any long run of numbered ones as a vector, for a model that would
    # otherwise be too large. It is None if there is no such run.
    _with_vectors: "Features | None" = None

    def __init__(self, n: int) -> None:
        self._set_up(map(Feature, numbered(check.whole("features", n, 0, _MOST_NUMBERED))))

    def _set_up(self, features: Iterable[Feature], width: int = 0) -> None:
        """Features without columns get the next ones. `width` allows for unused columns."""
        placed, first = [], 1
        for each in features:
            placed.append(each if each.columns else each.at(first))
            first += each.width
        columns = [column for each in placed for column in each.columns]
        if len(set(columns)) < len(columns):
            raise ValueError("two features have the same column")
        self._features, self._width = tuple(placed), width or first - 1
        self._encoder = self._new_encoder("the context")

    @classmethod
    def _of(cls, features: Iterable[Feature], width: int = 0) -> Self:
        made = cls.__new__(cls)
        made._set_up(features, width)
        return made

    @cached_property
    def _item_encoder(self) -> Encoder:
        return self._new_encoder("an item")

    def _new_encoder(self, subject: str) -> Encoder:
        fields = [field for each in self._features for field in each.fields()]
        return Encoder(fields, 1 + self._width, subject)

    @classmethod
    def from_sample(cls, sample: Contexts, *, categorical: Iterable[str | int] = ()) -> Self:
        """Fix the centres, the scales, the first categories and any directions from contexts.

        Args:
            sample: Typical contexts: a pandas, Polars or Arrow frame, dicts, a dict of columns, or
                a dense or sparse 2-D array.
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
        features = [
            fit(name, column, name in marked, name in sample.left_out)
            for name, column in sample.by_name.items()
        ]
        made = cls._of(features)
        if len(fewer := list(numbered_vectors(features, sample))) < len(features):
            made._with_vectors = cls._of(fewer)
        return made

    @cached_property
    def _is_unscaled(self) -> bool:
        """Whether these are plain numbers that no sample has described."""
        return {f._replace(name="", columns=()) for f in self._features} == {Feature("")}

    def _scaled_to(self, rows: NDArray[np.float64]) -> Self:
        """Give those of these plain numbers a centre and a scale whose values here need one."""
        made = self._of(
            Feature(name, *scaling_of(column))
            for name, column in zip(self.names, rows.T, strict=True)
        )
        sample = columns_of(rows, "items")
        if len(fewer := list(numbered_vectors([*made._features], sample))) < len(made._features):
            made._with_vectors = self._of(fewer)
        return made

    def _narrowed(self, directions: int) -> "Features":
        """Give these features with at most that many directions for each long vector."""
        own = self._with_vectors or self
        narrow = [
            f._replace(vector=f.vector.narrowed(directions)) if f.vector else f
            for f in own._features
        ]
        if narrow == list(own._features):
            return own
        return self._of(f._replace(columns=()) for f in narrow)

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
        return self._width

    def encode(self, context: Context) -> NDArray[np.float64]:
        """Give the numbers that a model sees for a context."""
        return self._encoder.encode_one(context)[1:]

    def _decode(self, entries: NDArray[np.float64]) -> dict[str, object]:
        """Give a context that becomes those entries, of which the first is the constant."""
        decoded = (each.decode(entries[list(each.columns)]) for each in self._features)
        return {name: value for each in decoded for name, value in each.items()}

    def _encode_all(
        self, contexts: Columns, subject: str, *, spare: int = 0, may_have_more: bool = False
    ) -> Encoded:
        """Give a row for each context: the constant 1, its numbers, and `spare` zeros.

        With `may_have_more`, other columns are ignored. Some of the features may be lacking, as in
        a log from before they were added, but not all.
        """
        width = 1 + self.width + spare
        check.fits_in_memory(f"{contexts.rows:,} encoded contexts", 8 * contexts.rows * width)
        columns = self._own_columns(contexts, subject, may_have_more)
        rows = np.zeros((contexts.rows, width))
        return Encoded(rows, self._encoder.encode_columns(columns, rows, 0))

    def _own_columns(self, contexts: Columns, subject: str, may_have_more: bool) -> list[Column]:
        """Give a column for each name. They match by position if they or the features have none."""
        names, columns, encoder = self.names, dict(contexts.by_name), self._new_encoder(subject)
        is_unnamed = names == numbered(len(names)) and columns.keys().isdisjoint(names)
        if contexts.rows and (
            not contexts.has_names or (is_unnamed and len(columns) == len(names))
        ):
            if len(names) == 1 < len(columns) and encoder.has_vectors:
                return [np.fromiter(np.column_stack([*columns.values()]), object, contexts.rows)]
            if len(columns) != len(names):
                encoder.in_order([None] * len(columns))  # raises
            return list(columns.values())
        for name in () if may_have_more else columns:
            encoder.place_of(name)
        if may_have_more and names and columns.keys().isdisjoint(names):
            raise ValueError(f"{subject} lacks the feature {names[0]!r}")
        for each in self._features if may_have_more else ():
            if each.vector is not None and not each.parts and each.name in columns:
                columns[each.name] = vectors_from_text(each.name, columns[each.name])
        blank = np.full(contexts.rows, np.nan)
        return [columns.get(name, blank) for name in names]

    def _require_all(self, contexts: Columns, subject: str) -> None:
        """Refuse contexts that have only some of the features."""
        lacking = [name for name in self.names if name not in contexts.by_name]
        if contexts.has_names and 0 < len(lacking) < len(self.names):
            raise ValueError(f"{subject} lacks the feature {lacking[0]!r}")

    def _count_unknown(self, name: str, values: Column) -> int:
        """Count the values of a feature with categories that are taken for "other"."""
        own = self._of([Feature(name, categories=self.categories[name])])._encoder
        counts = Counter(values.tolist())
        return sum(count for value, count in counts.items() if own.encode_one([value])[1])

    def _describe(self) -> list[Body]:
        firsts = np.cumsum([1, *(each.width for each in self._features)]).tolist()
        return [each.describe(first) for each, first in zip(self._features, firsts, strict=False)]

    @classmethod
    def _from_description(cls, saved: Sequence[Body]) -> Self:
        return cls._of(map(Feature.from_description, saved))

    def __getstate__(self) -> Body:
        return {"features": self._describe(), "width": self._width, "other": self._with_vectors}

    def __setstate__(self, state: Body) -> None:
        self._set_up(map(Feature.from_description, state["features"]), state.get("width", 0))
        self._with_vectors = state.get("other")

    def __eq__(self, other: object) -> bool:
        return other is self or (
            isinstance(other, Features)
            and (self._width, self._features) == (other._width, other._features)
        )

    def __hash__(self) -> int:
        return hash(self._features)

    def __repr__(self) -> str:
        if "_features" not in vars(self):
            return object.__repr__(self)
        shown = [
            repr(f.name)
            + ("" if f.categories is None else f" ({len(f.categories):,} categories)")
            + ("" if f.vector is None else f" ({f.vector.size:,} numbers)")
            for f in self._features[:8]
        ]
        more = [f"and {len(self._features) - 8:,} more"] if len(self._features) > 8 else []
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
