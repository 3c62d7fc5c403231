"""The SQL that turns a table's cells into values, and finds the row that meets a condition."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from satcore._core.values import LARGEST
from satcore.logs._reading.cell import with_steps
from satcore.logs._reading.notes import shortened
from satcore.logs._reading.numbers import doubts_decimal, is_missing, number_steps
from satcore.logs._reading.request import FEATURE, Decimal, Request
from satcore.logs._reading.table import Table
from satcore.logs._reading.times import doubts_time, occurs_twice, time_steps

# A row's flags. Each says that some further query is needed.
SKIPPED, UNFIT, REMARKED, HAS_UNIT, DOUBTS_DECIMAL, DOUBTS_TIME = (1 << bit for bit in range(6))

_YES_OR_NO = "reward", "restricted"  # the roles whose cells may be such words
_PER_CENT_IN_NAME = re.compile(r"(^|[^\d\s])\s*%")  # "CTR (%)", but not "Plays to 25%"


class Row(NamedTuple):
    """A row that a message names."""

    number: int
    texts: dict[str, str]  # its cells, by role
    table: Table

    def __str__(self) -> str:
        arm = f" (arm {shortened(self.texts['arm'])!r})" if self.texts.get("arm") else ""
        if self.table.format == "typed":
            return f"row {self.number}, counting from 1{arm},"
        return f"row {self.number} below the header{arm}"

    def sentence(self, problem: str) -> str:
        """Name the row and say its problem, in which {role} stands for that role's cell."""
        texts = {role: shortened(text) for role, text in self.texts.items()}
        return f"{self} {problem.format_map(texts)}"


