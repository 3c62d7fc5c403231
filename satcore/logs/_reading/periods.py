"""Finds the columns that may hold a table's periods, and groups rows by one without parsing."""

import random
import re
from collections import Counter
from itertools import pairwise

from satcore._text import words_in
from satcore.logs._reading.blank_periods import blanks_follow_reward
from satcore.logs._reading.samples import Column, Sample, agreement
from satcore.logs._reading.users import names_someone

_MOST_LABELS = 1000  # distinct numbers that count days or weeks, and not seconds
_LAG = 10  # rows, so that the copies of one row are not compared with each other

# A period's seconds, the length of an ISO time that is cut to it, and how another clock is cut.
_STEPS = {
    3600: (13, r"\1:00"),
    600: (15, r"\1:\20"),
    60: (16, r"\1:\2\3"),
    1: (19, r"\1:\2\3\4"),
}
_CLOCK = r"(\d):(\d)(\d)(:\d\d)?(?:[.,]\d+)?"
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_WORD, _YEAR = r"[^\W\d_]{2,10}\.?", r"(?:19|20)\d\d"
_DATE = re.compile(
    rf"\s*(?:{_WORD},? )?(?:{_YEAR} ?[-/.年년] ?\d\d? ?[-/.月월] ?\d\d?[日일.]?|{_YEAR}[-/]W?\d\d"
    rf"|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d|\d\d?[-/.] ?\d\d?[-/.] ?{_YEAR}"
    rf"|\d\d?\.?[- ]?(?:{_WORD}[- ]?){{1,3}}{_YEAR}|\d\d?[- ]{_WORD}[- ]\d\d"
    rf"|{_WORD} +(?:\d\d?,? )?(?:[\d:]+ )?{_YEAR}"
    r"|20\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:[0-2]\d)?)(?:,?[ T].*)?\s*"
)
_SINCE_1970 = re.compile(r"1[2-9]\d{8}(\d{3}){0,3}(\.\d+)?")
_SPREADSHEET_DAY = re.compile(r"4[3-9]\d{3}(\.\d+)?")  # from 2017 to 2036
_NUMBER = re.compile(r"-?\d+(\.\d+)?")

# These are matched against a name's words, in lower case.
_PERIOD = re.compile(
    r"(test |year |iso )?(day|date|week|month|hour|period|phase)"
    r"( (id|no|nr|number|name|index|of test|start|end|ending))?"
)
_TIME = re.compile(r"\b(time|timestamp|ts|t)\b")
_LATER = re.compile(
    r"\b(last|end|ended|updated?|modified|birth|dob|conversion|converted|purchased?|clicked)\b"
)


def names_a_period(column: str) -> bool:
    return _PERIOD.fullmatch(words_in(column)) is not None


def find_periods(columns: list[Column], sample: Sample) -> list[Column]:
    """Give the columns of dates; or else those named like periods; or else one that acts as such.

    A time that follows from the reward is left out, since comparing within it would hide the lift.
    """
    columns = [
        each
        for each in columns
        if each.is_full and (names_a_period(each.name) or not _LATER.search(each.words))
    ]
    found = [each for each in columns if _holds_dates(each) and not _tells_reward(each, sample)]
    if all(len(each.distinct) == 1 for each in found):  # such as the day of the export
        named = [
            each
            for each in columns
            if names_a_period(each.name) or (_TIME.search(each.words) and _rises(each))
        ]
        found += [each for each in named if each not in found and not _tells_reward(each, sample)]
    if all(len(each.distinct) == 1 for each in found) and sample.counts is not None:
        found += [each for each in columns if _parts_each_arm(each, sample)][:1]
    return list(dict.fromkeys(found))


