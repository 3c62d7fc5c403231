"""Turns a table's cells into values, and names the row that is wrong or ambiguous.

A clean table is scanned once, in parallel. Only what that scan finds suspect is looked into, by
queries that number the rows.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeAlias, TypeVar, get_args

from satcore import _checks as check
from satcore._core.values import LARGEST
from satcore.logs._reading import cells
from satcore.logs._reading.cells import Decimal
from satcore.logs._reading.names import arm_problem, tidy
from satcore.logs._reading.table import Field, Table

T = TypeVar("T")
# By role: conditions on the values, and what each says of a row. {role} is that cell's text.
Problems: TypeAlias = Mapping[str, Mapping[str, str]]

_AMBIGUITIES = {
    "number": "whose mark may set off decimals or thousands: set the decimal option to '.' or ','",
    "time": "whose day may come before or after its month: set the dayfirst option",
}


@dataclass(frozen=True)
class Options:
    """How the user says that a source is to be read. None leaves it to the source."""

    arm_type: type = str
    encoding: str = "utf-8"
    decimal: Decimal | None = None
    dayfirst: bool | None = None

    def __post_init__(self) -> None:
        if self.arm_type not in (int, str):
            raise TypeError(f"arm_type must be int or str, not {self.arm_type!r}")
        if self.decimal is not None:
            check.one_of("decimal", self.decimal, get_args(Decimal))
        if not isinstance(self.dayfirst, bool | None):
            raise TypeError(f"dayfirst must be True, False or None, not {self.dayfirst!r}")


class Scan(NamedTuple, Generic[T]):
    outcome: T
    arms: Sequence[str | None]  # the distinct cells
    flags: int  # those of all rows


UNFIT, DOUBTS_DECIMAL, DOUBTS_DAYFIRST = 1, 2, 4


@dataclass(frozen=True)
class Parser:
    table: Table
    fields: Mapping[str, Field]
    problems: Problems
    decimal: Decimal
    dayfirst: bool

    def roles(self, *kinds: str) -> list[str]:
        return [role for role in self.table.cells if self.fields[role].kind in kinds]

    def _value(self, role: str) -> str:
        cell, kind = self.table.cells[role], self.fields[role].kind
        if kind == "number":
            return cells.number(cell, self.decimal)
        return cells.time(cell, self.dayfirst) if kind == "time" else cell.sql

    def _values(self, relation: str) -> str:
        values = ", ".join(f'{self._value(role)} AS "{role}"' for role in self.table.cells)
        return f"(SELECT *, {values} FROM {relation})"

    def _checks(self, *kinds: str) -> dict[str, str]:
        """In the order of reporting."""
        checks = {}
        for role in self.roles(*kinds):
            kind = self.fields[role].kind
            huge = f' OR abs("{role}") > {LARGEST}' if kind == "number" else ""  # NaN is, too
            checks[f'"{role}" IS NULL{huge}'] = f"has a {role} that is no {kind}: {{{role}!r}}"
        for role in self.roles(*kinds):
            checks |= self.problems.get(role, {})
        return checks

    @property
    def relation(self) -> str:
        """Each role's value, and `flags`."""
        table = self.table
        tests = {
            UNFIT: list(self._checks("number", "time")),
            DOUBTS_DECIMAL: [
                cells.doubts_decimal(table.cells[role], table.delimiter)
                for role in self.roles("number")
            ],
            DOUBTS_DAYFIRST: [cells.doubts_dayfirst(table.cells[r]) for r in self.roles("time")],
        }
        flags = " + ".join(
            f"CASE WHEN {' OR '.join(each)} THEN {flag} ELSE 0 END"
            for flag, each in tests.items()
            if each
        )
        roles = ", ".join(f'"{role}"' for role in table.cells)
        return f"(SELECT {roles}, ({flags})::UTINYINT AS flags FROM {self._values(table.relation)})"

    def _find(
        self, condition: str, extra: str, until: float = math.inf, **parameters: object
    ) -> "_Row | None":
        """The first row that is not blank and meets the condition."""
        table = self.table
        limit = "" if until == math.inf else f"LIMIT {until}"
        numbered = f"(SELECT *, row_number() OVER () AS number FROM {table.relation} {limit})"
        texts = ", ".join(cell.text for cell in table.cells.values())
        for number, found, *row in table.execute(
            f"""SELECT number, {extra}, {texts} FROM {self._values(numbered)}
                WHERE CASE WHEN {condition} THEN NOT {table.blank} END LIMIT 1""",
            **parameters,
        ):
            tidied = [tidy(text, table.delimiter is not None) for text in row]
            return _Row(number, found, dict(zip(table.cells, tidied, strict=True)), table)
        return None

    def _first_unfit(self, kind: str, until: float = math.inf) -> float:
        row = self._find(" OR ".join(self._checks(kind)), "NULL", until)
        return math.inf if row is None else row.number

    def choose(self, other: "Parser", kind: str, all_fit: bool) -> "Parser":
        """The one under which the cells of that kind make sense for longer."""
        own = math.inf if all_fit else self._first_unfit(kind)
        others = other._first_unfit(kind, until=own)
        if own != math.inf or others != math.inf:
            return self if others <= own else other
        for role in self.roles(kind):
            if row := self._find(f'"{role}" <> {other._value(role)}', "NULL"):
                raise ValueError(f"{row} has {row.texts[role]}, {_AMBIGUITIES[kind]}")
        return self

    def refuse_unfit(self, bad_arms: Collection[str], arm_type: type) -> None:
        """It returns if only blank rows are unfit."""
        checks = self._checks("number", "time")
        which = " ".join(f"WHEN {test} THEN {i}" for i, test in enumerate(checks))
        arm = self.table.cells["arm"].text if "arm" in self.table.cells else "NULL"
        row = self._find(
            " OR ".join([*checks, f"list_contains($bad::VARCHAR[], coalesce({arm}, ''))"]),
            f"CASE {which} END",
            bad=list(bad_arms),
        )
        if row is None:
            return
        problem = arm_problem(row.texts["arm"], arm_type) if "arm" in row.texts else None
        empty = [role for role in self.roles("number", "time") if not row.texts[role]]
        if problem is None and empty:
            problem = f"has an empty {empty[0]}"
        if problem is None:
            texts = {role: text[:60] for role, text in row.texts.items()}
            problem = list(checks.values())[row.found].format_map(texts)
        raise ValueError(f"{row} {problem}")


