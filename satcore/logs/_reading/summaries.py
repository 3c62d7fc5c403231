"""Tells an export's summary rows, such as totals and subtotals, from its arms.

A word alone is not enough, since an arm may be called "Total comfort". So wherever a row could be
an arm's own, its figures must also be those of the rows that it would sum up.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

# These patterns are read by both Python and DuckDB.
_TOTAL = (
    "(?:grand |sub-?)?totals?|sum|totale|totaal|totalt|total général|gesamt(?:summe|ergebnis)?"
    "|insgesamt|(?:zwischen)?summe|ergebnis|suma|razem|toplam|итого|всего|合計|総計|总计|合计|합계"
)
_EVERYTHING = "all|overall|combined"
_AVERAGE = "average|mean|avg"
_WORDS = f"{_TOTAL}|{_EVERYTHING}|{_AVERAGE}|results from|summary"
LABEL = rf"(?i)^[\s(]*(?:{_WORDS})(?:$|[\s:()\x{{a0}}])|\s(?:{_TOTAL})[\s:]*$"

_HAS_LABEL = re.compile(LABEL.replace(r"\x{a0}", "\xa0"))
_ONLY_TOTAL = re.compile(f"(?i)(?:{_TOTAL}) ?:?")
_ONLY_AVERAGE = re.compile(f"(?i)(?:{_AVERAGE}) ?:?")
_ALWAYS_SUMMARY = re.compile(f"(?i)(?:grand |sub-?)totals?:?|(?:{_TOTAL}) ?(?:: .+|\\(.+\\))")
_WHOLE_LABEL = re.compile(f"(?i)\\(?(?:{_TOTAL}|{_EVERYTHING})\\)?(?: ?:.*)?")
_NAMED_TOTAL = re.compile(f"(?i)(.+) (?:{_TOTAL}):?|(?:{_TOTAL})(?: for| of| -)? (.+)")
_NO_ARM = re.compile("[-\u2013\u2014]*")

_ROUNDING = 0.005  # by which a total may miss the sum of its rows
_LEAST_SHARE = 0.9  # of the other rows, for one named just "Total". It may also exceed them.


class Group(NamedTuple):
    """The rows that have the same arm and the same label."""

    key: str
    arm: str
    label: str  # another cell of theirs that has a word such as "Total", or else ""
    rows: int
    trials: float | None  # None if the table has no count
    reward: float


class Summaries(NamedTuple):
    found: list[Group]
    doubted: list[str]  # the arms that stay, although they may be summaries


def may_name_summary(arm: str) -> bool:
    return bool(_NO_ARM.fullmatch(arm) or _HAS_LABEL.search(arm))


def find_summaries(groups: list[Group]) -> Summaries:
    """The groups that sum up others. The surest go first, so that the rest can be compared."""
    found: list[Group] = []
    for rule in (_labelled, _subtotals_of_arms, _named_totals, _unnamed_totals):
        summaries = rule(groups)
        found += summaries
        keys = {group.key for group in summaries}
        groups = [group for group in groups if group.key not in keys]
    return Summaries(found, _doubted(groups))


def _labelled(groups: list[Group]) -> list[Group]:
    """Rows with a label and no arm, and those whose arm can only be a label: "Total: Search"."""
    return [
        group
        for group in groups
        if (group.label and _NO_ARM.fullmatch(group.arm)) or _ALWAYS_SUMMARY.fullmatch(group.arm)
    ]


def _subtotals_of_arms(groups: list[Group]) -> list[Group]:
    """Rows that sum up one arm: named "kite Total", or "kite" with "Total" in another column."""
    arms = {group.arm for group in groups}
    candidates, details = defaultdict(list), defaultdict(list)
    for group in groups:
        named = _NAMED_TOTAL.fullmatch(group.arm)
        if named and (named[1] or named[2]) in arms:
            candidates[named[1] or named[2]].append(group)
        elif _WHOLE_LABEL.fullmatch(group.label):
            candidates[group.arm].append(group)
        else:
            details[group.arm].append(group)
    return [
        group
        for arm, own in candidates.items()
        if _Sum.of(own).is_multiple_of(_Sum.of(details[arm]))
        for group in own
    ]


def _named_totals(groups: list[Group]) -> list[Group]:
    """Arms that equal the sum of the others: alone, as "All ads", or together, as "May Total"."""
    others = [group for group in groups if not _is_unnamed(group)]
    whole = _Sum.of(others)
    candidates = [group for group in others if _HAS_LABEL.search(group.arm)]
    families = [[group] for group in candidates]
    families.append(candidates)
    families.append([group for group in candidates if not _ONLY_TOTAL.match(group.arm)])
    for family in families:
        own = _Sum.of(family)
        rest = whole.without(own)
        if rest.rows > 1 and own.is_multiple_of(rest):
            return family
    return []


def _unnamed_totals(groups: list[Group]) -> list[Group]:
    """Rows whose arm is blank or only a word such as "Total", and whose figures fit."""
    rest = _Sum.of(group for group in groups if not _is_unnamed(group))
    found = []
    for group in filter(_is_unnamed, groups) if rest.rows else ():
        own = _Sum.of([group])
        if _ONLY_AVERAGE.fullmatch(group.arm):
            is_summary = group.rows == 1 and own.is_average_of(rest)
        elif _ONLY_TOTAL.fullmatch(group.arm):
            is_summary = own.is_at_least(rest)
        elif group.trials is None and abs(group.reward) <= group.rows:
            is_summary = False  # more likely clicks whose arm is missing
        else:
            is_summary = own.is_multiple_of(rest) or (rest.rows > 1 and own.is_at_least(rest))
        if is_summary:
            found.append(group)
    return found


def _doubted(groups: list[Group]) -> list[str]:
    """Arms that are dashes, a "Total" that no other arm exceeds, or the exact sum of the others."""
    whole = _Sum.of(groups)
    most_trials = max((group.trials or 0 for group in groups), default=0)
    doubted = []
    for group in groups:
        largest = group.rows == 1 if group.trials is None else group.trials == most_trials
        is_half = (2 * (group.trials or 0), 2 * group.reward) == (whole.trials, whole.reward)
        if (
            (group.arm and _NO_ARM.fullmatch(group.arm))
            or (largest and _ONLY_TOTAL.fullmatch(group.arm))
            or (is_half and group.trials and group.reward and len(groups) > 2)
        ):
            doubted.append(group.arm)
    return doubted


def _is_unnamed(group: Group) -> bool:
    return any(each.fullmatch(group.arm) for each in (_NO_ARM, _ONLY_TOTAL, _ONLY_AVERAGE))


class _Sum(NamedTuple):
    """The figures of some groups. Without a count, `trials` is 0 and only rewards are compared."""

    rows: int
    trials: float
    reward: float

    @classmethod
    def of(cls, groups: Iterable[Group]) -> "_Sum":
        figures = [(group.rows, group.trials or 0, group.reward) for group in groups]
        return cls(*map(sum, zip((0, 0, 0), *figures, strict=True)))

    def without(self, part: "_Sum") -> "_Sum":
        return _Sum(self.rows - part.rows, self.trials - part.trials, self.reward - part.reward)

    def is_multiple_of(self, parts: "_Sum") -> bool:
        """Whether these rows sum up those once or, as nested subtotals do, more often."""
        size = parts.trials or parts.reward
        times = round((self.trials if parts.trials else self.reward) / size) if size else 0
        return (
            1 <= times <= self.rows
            and self._could_sum_up(parts, times)
            and _close(self.trials, times * parts.trials)
            and _close(self.reward, times * parts.reward)
        )

    def is_at_least(self, parts: "_Sum") -> bool:
        """Whether these rows hold about as much as those, or more: a report may list only some."""
        return (
            self._could_sum_up(parts, 1)
            and self.trials >= _LEAST_SHARE * parts.trials
            and abs(self.reward) >= _LEAST_SHARE * abs(parts.reward)
        )

    def is_average_of(self, parts: "_Sum") -> bool:
        average = _Sum(1, parts.trials / parts.rows, parts.reward / parts.rows)
        return all(map(_close, self, average))

    def _could_sum_up(self, parts: "_Sum", times: int) -> bool:
        """Without a count, an arm's own rewards may well equal the others': it needs fewer rows."""
        return bool(parts.trials) or (bool(parts.reward) and 2 * self.rows <= times * parts.rows)


def _close(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=_ROUNDING)