def find_partly_blank(columns: list[Column], sample: Sample) -> list[Column]:
    """Give the columns that would be the periods, if they were not blank in so many rows.

    Without a count, only the name tells such a column from a date that some users have.
    """

    def is_meant(column: Column) -> bool:
        if names_a_period(column.name):
            return True
        may_be = sample.counts is not None or _TIME.fullmatch(column.words)
        return bool(may_be) and not _LATER.search(column.words) and _holds_dates(column)

    if len(sample.arms) <= len(set(sample.arms)) + 1:
        return []
    partial = (each for each in columns if not each.is_full and len(each.distinct) > 1)
    return [each for each in partial if is_meant(each) and not blanks_follow_reward(each, sample)]


def _holds_dates(column: Column) -> bool:
    if column.cell.is_dated or names_someone(column):
        return column.cell.is_dated
    are_days = all(map(_SPREADSHEET_DAY.fullmatch, column.distinct))
    return are_days or column.is_mostly(_DATE) or column.is_mostly(_SINCE_1970)


def _rises(column: Column) -> bool:
    """Tell whether numbers only rise, as a clock does and a duration does not."""
    if not all(map(_NUMBER.fullmatch, column.distinct)):
        return False
    return all(float(first) <= float(second) for first, second in pairwise(column.filled))


def _tells_reward(column: Column, sample: Sample) -> bool:
    """Tell whether rows that are close in this column mostly agree in having a reward or none."""
    if sample.counts is not None:
        return False
    ((usual, _),) = Counter(sample.rewards).most_common(1)
    rows = list(zip(column.texts, (each == usual for each in sample.rewards), strict=True))
    rows = random.Random(0).sample(rows, min(len(rows), 2000))
    marks = [mark for _, mark in sorted(rows, key=lambda row: row[0] or "")]
    return agreement(list(zip(marks, marks[_LAG:], strict=False)), Counter(marks)) > 0.5


def _parts_each_arm(column: Column, sample: Sample) -> bool:
    """Tell whether the arms share its values, and have one row for each, as with weeks."""
    rows = len(sample.arms)
    is_key = len(set(zip(column.texts, sample.arms, strict=True))) == rows
    return is_key and 2 <= len(column.distinct) <= rows / 2 + 1 and rows > len(set(sample.arms)) + 1


def period_key(column: Column, is_whole: bool) -> tuple[str, int]:
    """Give SQL for a row's period, and the seconds in a period, which are 0 for mere labels.

    The period is the longest that the sample has enough of. A sample in order of time is only the
    start of a long table, so it needs fewer.
    """
    cell, texts = column.cell, column.distinct
    is_number = column.is_mostly(_NUMBER)
    is_clock = column.is_mostly(_SINCE_1970) or len(texts) > _MOST_LABELS
    if not (is_clock if is_number else column.is_mostly(_DATE)):
        return cell.text, 0
    is_iso = column.is_mostly(_ISO)
    numbers = [float(text) for text in column.filled if is_number and _NUMBER.fullmatch(text)]
    unit = next((each for each in (1e9, 1e6, 1e3) if numbers and numbers[0] > 1e9 * each), 1.0)
    for step, (length, clock) in _STEPS.items():
        keys: list[object]
        if is_number:
            key = f"floor(try_cast({cell.sql} AS DOUBLE) / {unit * step}) * {step}"
            keys = [number // (unit * step) for number in numbers]
        elif is_iso:
            key, keys = f"left({cell.text}, {length})", [text[:length] for text in column.filled]
        else:
            key = f"regexp_replace({cell.text}, '{_CLOCK}', '{clock}')"
            pattern = re.sub(r"\\(\d)", r"\\g<\1>", clock)
            keys = [re.sub(_CLOCK, pattern, text, count=1) for text in column.filled]
        if cell.is_dated:
            key = f"epoch_us({cell.sql}) // {step * 10**6} * {step}"
        periods = len(set(keys))
        is_sorted = sum(first != second for first, second in pairwise(keys)) < 2 * periods
        is_enough = periods >= (10 if is_sorted and not is_whole else 48)
        if is_enough or (step == 60 and not is_whole):
            break
    return key, step