@dataclass(frozen=True)
class Parser:
    """A table, and one way to read it.

    Attributes:
        table: The cells.
        request: What is asked of them.
        decimal: The decimal mark.
        dayfirst: Whether a date's day comes before its month.
        summary_key: SQL for what the type `summary_keys` lists of each row to skip, or "".
    """

    table: Table
    request: Request
    decimal: Decimal
    dayfirst: bool
    summary_key: str = ""

    MISSING_REWARD: ClassVar = (
        "set the missing option to 'zero' if that means 0, or else to 'ignore'"
    )

    def roles(self, *kinds: str) -> list[str]:
        return [role for role in self.table.cells if self.request.fields[role].kind in kinds]

    @property
    def names_per_cent(self) -> bool:
        """Whether the reward stands beside a count, in a column that is said to be per cent."""
        columns, stated = self.table.columns, self.request.options.reward_unit
        if "count" not in columns or stated is not None:
            return stated == "percent"
        return bool(_PER_CENT_IN_NAME.search(columns["reward"]))

    def steps(self, role: str, name: str) -> dict[str, str]:
        """The steps that read one role's cell, into columns whose names begin with `name`."""
        cell = self.table.cells[role]
        if self.request.fields[role].kind == "number":
            return number_steps(name, cell, self.decimal, in_any_language=role in _YES_OR_NO)
        return time_steps(name, cell, self.dayfirst, self.request.options.time_format)

    def values(self, relation: str | None = None) -> str:
        """The table with each role's value under the role's name, `no_figures` and `skipped`."""
        steps = {}
        for role in self.roles("name", "key"):
            steps[role] = f"coalesce({self.table.cells[role].text}, '')"
        for role in self.roles("number", "time"):
            steps |= self.steps(role, role)
            steps[role] = self._value(role)
        steps["no_figures"] = self._no_figures()
        steps["is_summary"] = "false"
        if self.summary_key:
            steps["is_summary"] = f"try_cast({self.summary_key} AS summary_keys) IS NOT NULL"
        steps["skipped"] = " OR ".join(["no_figures", "is_summary", *self.ignored()])
        needs_numbers = "number" in self.summary_key
        return with_steps(
            relation or (self.numbered if needs_numbers else self.table.relation), steps
        )

    def ignored(self) -> dict[str, str]:
        """Map each condition under which `missing` leaves out a row to what that row lacks."""
        cells, missing, conditions = self.table.cells, self.request.options.missing, {}
        if missing is not None and "arm" in cells:
            conditions["trim(arm, ' ' || chr(9) || chr(160)) = ''"] = "an arm"
        if missing == "ignore" and "reward" in cells:
            conditions[is_missing("reward", cells["reward"])] = "a reward"
        return conditions

    def _value(self, role: str) -> str:
        value, if_blank = f"{role}_value", self.request.fields[role].if_blank
        options = self.request.options
        if role == "reward" and "count" in self.table.cells:  # a percentage is then a rate
            plain = f"{value} * count / 100" if self.names_per_cent else value
            plain = f"{value} * count" if options.reward_unit == "rate" else plain
            value = f"CASE WHEN reward_unit = '%' THEN {value} * count ELSE {plain} END"
        if role == "reward" and options.missing == "zero":
            return f"if({is_missing(role, self.table.cells[role])}, 0, {value})"
        return value if if_blank is None else f"if({role}_blank, {if_blank}, {value})"

    def _no_figures(self) -> str:
        """SQL for whether the row holds no observation."""
        if self.request.arm_columns:
            return "false" if self.request.options.missing == "zero" else "reward_blank"
        if "count" in self.table.cells:
            return "count_blank AND coalesce(reward_blank OR reward_value = 0, false)"
        blanks = [f"{role}_blank" for role in self.roles("number", "time")]
        names = [f"""trim("{role}") = ''""" for role in self.roles("name", "key")]
        no_numbers, no_names = (" AND ".join(each) or "true" for each in (blanks, names))
        return f"CASE WHEN {no_numbers} THEN {no_names} ELSE false END"

    def problems(self) -> dict[str, str]:
        """The conditions that refuse a row, each with what to say of it, in the order of saying."""
        problems, cells = {}, self.table.cells
        for role in self.roles("number", "time"):
            if role.startswith(FEATURE):  # it may be missing, and may have any unit
                name = repr(self.table.columns[role]).replace("{", "{{").replace("}", "}}")
                problems[f'abs("{role}") > {LARGEST} AND NOT isnan("{role}")'] = (
                    f"has a feature {name} that is no finite number"
                )
                continue
            advice = f": {self.MISSING_REWARD}" if role == "reward" else ""
            problems[f'"{role}" IS NULL AND {role}_blank'] = f"has an empty {role}{advice}"
            if role == "reward":
                lacks = f"(reward IS NULL OR isnan(reward)) AND {is_missing(role, cells[role])}"
                problems[lacks] = (
                    f"has a reward that is no number: {{reward!r}}; {self.MISSING_REWARD}"
                )
            if role in self.roles("time"):
                problems[f'"{role}" IS NULL'] = (
                    f"has a {role} that is no time: {{{role}!r}}; the time_format option reads "
                    "other forms, and a zone needs its offset or a name such as Europe/London"
                )
                continue
            unfit = f'"{role}" IS NULL OR abs("{role}") > {LARGEST}'  # NaN is larger, too
            if role != "reward":
                allowed = "'%'" if role == "propensity" else "''"
                unfit += f" OR {role}_unit <> {allowed}"
            advice = "; write a number, or 1 for yes and 0 for no" if role in _YES_OR_NO else ""
            problems[unfit] = f"has a {role} that is no number: {{{role}!r}}{advice}"
        for role in self.roles("number", "time"):
            problems |= self.request.problems.get(role, {})
        return problems

    def remarks(self) -> dict[str, str]:
        """The conditions that are reported of a row that is read, each with what to say.

        In those words, {rows} stands for the number of such rows.
        """
        remarks = {}
        for role in self.roles("number"):
            field = self.request.fields[role]
            # An optional key that a JSON object leaves out is no blank.
            is_optional_key = field.read_if and self.table.cells[role].type == "JSON"
            if role == "reward" and self.request.options.missing == "zero":
                missing = is_missing(role, self.table.cells[role])
                remarks[missing] = "took a missing reward for 0 in {rows}"
            elif field.if_blank is not None and not (
                is_optional_key and self.table.format == "typed"
            ):
                remarks[f"{role}_blank"] = f"took a blank {role} for {field.if_blank} in {{rows}}"
        if (cap := self.request.reward_cap) is not None:
            remarks[f"abs(reward) > {cap!r}::DOUBLE"] = f"capped the reward at {cap:g} in {{rows}}"
        if self.request.options.timezone != "UTC":
            for role in self.roles("time"):
                remarks[occurs_twice(role, self.table.cells[role])] = (
                    "the clocks went back, so the time may be an hour off in {rows}"
                )
        return remarks

    @property
    def relation(self) -> str:
        """Each role's value, and `flags`."""
        return self.relation_with({})

    def relation_with(self, further: Mapping[str, str]) -> str:
        """Give `relation` with further columns, which are worked out from those of `values`."""
        table, options = self.table, self.request.options
        tests = {
            UNFIT: list(self.problems()),
            REMARKED: list(self.remarks()),
            HAS_UNIT: [
                f"{role}_unit IS NOT NULL" for role in self.roles("number") if role == "reward"
            ],
            DOUBTS_DECIMAL: [
                doubts_decimal(role, table.cells[role], table.header.delimiter)
                for role in self.roles("number")
                if options.decimal is None
            ],
            DOUBTS_TIME: [
                doubts_time(role, table.cells[role])
                for role in self.roles("time")
                if options.time_format is None
            ],
        }
        flags = " + ".join(
            f"CASE WHEN ({') OR ('.join(each)}) THEN {flag} ELSE 0 END"
            for flag, each in tests.items()
            if each
        )
        columns = {role: f'"{role}"' for role in table.cells} | dict(further)
        needs_numbers = any(re.search(r"\bnumber\b", sql) for sql in further.values())
        roles = ", ".join(f'{sql} AS "{name}"' for name, sql in columns.items())
        return f"""(SELECT {roles}, if(skipped, {SKIPPED}, {flags or 0})::UTINYINT AS flags
            FROM {self.values(self.numbered if needs_numbers else None)})"""

    @property
    def numbered(self) -> str:
        """The table with each row's `number`. Such a scan cannot run in parallel."""
        number = f"(row_number() OVER () - 1) // {self.table.arms_in_a_row} + 1"
        return f"(SELECT *, {number} AS number FROM {self.table.relation})"

    def first_row(self, condition: str, steps: dict[str, str] | None = None) -> Row | None:
        """The first row that meets a condition on the columns of `values` and of further steps."""
        relation = with_steps(self.values(self.numbered), steps or {})
        rows = self._rows(f"{relation} WHERE {condition} LIMIT 1")
        return rows[0] if rows else None

    def first_rows_by_arm(self, condition: str) -> list[Row]:
        """Each arm's first row that meets a condition on the columns of `values`."""
        is_first = "number = min(number) OVER (PARTITION BY arm)"
        return self._rows(f"{self.values(self.numbered)} WHERE {condition} QUALIFY {is_first}")

    def _rows(self, source: str) -> list[Row]:
        table = self.table
        texts = ", ".join(cell.text for cell in table.cells.values())
        return [
            Row(number, dict(zip(table.cells, map(table.name, cells), strict=True)), table)
            for number, *cells in table.execute(f"SELECT number, {texts} FROM {source}")
        ]
