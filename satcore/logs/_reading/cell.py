"""A column's cell, as SQL names it."""

import re
from collections import defaultdict
from typing import NamedTuple

_NUMERIC_TYPES = ("BOOLEAN", "FLOAT", "DOUBLE", "DECIMAL")


class Cell(NamedTuple):
    sql: str
    type: str = "VARCHAR"

    @property
    def text(self) -> str:
        """SQL for the cell as text. A JSON string loses its quotation marks."""
        if self.type == "JSON":
            return f"CASE WHEN {self.holds_text} THEN {self.sql} ->> '$' ELSE {self.sql}::TEXT END"
        return f"{self.sql}::VARCHAR"

    @property
    def holds_text(self) -> str:
        """SQL for whether the cell was written as text. JSON says so for each cell."""
        if self.type == "JSON":
            return f"""starts_with({self.sql}, '"')"""
        return "false" if self.is_numeric or self.is_dated else "true"

    @property
    def is_numeric(self) -> bool:
        return self.type.endswith(("INT", "INTEGER")) or self.type.startswith(_NUMERIC_TYPES)

    @property
    def is_dated(self) -> bool:
        return self.type.startswith(("TIMESTAMP", "DATE"))


def with_steps(relation: str, steps: dict[str, str]) -> str:
    """The relation with a further column for each step, which may use the steps before it.

    A step that uses another is a query further out, so that DuckDB computes that one only once.
    Steps that use none of each other share a query, since a file may have hundreds of features.
    """
    depths: dict[str, int] = {}
    queries: defaultdict[int, list[str]] = defaultdict(list)
    for name, expression in steps.items():
        used = (depths[word] for word in re.findall(r"\w+", expression) if word in depths)
        depths[name] = 1 + max(used, default=0)
        queries[depths[name]].append(f'{expression} AS "{name}"')
    for _, columns in sorted(queries.items()):
        relation = f"(SELECT *, {', '.join(columns)} FROM {relation})"
    return relation
