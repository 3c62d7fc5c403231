"""One file, sheet or data frame, as a relation that DuckDB can query.

Nothing from the user or the file becomes SQL: columns go by position, the rest as parameters.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from satcore.logs._reading import limits
from satcore.logs._reading.cell import Cell
from satcore.logs._reading.connection import Connection, interruptibly
from satcore.logs._reading.header import Header
from satcore.logs._reading.names import tidy
from satcore.logs._reading.notes import Note
from satcore.logs._reading.request import Request
from satcore.logs._reading.summaries import LABEL

Format: TypeAlias = Literal["delimited", "workbook", "typed"]

COLUMNS_SEARCHED = 100  # of those not asked for: for dates, for users, and for signs of a summary


@dataclass(frozen=True)
class Table:
    """The cells that a request asks for.

    Attributes:
        connection: The connection in which the relation can be queried.
        relation: SQL with a column for each of `cells` and `others`; `label`, the first other cell
            that holds a word such as "Total"; and `empty_row`. What is not used costs nothing.
        parameters: The values of the parameters in `relation`.
        cells: The cell of each role.
        header: The names of all the columns.
        others: By position, cells that have no role.
        columns: By role, the column's name as the table spells it.
        format: The kind of source that it came from.
        arms_in_a_row: With a column for each arm, each row of the source is this many rows here.
        stated_rows: The number of rows, if the file states it.
        notes: What the reading has had to report so far.
    """

    connection: Connection
    relation: str
    parameters: Mapping[str, object]
    cells: Mapping[str, Cell]
    header: Header
    others: Mapping[int, Cell]
    columns: Mapping[str, str]
    format: Format
    arms_in_a_row: int = 1
    stated_rows: int = 0
    notes: list[Note] = field(default_factory=list)

    def execute(self, sql: str, **parameters: object) -> list[tuple[Any, ...]]:
        connection, given = self.connection, self._used(sql, parameters)
        return interruptibly(connection, lambda: connection.execute(sql, given).fetchall())

    def fetch(self, sql: str, **parameters: object) -> dict[str, NDArray[Any]]:
        """The query's columns as arrays, in which a NULL is an arbitrary entry."""
        connection, given = self.connection, self._used(sql, parameters)
        columns = interruptibly(connection, lambda: connection.sql(sql, params=given).fetchnumpy())
        return {name: np.asarray(column) for name, column in columns.items()}

    def define_enum(self, name: str, query: str, **parameters: object) -> list[str]:
        """Make an ENUM type of a query's distinct texts, and return those in their codes' order.

        A cast to that type looks a text up exactly, and unlike a join it keeps the rows' order.
        """
        self.execute(f"CREATE OR REPLACE TEMP TABLE members AS {query}", **parameters)
        self.execute(f"CREATE OR REPLACE TEMP TYPE {name} AS ENUM (FROM members)")
        members: list[str] = self.execute(f"SELECT enum_range(NULL::{name})")[0][0]
        return members

    def name(self, text: str | None) -> str:
        """A cell's text as the name of an arm or a segment."""
        return tidy(text, typed_by_hand=self.format != "typed")

    def _used(self, sql: str, parameters: Mapping[str, object]) -> dict[str, object]:
        """The parameters that the query mentions. DuckDB refuses any other."""
        given = {**self.parameters, **parameters}
        return {name: given[name] for name in re.findall(r"\$([a-z]\w*)", sql)}


def make_table(
    connection: Connection,
    scan: str,
    parameters: Mapping[str, object],
    header: Header,
    columns: Mapping[int, Cell],
    request: Request,
    format: Format = "typed",
) -> Table:
    """The table of a scan. `columns` has its cells by their position in the header."""
    if format != "typed" and len(header.names) > limits.COLUMNS:
        raise ValueError(f"it has more than {limits.COLUMNS:,} columns, which is the limit")
    positions, arm_positions = header.positions(request), header.arm_positions(request)
    chosen = {role: columns[position] for role, position in positions.items()}
    parameters = {**parameters, "time_format": request.options.time_format}
    if arm_positions:
        parameters["arms"] = [header.names[i] for i in arm_positions]
        chosen |= _one_row_for_each_arm([columns[i] for i in arm_positions])

    not_labels = {positions.get("arm"), positions.get("count"), positions.get("reward")}
    not_labels.update(
        arm_positions, (i for role, i in positions.items() if role not in request.fields)
    )
    texts = [c.text for i, c in columns.items() if i not in not_labels and c.holds_text != "false"]
    labels = [f"if(regexp_matches({t}, '{LABEL}'), {t}, NULL)" for t in texts[:COLUMNS_SEARCHED]]
    whole_row = ", ".join(cell.text for cell in columns.values())
    selected = [f"{cell.sql} AS {role}_cell" for role, cell in chosen.items()]
    free = [i for i in columns if i not in not_labels and i not in positions.values()]
    named = set(map(header.position, request.grouping_columns))
    others = {i: columns[i] for n, i in enumerate(free) if n < COLUMNS_SEARCHED or i in named}
    selected += [f"{cell.sql} AS other{i}" for i, cell in others.items()]
    selected.append(f"coalesce({', '.join([*labels, repr('')])}) AS label")
    selected.append(rf"regexp_full_match(concat({whole_row}), '\s*') AS empty_row")
    return Table(
        connection,
        f"(SELECT {', '.join(selected)} FROM {scan})",
        parameters,
        {role: Cell(f"{role}_cell", cell.type) for role, cell in chosen.items()},
        header,
        {i: Cell(f"other{i}", cell.type) for i, cell in others.items()},
        {role: header.names[position] for role, position in positions.items()},
        format,
        len(arm_positions) or 1,
    )


def _one_row_for_each_arm(rewards: Sequence[Cell]) -> dict[str, Cell]:
    """Cells that turn a row with a column for each arm into a row for each arm."""
    if len({cell.type for cell in rewards}) > 1:
        rewards = [Cell(f"to_json({cell.sql})", "JSON") for cell in rewards]
    return {
        "arm": Cell("unnest($arms::VARCHAR[])"),
        "reward": Cell(f"unnest([{', '.join(cell.sql for cell in rewards)}])", rewards[0].type),
    }


def numbered_cells(scan: str, types: Sequence[str]) -> tuple[str, list[Cell]]:
    """The scan with its columns renamed by their position, and a cell for each."""
    cells = [Cell(f"field{i}", each) for i, each in enumerate(types)]
    return f"{scan} AS source({', '.join(cell.sql for cell in cells)})", cells


def describe(
    connection: Connection, scan: str, parameters: Mapping[str, object]
) -> tuple[list[str], list[str]]:
    """The names and the types of a scan's columns."""
    columns = connection.execute(f"DESCRIBE FROM {scan}", parameters).fetchall()
    return [column[0] for column in columns], [column[1] for column in columns]
