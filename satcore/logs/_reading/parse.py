"""Reads one table: scans it, looks into what the scan found suspect, and reports or refuses that.

A clean table is scanned once, in parallel. Every further query answers a flag of that scan.
"""

from collections.abc import Callable, Collection
from typing import Generic, NamedTuple, TypeVar

from satcore.logs._reading import limits
from satcore.logs._reading import parser as flag
from satcore.logs._reading.conventions import settle_decimal, settle_times, settle_unit
from satcore.logs._reading.delimited import SECOND_TABLE, check_rejected_lines
from satcore.logs._reading.header import fold
from satcore.logs._reading.names import arm_problem
from satcore.logs._reading.notes import Note, counted, listed, shortened
from satcore.logs._reading.parser import Parser, Row
from satcore.logs._reading.reports import Tallies, skip_summaries
from satcore.logs._reading.request import FEATURE, Request
from satcore.logs._reading.table import Table

T = TypeVar("T")


class Scan(NamedTuple, Generic[T]):
    """What one pass over `Parser.relation` gave, without the rows flagged SKIPPED."""

    outcome: T
    names: dict[str, list[str]]  # by role, the distinct cells
    flags: int  # those of any row, even a skipped one
    tallies: Tallies  # empty unless the table has arms and rewards
    largest: float  # of the rewards


class Parsed(NamedTuple, Generic[T]):
    outcome: T
    parser: Parser
    unit: str  # that of the rewards: a currency, "%" or ""


def parse(table: Table, request: Request, scan: Callable[[Parser], Scan[T]]) -> Parsed[T]:
    """Read a table with `scan`, and again if a scan shows that it must be read otherwise."""
    options = request.options
    parser = first = Parser(table, request, options.decimal or ".", bool(options.dayfirst))
    scanned = scan(parser)
    if table.format == "delimited":
        check_rejected_lines(table)
    if scanned.flags & flag.DOUBTS_DECIMAL:
        parser = settle_decimal(parser)
    if scanned.flags & flag.DOUBTS_TIME:
        parser = settle_times(parser)
    if parser != first:
        del scanned  # a log's arrays are large
        scanned = scan(parser)
    if (skipping := skip_summaries(parser, scanned.tallies, scanned.largest)) != parser:
        del scanned
        parser, scanned = skipping, scan(skipping)

    bad_arms = _check_names(parser, scanned.names)
    if bad_arms or scanned.flags & flag.UNFIT:
        _refuse_first_unfit(parser, bad_arms)
    if scanned.flags & (flag.SKIPPED | flag.REMARKED):
        _note_rows(parser)
    unit = settle_unit(parser) if scanned.flags & flag.HAS_UNIT else ""
    return Parsed(scanned.outcome, parser, unit)


def refuse_mixed_units(units: Collection[str]) -> None:
    """Refuse files whose rewards, each in one unit, are not all in the same."""
    if len(stated := sorted(set(units) - {"", "%"})) > 1:
        raise ValueError(f"the files' rewards are in different currencies: {listed(stated)}")


def _check_names(parser: Parser, names: dict[str, list[str]]) -> list[str]:
    """Refuse a name past the limit, and return the cells that name no arm."""
    table = parser.table
    for role, cells in names.items():
        if len(longest := max(cells, key=len, default="")) > limits.NAME_CHARACTERS:
            raise ValueError(
                f"the {role} {shortened(longest)!r} is longer than "
                f"{limits.NAME_CHARACTERS:,} characters, which is the limit"
            )
    arms = {cell: table.name(cell) for cell in names.get("arm", ())}
    arm_type = parser.request.options.arm_type
    return [cell for cell, name in arms.items() if arm_problem(name, arm_type)]


def _refuse_first_unfit(parser: Parser, bad_arms: list[str]) -> None:
    table, problems = parser.table, parser.problems()
    conditions = list(problems)
    if bad_arms:
        table.define_enum("bad_arms", "SELECT unnest($bad::VARCHAR[])", bad=bad_arms)
        conditions.append("try_cast(arm AS bad_arms) IS NOT NULL")
    row = parser.first_row(f"NOT skipped AND (({') OR ('.join(conditions)}))")
    if row is None:
        raise ValueError("it changed while it was being read")
    if _looks_like_a_header(parser, row):
        raise ValueError(row.sentence(f"looks like another header: {SECOND_TABLE}"))
    arm_type = parser.request.options.arm_type
    if "arm" in row.texts and (problem := arm_problem(row.texts["arm"], arm_type)):
        raise ValueError(row.sentence(problem))
    which = " ".join(f"WHEN {condition} THEN {i}" for i, condition in enumerate(problems))
    ((index,),) = table.execute(
        f"""SELECT CASE {which} END AS problem FROM {parser.values(parser.numbered)}
            WHERE number = {row.number} AND NOT skipped AND problem IS NOT NULL LIMIT 1"""
    )
    raise ValueError(row.sentence(list(problems.values())[index]))


def _looks_like_a_header(parser: Parser, row: Row) -> bool:
    """Whether the row repeats a column's name, or has words for both its count and its reward."""
    roles = [role for role in parser.roles("number", "time") if not role.startswith(FEATURE)]
    for role in roles:
        column = row.texts["arm"] if parser.request.arm_columns else parser.table.columns[role]
        if row.texts[role] and fold(row.texts[role]) == fold(column):
            return True
    words = [text for role in roles if (text := row.texts[role])[:3].isalpha() and len(text) > 4]
    return len(set(words)) == len(roles) > 1


def _note_rows(parser: Parser) -> None:
    """Report the rows that were skipped for want of figures, and those that have a remark."""
    table = parser.table
    skipped = "left out {rows} without figures"
    if parser.request.arm_columns:
        skipped = "left out {cells}"
    remarks = {"no_figures AND NOT empty_row": skipped}
    for condition, lack in parser.ignored().items():
        remarks[f"NOT (no_figures OR is_summary) AND {condition}"] = (
            f"left out {{rows}} without {lack}"
        )
    remarks |= {f"NOT skipped AND {each}": text for each, text in parser.remarks().items()}
    counts = ", ".join(f"count(*) FILTER ({condition})" for condition in remarks)
    (found,) = table.execute(f"SELECT {counts} FROM {parser.values()}")
    for (condition, words), count in zip(remarks.items(), found, strict=True):
        if count:
            text = words.format(rows=counted(count, "row"), cells=counted(count, "blank cell"))
            row = str(parser.first_row(condition)).rstrip(",")
            table.notes.append(Note(f"{text}, first in {row}"))