class _Row(NamedTuple):
    number: int
    found: int
    texts: dict[str, str]
    table: Table

    def __str__(self) -> str:
        where = ", counting from 1" if self.table.delimiter is None else " below the header"
        arm = f" (arm {self.texts['arm'][:60]!r})" if self.texts.get("arm") else ""
        return f"row {self.number}{where}{arm}" + "," * (self.table.delimiter is None)


def parse(
    table: Table,
    fields: Mapping[str, Field],
    problems: Problems,
    options: Options,
    scan: Callable[[Parser], Scan[T]],
) -> T:
    """The outcome of the last `scan`, which reads all of the parser's relation.

    Any row that it saw flagged UNFIT is blank.
    """
    parser = first = Parser(table, fields, problems, options.decimal or ".", bool(options.dayfirst))
    scanned = scan(parser)
    table.refuse_broken_lines()
    all_fit = not scanned.flags & UNFIT
    if options.decimal is None and scanned.flags & DOUBTS_DECIMAL:
        parser = parser.choose(replace(parser, decimal=","), "number", all_fit)
    if options.dayfirst is None and scanned.flags & DOUBTS_DAYFIRST:
        parser = parser.choose(replace(parser, dayfirst=True), "time", all_fit)
    if parser is not first:
        scanned = scan(parser)
    delimited = table.delimiter is not None
    bad = [arm or "" for arm in scanned.arms if arm_problem(tidy(arm, delimited), options.arm_type)]
    if bad or scanned.flags & UNFIT:
        parser.refuse_unfit(bad, options.arm_type)
    return scanned.outcome
