"""Fetches a table's figures for `summaries`, and makes the parser skip the summary rows."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np

from satcore.logs._reading.notes import Note, counted, listed
from satcore.logs._reading.parser import Parser
from satcore.logs._reading.summaries import Clues, Report, find_summaries

# Spreadsheets and reports are no longer than this. A longer table is judged by its arms' totals,
# which cost no second scan.
_LONGEST_REPORT = 1_048_576
_NEARLY_HALF = 0.49

Tallies = Mapping[str, tuple[float, float, float]]  # by the arm's cell: rows, count and reward


def skip_summaries(parser: Parser, tallies: Tallies, largest: float) -> Parser:
    """Give the parser that skips the summary rows, which are noted. `largest` is of the rewards."""
    table, choice = parser.table, parser.request.options.summaries
    if choice == "none" or not tallies:
        return parser
    has_count = "count" in table.cells
    rows, _, reward = map(sum, zip(*tallies.values(), strict=True))
    is_short = rows <= _LONGEST_REPORT * table.arms_in_a_row
    if (has_count or largest > 1) and (is_short or largest >= _NEARLY_HALF * reward > 0):
        key, (report, keys, labels) = "number::VARCHAR", _of_rows(parser)
    elif parser.request.arm_columns:
        return parser
    else:
        key, keys = "arm", list(tallies)
        labels, figures = [table.name(cell) for cell in keys], np.array(list(tallies.values()))
        sums = np.nan_to_num(figures[:, 2 - has_count :], posinf=0, neginf=0)
        unmarked = np.zeros(len(keys), bool)
        report = Report(
            labels, np.arange(len(keys)), sums, figures[:, 0], unmarked, has_count, None
        )

    found, doubtful = find_summaries(report)

    def names(entries: list[int]) -> str:
        return listed(list(dict.fromkeys(labels[entry] or "(no name)" for entry in entries)))

    if (entries := np.flatnonzero(doubtful).tolist()) and choice is None:
        place = "" if key == "arm" else f", first in row {keys[entries[0]]},"
        raise ValueError(
            f"{names(entries)}{place} may be a total of the other rows, or may be data: set the "
            "summaries option to 'drop' or 'keep'"
        )
    if not (entries := np.flatnonzero(found | (doubtful & (choice == "drop"))).tolist()):
        return parser
    left_out = counted(math.ceil(report.rows[entries].sum()), "summary row")
    is_plain = report.is_hinted[entries].all() or choice == "drop"
    way_back = "" if is_plain else " (if that is data, set the summaries option to 'none')"
    table.notes.append(Note(f"left out {left_out}: {names(entries)}{way_back}"))
    skipped = [keys[entry] for entry in entries]
    table.define_enum("summary_keys", "SELECT unnest($keys::VARCHAR[])", keys=skipped)
    return replace(parser, summary_key=key)


def _of_rows(parser: Parser) -> tuple[Report, list[str], list[str]]:
    """Give the rows with figures as a report, with each one's number and what to call it."""
    table, width = parser.table, parser.table.arms_in_a_row
    roles = [role for role in ("count", "reward") if role in table.cells]
    values = "".join(f", if(abs({role}) < 1e200, {role}, 0)::DOUBLE AS {role}" for role in roles)
    found = table.fetch(
        f"SELECT arm, label, coalesce(no_figures, false) AS is_empty{values} FROM {parser.values()}"
    )
    kept = np.flatnonzero(~found["is_empty"].reshape(-1, width).all(axis=1))
    figures = np.column_stack([found[role].reshape(-1, width)[kept] for role in roles])
    marks = found["label"][::width][kept]
    cells = [""] * len(kept) if parser.request.arm_columns else found["arm"][kept].tolist()
    names = {cell: table.name(cell) for cell in dict.fromkeys(cells)}
    places = {name: place for place, name in enumerate(dict.fromkeys(names.values()))}
    numbers = (kept + 1).tolist()
    report = Report(
        list(places),
        np.array([places[names[cell]] for cell in cells], np.intp),
        figures,
        np.ones(len(kept)),
        marks != "",
        "count" in roles,
        cache(partial(_clues, parser, numbers)),
    )
    labels = [mark.strip() or names[cell] for mark, cell in zip(marks, cells, strict=True)]
    return report, list(map(str, numbers)), labels


def _clues(parser: Parser, numbers: list[int], entry: int) -> Clues:
    """Compare one row with the rest, in each column that was not asked for."""
    table, own = parser.table, f"number = {numbers[entry]}"
    tallies = []
    for cell in table.others.values():
        # Without its marks, a figure is right but for a power of ten that its column shares.
        digits = f"try_cast(regexp_replace({cell.text}, '[^\\d]', '', 'g') AS DOUBLE)"
        value = f"coalesce(try_cast({cell.text} AS DOUBLE), {digits})"
        is_blank = f"trim(coalesce({cell.text}, '')) = ''"
        tallies.append(
            f"""abs(2 * max({value}) FILTER ({own}) / sum({value}) - 1) < 1e-9
                    AND max({value}) > 10 AND count_if({value} <> 0) > 2,
                bool_and(({is_blank}) = ({own}))"""
        )
    if not tallies:
        return Clues(0, 0)
    rows = f"{parser.values(parser.numbered)} WHERE NOT no_figures"
    (found,) = table.execute(f"SELECT {', '.join(tallies)} FROM {rows}")
    return Clues(sum(map(bool, found[::2])), sum(map(bool, found[1::2])))
