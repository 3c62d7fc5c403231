"""The columns of an arm's stored row, by name."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore._core.serving.stats import RowShape, StoredStats
from satcore._core.statistics import Statistics
from satcore._stats.families import REVENUE, Floats

Block: TypeAlias = tuple[str, int]  # a name for that many neighbouring columns

# The change detector's columns. _core/serving/stats.pxd describes them.
DETECTOR: tuple[Block, ...] = ("forgotten", 4), ("watch", 6)
# The fading columns of a `Residuals`. Those of decisions are in the row of the segment's totals,
# and those of warm starts in the arms' rows.
RESIDUALS = "residuals", "residual_squares", "largest_square"


class Columns(NamedTuple):
    """What is kept of each arm, besides its decisions that are "open" and that have been "shown".

    Attributes:
        sums: With a half-life, each has a decayed copy, whose name begins with "recent_". Without
            one, that name stands for the sum itself. A rule learns from the first two or four.
        lasting: These never decay.
        fading: These exist only in their decayed form.
    """

    sums: tuple[str, ...] = ()
    lasting: tuple[Block, ...] = ()
    fading: tuple[Block, ...] = ()

    @classmethod
    def union(cls, parts: Iterable["Columns"]) -> Self:
        return cls._make(tuple(dict.fromkeys(chain(*each))) for each in zip(*parts, strict=True))

    @classmethod
    def decode(cls, fields: Sequence[Any]) -> Self:
        sums, *blocks = fields
        return cls(tuple(sums), *(tuple(map(tuple, each)) for each in blocks))

    def covers(self, other: "Columns") -> bool:
        return all(set(own) >= set(theirs) for own, theirs in zip(self, other, strict=True))


class Layout:
    """The place of each column in a row: `rows[:, layout["sum"]]` has every arm's sum.

    `history` has the columns that a store has had, ending with today's. Columns are only ever
    added, so a stored row's width tells which it has.
    """

    def __init__(self, history: Sequence[Columns], half_life: int | None) -> None:
        self.columns, self.half_life = history[-1], half_life
        sums, lasting, fading = self.columns
        copies = [*(f"recent_{name}" for name in sums), "time"] if half_life else []
        before, after = ([(name, 1) for name in each] for each in (sums, ["shown", *copies]))
        self._blocks: dict[str, slice] = {}
        self.width = 0
        for name, size in (("open", 1), *before, *lasting, *after, *fading):
            self._blocks[name] = slice(self.width, self.width + size)
            self.width += size
        for name in sums:
            self._blocks.setdefault(f"recent_{name}", self._blocks[name])
        time = self["time"] if half_life else 0
        watch = self["forgotten"] if DETECTOR[0] in fading else 0
        places = self["shown"], self[f"recent_{sums[0]}"], time, watch
        self._shape = RowShape(self.width, len(sums), *places, half_life or 0)
        earlier = (layout_of((each,), half_life) for each in history[:-1])
        self._earlier = {each.width: each for each in earlier}
        self._moves: dict[Layout, tuple[NDArray[np.intp], NDArray[np.intp]]] = {}

    def __getitem__(self, name: str) -> int:
        return int(self._blocks[name].start)

    def span(self, first: str, last: str | None = None) -> slice:
        """Give the columns of one block, or of all from `first` up to and with `last`."""
        return slice(self._blocks[first].start, self._blocks[last or first].stop)

    def places(self, names: Iterable[str], *, recent: bool = False) -> list[int]:
        return [self[f"recent_{name}" if recent else name] for name in names]

    def new_stats(self) -> StoredStats:
        return StoredStats(self._shape)

    def dense(self, stats: StoredStats | None, size: int) -> Floats:
        """Copy a segment's rows with the ids from 0 up to `size`, with zeros where it has none."""
        rows = np.zeros((size, self.width))
        if stats is not None:
            ids, figures = stats.rows(0, size)
            rows[ids] = figures
        return rows

    def rows(self, size: int, values: Mapping[str, ArrayLike], times: ArrayLike) -> Floats:
        """Make rows with these values. With a half-life, they decay from those times.

        A value has an entry for each row or, for a block of columns, a row for each.
        A layout without residuals leaves them out, since no rule learns from them.
        """
        rows = np.zeros((size, self.width))
        for name, value in values.items():
            if name in RESIDUALS and name not in self._blocks:
                continue
            rows[:, self.span(name) if np.ndim(value) == 2 else self[name]] = value
            if self.half_life and name in self.columns.sums:
                rows[:, self[f"recent_{name}"]] = values.get(f"recent_{name}", value)
        if self.half_life:
            rows[:, self["time"]] = times
        return rows

    def decay_to(self, rows: Floats, now: Floats | float) -> None:
        """Decay rows in place, each from its own time until `now`, if there is a half-life."""
        self._shape.decay_to(rows, now)

    def widened(self, rows: Floats) -> Floats:
        """Give stored rows today's columns. Those that they lack are 0."""
        if rows.shape[1] == self.width:
            return rows
        if rows.shape[1] not in self._earlier:
            raise ValueError("its figures do not fit its columns")
        return self.moved(rows, self._earlier[rows.shape[1]])

    def moved(self, rows: Floats, source: "Layout") -> Floats:
        """Lay out rows that have some of these columns."""
        if source.columns == self.columns:
            return rows
        if source not in self._moves:
            # Where "seen" was not kept, every decision was seen in full.
            names = {"seen": "count", "recent_seen": "recent_count"}
            names |= {name: name for name in source._blocks}
            targets = np.r_[*(self.span(name) for name in names)]
            self._moves[source] = targets, np.r_[*map(source.span, names.values())]
        (targets, origins), moved = self._moves[source], np.zeros((len(rows), self.width))
        moved[:, targets] = rows[:, origins]
        return moved


def by_column(statistics: Statistics) -> dict[str, Floats]:
    """Give each arm's count, sum and any amounts, by the names of their columns."""
    amounts = () if statistics.amounts is None else statistics.amounts.T
    return dict(zip(REVENUE.columns, [*statistics.tallies.T, *amounts], strict=False))


layout_of = lru_cache(maxsize=100)(Layout)
