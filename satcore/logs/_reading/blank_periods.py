"""Fills a column whose label stands only on each period's first row, or says why it cannot."""

from collections import Counter
from itertools import pairwise

from satcore.logs._reading.cell import Cell
from satcore.logs._reading.samples import Column, Sample


def filled_down(column: Column, sample: Sample) -> Column:
    """Give the column with each blank as the label above it, if that is what its blanks mean.

    Blanks in rows without an arm, such as subtotals, are filled only in the sample, so that they
    do not count against the column.
    """
    if not column.distinct or len(column.filled) == len(column.texts):
        return column
    cell = column.cell
    if any(arm and _is_blank(text) for arm, text in zip(sample.arms, column.texts, strict=True)):
        if not _labels_open_runs(column, sample):
            return column
        label = f"CASE WHEN trim({cell.text}) <> '' THEN {cell.sql} END"
        cell = Cell(f"last_value({label} IGNORE NULLS) OVER (ORDER BY number)", cell.type)
    texts = list(column.texts)
    for i in range(1, len(texts)):
        texts[i] = texts[i - 1] if _is_blank(texts[i]) else texts[i]
    return Column(column.name, cell, tuple(texts))


def _is_blank(text: str | None) -> bool:
    return not (text or "").strip(" ")


def _labels_open_runs(column: Column, sample: Sample) -> bool:
    """Tell whether each label is written once, at the top of a run of rows of several arms.

    A name that has only one row is left aside, since it may be that of a total.
    """
    if any(first == second for first, second in pairwise(column.filled)):
        return False
    rows = Counter(sample.arms)
    runs: list[list[str]] = [[]]
    for text, arm in zip(column.texts, sample.arms, strict=True):
        runs += [] if _is_blank(text) else [[]]
        runs[-1] += [arm] if arm and rows[arm] > 1 else []
    if runs[0]:
        return False
    if sample.counts is None and (
        len(column.filled) > 0.75 * len(column.texts) or blanks_follow_reward(column, sample)
    ):
        return False
    are_mixed = [len(set(run)) > 1 for run in runs if len(run) > 1]
    return sum(are_mixed) >= max(0.9 * len(are_mixed), 1)


def blanks_follow_reward(column: Column, sample: Sample) -> bool:
    """Tell whether the column is blank just where there is no reward, as an order's date is."""
    known = set(column.distinct)
    rows = list(zip(column.texts, sample.rewards, sample.arms, strict=True))
    of_blanks = Counter(reward for text, reward, arm in rows if arm and text not in known)
    if not of_blanks:
        return False
    ((usual, size),) = of_blanks.most_common(1)
    alike = sum(reward == usual for text, reward, _ in rows if text in known)
    return size >= 0.95 * of_blanks.total() and 2 * alike < len(column.filled)


def refusal_of_blanks(column: Column, sample: Sample) -> str:
    """Say how many rows with an arm lack their period, if any do."""
    known, rows = set(column.distinct), zip(column.texts, sample.arms, strict=True)
    if not (blanks := sum(bool(arm) and text not in known for text, arm in rows)):
        return ""
    return (
        f"the column {column.name!r} is blank in {blanks:,} of {len(column.texts):,} rows"
        f"{'' if sample.is_whole else ' at the start'}, so their periods are unknown: fill it in "
        "or, if the split never changed, set the period option to None (the command's --period "
        "none)"
    )
