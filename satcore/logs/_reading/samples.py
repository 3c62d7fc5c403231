"""A sample of a table's rows, by which the meaning of its other columns is told."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple, Self

from satcore._text import words_in
from satcore.logs._reading import limits
from satcore.logs._reading.cell import Cell
from satcore.logs._reading.table import Table

ROWS_SAMPLED = 10_240
NO_VALUE = "", "-", "na", "n/a", "nan", "null", "none"

Texts = tuple[str | None, ...]


class Column:
    """The sample of one column."""

    def __init__(self, name: str, cell: Cell, texts: Texts) -> None:
        self.name, self.words, self.cell, self.texts = name.strip(), words_in(name), cell, texts

    @cached_property
    def distinct(self) -> list[str]:
        """Its values in the order in which they first come, without blanks and words like NA."""
        values = dict.fromkeys(self.texts)
        return [text for text in values if text and (len(text) > 4 or text.lower() not in NO_VALUE)]

    @cached_property
    def filled(self) -> list[str]:
        known = set(self.distinct)
        return [text for text in self.texts if text in known]

    @property
    def is_full(self) -> bool:
        return len(self.filled) >= max(0.9 * len(self.texts) - 1, 1)

    def is_mostly(self, pattern: re.Pattern[str]) -> bool:
        """Tell whether its cells have a form. The cell of a summary row may lack it."""
        some = self.distinct[:: len(self.distinct) // 20 + 1]
        fitting = sum(bool(pattern.fullmatch(text)) for text in some)
        return fitting > 0 and fitting >= len(some) - 1 - len(some) // 10


class Sample(NamedTuple):
    """A table's first rows. `is_whole` says that it has no others."""

    arms: Texts
    rewards: Texts
    counts: Texts | None
    columns: dict[int, Column]  # by position
    is_whole: bool

    @classmethod
    def of(cls, table: Table, cells: Mapping[int, Cell], *, of_two_arms: bool = False) -> Self:
        """Sample the table's first rows.

        With `of_two_arms`, half of the sample is the first rows that have another arm.
        """
        roles = [table.cells.get(role, Cell("NULL")) for role in ("arm", "reward", "count")]
        texts = ", ".join(f"coalesce({cell.text}, '')" for cell in (*roles, *cells.values()))
        query, size = f"SELECT {texts} FROM {table.relation}", ROWS_SAMPLED // (1 + of_two_arms)
        rows = table.execute(f"{query} LIMIT {size}", buffer=2 * limits.ROW_BYTES)
        is_whole = len(rows) < size
        if of_two_arms:
            query += f" WHERE {roles[0].text} <> $first LIMIT {size}"
            rows += table.execute(query, first=rows[-1][0])
        arms, rewards, counts, *others = (
            zip(*rows, strict=True) if rows else [()] * (3 + len(cells))
        )
        columns = {
            i: Column(table.header.names[i], cell, own)
            for (i, cell), own in zip(cells.items(), others, strict=True)
        }
        return cls(arms, rewards, counts if "count" in table.cells else None, columns, is_whole)


def agreement(pairs: list[tuple[object, object]], shares: Counter[object]) -> float:
    """Tell how often pairs agree: 1 if always, and 0 unless that is clearly more than by chance.

    By chance, the second of a pair is drawn from the values that `shares` counts (Cohen 1960).
    """
    total = shares.total()
    chances = [shares[first] / total for first, _ in pairs]
    excess = sum(first == second for first, second in pairs) - sum(chances)
    if excess <= 3 * sum(chance * (1 - chance) for chance in chances) ** 0.5:
        return 0.0
    return excess / (len(pairs) - sum(chances))
