"""Finds the columns of a table's periods, users and tests, by a sample of its first rows."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

from satcore._text import words_in
from satcore.bandits._breakdown import BUCKETS, NO_USER
from satcore.logs._reading.cell import Cell
from satcore.logs._reading.notes import listed
from satcore.logs._reading.request import AUTO, Request
from satcore.logs._reading.table import Table

_ROWS_SAMPLED = 10_240
_MOST_ARMS = 100  # of a table longer than the sample, since each has every period and bucket
_MOST_CANDIDATES = 4
_FEWEST_USERS, _FEWEST_IDS, _FEWEST_REPEATS = 10, 200, 10
_MOST_LABELS = 1000  # distinct numbers that count days or weeks, and not seconds
_NO_ONE = "", "-", "na", "n/a", "nan", "null", "none"

# A period's seconds, the length of an ISO time that is cut to it, and how another clock is cut.
_STEPS = {
    3600: (13, r"\1:00"),
    600: (15, r"\1:\20"),
    60: (16, r"\1:\2\3"),
    1: (19, r"\1:\2\3\4"),
}
_CLOCK = r"(\d):(\d)(\d)(:\d\d)?(?:[.,]\d+)?"
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_MONTH = r"[^\W\d_]{3,10}\.?"
_DATE = re.compile(
    r"\s*(?:[^\W\d_]{2,10}\.?,? )?(?:(?:19|20)\d\d ?[-/.年년] ?\d\d? ?[-/.月월] ?\d\d?[日일.]?"
    r"|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d|\d\d?[-/.] ?\d\d?[-/.] ?(?:19|20)\d\d"
    rf"|\d\d?\.?[- ]{_MONTH}[- ](?:19|20)?\d\d|{_MONTH} \d\d?,? (?:19|20)\d\d"
    r"|20\d\d(?:0[1-9]|1[0-2])[0-3]\d)(?:,?[ T].*)?\s*"
)
_SINCE_1970 = re.compile(r"1[2-9]\d{8}(\d{3}){0,3}(\.\d+)?")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")

# These are matched against a name's words, in lower case.
_ID = r"(?:id|key|hash|uuid|guid|token|no|nr|number|name)"
_PERIOD = re.compile(rf"(test )?(day|date|week|month|hour|period|phase)( {_ID}| index| of test)?")
_TIME = re.compile(r"\b(time|timestamp|ts|t)\b")
# Such a time may follow from the reward or the arm, and comparing within it would hide the effect.
_LATER = re.compile(
    r"\b(last|end|ended|updated?|modified|birth|dob|conversion|converted|purchased?|clicked)\b"
)
_PERSON = re.compile(
    r"(.+ )?(user|visitor|customer|client|member|person|subscriber|player|shopper|reader|account"
    rf"|cookie|anonymous|email|uid|uuid|(device|distinct|browser)(?= ?id))( pseudo)?( ?{_ID})?"
)
_VISIT = re.compile(rf"(.+ )?(session|visit)( ?{_ID})?")
_HAS_ID = re.compile(rf"(.*\b{_ID}|.*id)")
_TEST = re.compile(rf"(.+ )?(test|experiment|exp) ?{_ID}|(ab )?test|experiment")


class Grouping(NamedTuple):
    """A way to group a table's rows."""

    kind: Literal["period", "user", "test"]
    column: str
    key: str  # SQL for a row's group
    step: int = 0  # the seconds in a period, or 0 if its key is a label


class Found(NamedTuple):
    groupings: list[Grouping]
    first_arms: list[str]  # the cells of the sample's arms, in the order in which they first come
    refusal: str  # why a verdict needs more than these groupings, or ""


class _Column:
    """The sample of one column."""

    def __init__(self, name: str, cell: Cell, texts: tuple[str | None, ...]) -> None:
        self.name, self.words, self.cell, self.texts = name.strip(), words_in(name), cell, texts

    @cached_property
    def distinct(self) -> list[str]:
        """Its values in the order in which they first come, without blanks and words like NA."""
        values = dict.fromkeys(self.texts)
        return [text for text in values if text and (len(text) > 4 or text.lower() not in _NO_ONE)]

    @cached_property
    def filled(self) -> list[str]:
        known = set(self.distinct)
        return [text for text in self.texts if text in known]

    def is_mostly(self, pattern: re.Pattern[str]) -> bool:
        """Tell whether its cells have a form. The cell of a summary row may lack it."""
        some = self.distinct[:: len(self.distinct) // 20 + 1]
        fitting = sum(bool(pattern.fullmatch(text)) for text in some)
        return fitting > 0 and fitting >= len(some) - 1 - len(some) // 10

    def stickiness(self, arms: tuple[str, ...]) -> float:
        """Tell how often a value that comes again has its first arm: 0 by chance, 1 if always."""
        if len(self.filled) - len(self.distinct) < _FEWEST_REPEATS:
            return 0.0
        firsts: dict[str | None, str] = {}
        agreements, known = [], set(self.distinct)
        for text, arm in zip(self.texts, arms, strict=True):
            if text in firsts:
                agreements.append(firsts[text] == arm)
            elif text in known:
                firsts[text] = arm
        chance = sum((rows / len(arms)) ** 2 for rows in Counter(arms).values())
        return (sum(agreements) / len(agreements) - chance) / (1 - chance) if chance < 1 else 1.0


def find_groupings(table: Table, request: Request) -> Found:
    """Give the groupings that the request names, and elsewhere those that could be meant."""
    searches = AUTO in (request.period, request.user)
    named = {n: table.header.position(n) for n in request.grouping_columns}
    cells = {i: cell for i, cell in table.others.items() if searches or i in named.values()}
    selected = "".join(f", {cell.text}" for cell in cells.values())
    rows = table.execute(
        f"""SELECT coalesce({table.cells["arm"].text}, ''){selected} FROM {table.relation}
            LIMIT {_ROWS_SAMPLED}"""
    )
    if not rows:
        return Found([], [], "")
    arms, *texts = zip(*rows, strict=True)
    sample = {
        i: _Column(table.header.names[i], cell, own)
        for (i, cell), own in zip(cells.items(), texts, strict=True)
    }
    if taken := [name for name, position in named.items() if position not in sample]:
        raise ValueError(
            f"the column {taken[0]!r} is in use, so it cannot be the period or the user"
        )
    free = [column for i, column in sample.items() if i not in named.values()]
    first_arms, is_whole = list(dict.fromkeys(arms)), len(rows) < _ROWS_SAMPLED
    periods = _dates(free) if request.period == AUTO else []
    users = []
    if request.user == AUTO and (is_whole or len(first_arms) <= _MOST_ARMS):
        users = _users(free, periods, arms, "count" in table.cells, is_whole)
    elif request.user == AUTO:
        users = list(_named_like(_PERSON, free))
    refusal, candidates = "", [column.name for column in periods + users]
    is_wide = not is_whole and len(first_arms) > _MOST_ARMS
    if (is_wide and candidates) or max(len(periods), len(users)) > _MOST_CANDIDATES:
        refusal = (
            f"the columns {listed(candidates)} could be periods or users, and there are too many "
            f"{'arms' if is_wide else 'such columns'} to try each: set the period and user options"
        )
        periods, users = [], []
    periods += [sample[named[request.period]]] if request.period in named else []
    users += [sample[named[request.user]]] if request.user in named else []
    groupings = [_by_period(column, is_whole) for column in periods] + list(map(_by_user, users))
    if request.period is not None and "test" not in table.cells:
        groupings += [
            Grouping("test", column.name, column.cell.text)
            for column in free
            if _TEST.fullmatch(column.words) and 0 < len(column.distinct) < 0.9 * len(rows)
        ]
    return Found(groupings, first_arms, refusal)


def _dates(columns: list[_Column]) -> list[_Column]:
    """Give the columns that hold dates or, if there are none, those that are named like periods."""
    columns = [
        each
        for each in columns
        if not _LATER.search(each.words)
        and len(each.filled) >= max(0.9 * len(each.texts) - 1, 1)  # not only the buyers have one
    ]
    return [
        each
        for each in columns
        if each.cell.is_dated
        or (
            (each.is_mostly(_DATE) or each.is_mostly(_SINCE_1970))
            and not (_HAS_ID.fullmatch(each.words) or _PERSON.fullmatch(each.words))
        )
    ] or [
        each
        for each in columns
        if _PERIOD.fullmatch(each.words) or (_TIME.search(each.words) and _rises(each))
    ]


def _rises(column: _Column) -> bool:
    """Tell whether numbers only rise, as a clock does and a duration does not."""
    if not all(map(_NUMBER.fullmatch, column.distinct)):
        return False
    return all(float(first) <= float(second) for first, second in pairwise(column.filled))


def _named_like(pattern: re.Pattern[str], columns: list[_Column]) -> Iterator[_Column]:
    """Give the columns with such a name, but for those that hold kinds, as "new" or "returning"."""
    for column in columns:
        fewest = 1 if _HAS_ID.fullmatch(column.words) else _FEWEST_USERS
        if pattern.fullmatch(column.words) and len(column.distinct) >= fewest:
            yield column


def _users(
    columns: list[_Column],
    periods: list[_Column],
    arms: tuple[str, ...],
    has_count: bool,
    is_whole: bool,
) -> list[_Column]:
    """Give the columns that could tell the users apart, in whatever language they are named.

    Beside those that are named so, they are those whose values come again under the same arm. If
    there is neither, a column of ids still shows the rows that a faulty join has repeated later on.
    """
    found = list(_named_like(_PERSON, columns)) or list(_named_like(_VISIT, columns))
    fewest = 2 * max(len(set(arms)), _FEWEST_USERS)
    others = [each for each in columns if each not in found and len(each.distinct) >= fewest]
    if not has_count:
        # Beside a named column, only a larger unit matters, such as a shop with all its customers.
        most = min((len(each.distinct) / 2 for each in found), default=len(arms))
        found += [
            each
            for each in others
            if len(each.distinct) <= most
            and not (each in periods and (found or len(each.distinct) < _FEWEST_IDS))
            and each.stickiness(arms) >= (0.95 if found else 0.5)
        ]
    if not found and (has_count or not is_whole):
        found = [
            each
            for each in others
            if each not in periods
            and len(each.distinct) >= max(_FEWEST_IDS, 0.99 * len(arms))
            and each.is_mostly(re.compile(r"[\w=+/-]+"))
        ][:1]
    # Columns that part the rows alike, as an id and an address do, are one choice.
    choices = {len(found) > 1 and _partition(each): each for each in reversed(found)}
    return list(choices.values())[::-1]


def _partition(column: _Column) -> tuple[object, ...]:
    if len(column.distinct) == len(column.filled):  # the sample cannot tell
        return (column.name,)
    places = {text: place for place, text in enumerate(column.distinct)}
    return tuple(places.get(text or "") for text in column.texts)


def _by_user(column: _Column) -> Grouping:
    """Group by a hash of the id, without any padding or ".0" that the sample shows it to have."""
    text = column.cell.text
    if any(each != each.strip() for each in column.distinct):
        text = f"trim({text})"
    if any(each.endswith(".0") for each in column.distinct):
        text = rf"regexp_replace({text}, '\.0$', '')"
    has_no_one = f"{text} IS NULL OR (strlen({text}) <= 4 AND lower({text}) IN {_NO_ONE})"
    bucket = f"if({has_no_one}, {NO_USER}, (hash({text}) & {BUCKETS - 1})::INTEGER)"
    return Grouping("user", column.name, bucket)


def _by_period(column: _Column, is_whole: bool) -> Grouping:
    """Group by the longest period that the sample has enough of. No row's time is parsed.

    A sample in order of time is only the start of a long table, so it needs fewer periods.
    """
    cell, texts = column.cell, column.distinct
    is_number = column.is_mostly(_NUMBER)
    is_clock = column.is_mostly(_SINCE_1970) or len(texts) > _MOST_LABELS
    if not (is_clock if is_number else column.is_mostly(_DATE)):
        return Grouping("period", column.name, cell.text)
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
    return Grouping("period", column.name, key, step)
