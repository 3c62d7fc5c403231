"""Tells a report's summary rows from its arms, by their figures and their place.

A summary has the sums of other rows: of all of them, of the run above or below it, or of one arm's.
That holds in any language. A word such as "Total" is only a hint, which an arm may have too. It
settles a row whose figures cannot, such as the total of a report that lists only its top rows.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from satcore._stats.families import Floats
from satcore.bandits._breakdown import Places
from satcore.bandits._thresholds import is_called_control

Mask: TypeAlias = NDArray[np.bool_]
Finding: TypeAlias = Literal["summary", "doubtful", "data"]

# These patterns are read by both Python and DuckDB.
_TOTAL = (
    "(?:grand |sub-?)?totals?|sum|totale|totaal|totalt|total général|gesamt(?:summe|ergebnis)?"
    "|insgesamt|(?:zwischen)?summe|ergebnis|suma|razem|toplam|итого|всего|合計|総計|总计|合计|합계"
)
_AVERAGE = "average|mean|avg"
_WORDS = f"{_TOTAL}|all|overall|combined|{_AVERAGE}|results from|summary"
LABEL = rf"(?i)^[\s(]*(?:{_WORDS})(?:$|[\s:()\x{{a0}}])|\s(?:{_TOTAL})[\s:]*$"

_HAS_WORD = re.compile(LABEL.replace(r"\x{a0}", "\xa0"))
_ONLY_TOTAL = re.compile(f"(?i)(?:{_TOTAL}) ?:?$")
_ONLY_AVERAGE = re.compile(f"(?i)(?:{_AVERAGE}) ?:?$")
_NEVER_AN_ARM = re.compile(f"(?i)(?:(?:grand |sub-?)totals?:?|(?:{_TOTAL}) ?(?:: .+|\\(.+\\)))$")
_NO_NAME = re.compile("[-\u2013\u2014]*$")
_SERIAL = re.compile(r"\d+|(?<![^\W_])[^\W\d_]$")  # what tells v1 from v2, or "Ad A" from "Ad B"

_ROUNDING = 0.005  # the share by which a total of rounded figures may miss their sum
_NEAR, _ABOVE = 1.02, 1.25  # times the sum: a total may count some rows that are not listed
_LEAST_SHARE = 0.9  # of the sum, below which a row is no total
_BEYOND_CHANCE = 10  # smaller figures may be the sum of others by chance
_FEW_VALUES = 2  # such as a price and its refund, which fit as each other's subtotals by chance
_NO_COINCIDENCE = 1000  # successes, which hardly ever match those of other arms exactly
_MOST_LEVELS = 4  # of totals and subtotals


class Clues(NamedTuple):
    """What the columns that were not asked for say of one row."""

    sums: int  # in how many it has exactly the sum of the other rows
    blanks: int  # in how many it alone is blank


@dataclass(frozen=True)
class Report:
    """A table's rows in order or, for a long table, its arms. Each array has an entry for each.

    Attributes:
        names: The distinct arms.
        arms: Places in `names`.
        figures: The count and the reward; or the reward alone; or the reward of each arm's column.
        rows: How many of the table's rows each stands for.
        is_marked: Whether another of its cells has a word such as "Total".
        has_count: Whether the first figure is a count.
        clues: Gives an entry's clues. It is None where the entries are whole arms.
    """

    names: list[str]
    arms: Places
    figures: Floats
    rows: Floats
    is_marked: Mask
    has_count: bool
    clues: Callable[[int], Clues] | None

    def named(self, pattern: re.Pattern[str]) -> Mask:
        return np.array([bool(pattern.match(name)) for name in self.names])[self.arms]

    @cached_property
    def has_word(self) -> Mask:
        return np.array([bool(_HAS_WORD.search(name)) for name in self.names])[self.arms]

    @cached_property
    def is_nameless(self) -> Mask:
        return self.named(_NO_NAME)

    @cached_property
    def is_hinted(self) -> Mask:
        return self.has_word | self.is_marked

    @cached_property
    def is_term(self) -> Mask:
        """Whether an entry counts as a term of a sum. Where there is one figure, a zero does not.

        Otherwise each sale at a fixed price would look like the subtotal of the sale before it.
        """
        return np.asarray(self.figures.any(axis=1) | (self.figures.shape[1] > 1))

    @cached_property
    def tolerance(self) -> Floats:
        """The share by which each figure may miss a sum, and still be exactly that sum."""
        return np.where((self.figures % 1).any(axis=0), _ROUNDING, 1e-12)

    def equal(self, first: Floats, second: Floats) -> Mask:
        return np.asarray((abs(first - second) <= self.tolerance * abs(second)).all(axis=-1))

    def by_arm(self, values: Floats) -> Floats:
        return np.bincount(self.arms, values, len(self.names)).astype(np.float64)

    def only(self, entries: int | list[int]) -> Mask:
        mask = np.zeros(len(self.arms), bool)
        mask[entries] = True
        return mask


def find_summaries(report: Report) -> tuple[Mask, Mask]:
    """Give the entries that sum up others, and those that may."""
    labelled = report.named(_NEVER_AN_ARM) | (report.is_marked & report.is_nameless)
    live, doubtful = _without_summaries(report, ~labelled)
    return ~live, doubtful


def _without_summaries(report: Report, live: Mask, level: int = 1) -> tuple[Mask, Mask]:
    """Take out one family of summaries after another, until the rest are all data or doubtful."""
    doubtful = np.zeros(len(live), bool)
    if live.sum() < 2:
        return live, doubtful
    for family, finding in _findings(report, live):
        if finding == "summary":
            return _without_summaries(report, live & ~family, level)
        if finding == "doubtful" and not doubtful.any():
            doubtful = family
    # A grand total beside subtotals is a third of all, or less. It shows once those are gone.
    largest = report.only(int((abs(report.figures[:, 0]) * live).argmax())) & live
    others = live & ~largest
    own, rest = (report.figures[each].sum(axis=0) for each in (largest, others))
    if level < _MOST_LEVELS and 2 <= _times(rest, own) <= _MOST_LEVELS:
        details, still_doubtful = _without_summaries(report, others, level + 1)
        finding = (
            _weigh(report, largest, details | largest) if (details != others).any() else "data"
        )
        if finding == "summary":
            return details, still_doubtful
        if finding == "doubtful":
            return details | largest, largest
    return live, doubtful


def _findings(report: Report, live: Mask) -> Iterator[tuple[Mask, Finding]]:
    """Give each family of entries that could be summaries, with what its figures say."""
    yield from _by_words(report, live)
    if report.clues is not None:
        yield from _subtotals_of_runs(report, live)
        yield from _averages(report, live)
    yield from _subtotals_of_arms(report, live)
    sizes, places = abs(report.figures[:, 0]) * live, np.flatnonzero(live)
    families = [live & report.has_word, live & report.is_marked]
    families += [live & (report.arms == arm) for arm in np.argsort(-report.by_arm(sizes))[:2]]
    for order in (places, places[::-1]) if report.clues is not None else ():
        half = np.searchsorted(sizes[order].cumsum(), sizes.sum() / 2 * (1 - _ROUNDING))
        families += [report.only(order[0]), report.only(order[: half + 1].tolist())]
    for family in families:
        if family.any() and (live & ~family).any():
            yield family, _weigh(report, family, live)


def _times(own: Floats, rest: Floats) -> int:
    return round(min(abs(own[0] / rest[0]), 1e9)) if rest[0] else 0


def _weigh(report: Report, family: Mask, live: Mask) -> Finding:
    """Tell whether a family sums up all the other entries, once or as nested subtotals do."""
    others = live & ~family & (report.figures.any(axis=1) | (not report.has_count))
    own, rest = (report.figures[each].sum(axis=0) for each in (family, others))
    rows, other_rows = report.rows[family].sum(), report.rows[others].sum()
    times = min(max(_times(own, rest), 1), rows)
    # Without a count, an arm's own rewards may well add up to the others'. A summary has few rows.
    if other_rows < 2 or not rest.any() or not (report.has_count or 2 * rows <= times * other_rows):
        return "data"
    ratios = np.divide(own, times * rest, out=np.where(own == 0, 1.0, np.inf), where=rest != 0)
    is_near = ratios.min() >= 1 - _ROUNDING and ratios.max() <= _NEAR
    is_hinted = report.is_hinted[family].all()
    are_clicks = not report.has_count and abs(own).max() <= rows
    if (are_clicks and not is_hinted) or _is_like_an_arm(report, family, others):
        return "data"

    is_exact, is_nameless = report.equal(own, times * rest), report.is_nameless[family].all()
    is_first, is_last = family[np.flatnonzero(live)[[0, -1]]] & (rows == 1)
    arms, other_arms = set(report.arms[family]), set(report.arms[others])
    # An arm with half of a planned split is near the others' sum too, and now and then on it.
    is_like_them = not is_nameless and other_rows < 2 * rows * len(other_arms)
    is_planned = is_like_them and _is_planned(report, others)
    if is_hinted and is_near:
        return "doubtful" if is_planned and not is_exact else "summary"
    if not is_nameless and (len(other_arms) < 2 or arms & other_arms):
        return "doubtful" if is_exact and (is_first or is_last) else "data"
    is_telling = bool(rest[-1]) and (len(own) > 1 or (rows == 1 and other_rows > 4))
    if is_exact and is_telling and (rows < other_rows or len(arms) == 1):
        has_control = any(is_called_control(report.names[arm]) for arm in other_arms)
        may_be_control = is_planned and is_first and not has_control and own[-1] < _NO_COINCIDENCE
        return "doubtful" if may_be_control else "summary"
    if len(arms) > 1 or times > 1 or abs(own).max() < _BEYOND_CHANCE:
        return "data"
    is_above = bool((own >= rest - report.tolerance * abs(rest)).all())
    if not (is_first or is_last):
        may_be = is_near and is_above and not is_nameless and _stays_above(report, family, others)
        return "doubtful" if may_be else "data"

    clues = Clues(0, 0)
    if report.clues and abs(own[0]) >= abs(report.figures[others, 0]).max():
        clues = report.clues(int(family.argmax()))
    if is_near and (clues.sums > is_planned or (is_above and is_telling and not is_planned)):
        return "summary"
    # A total of distinct users may lie a little below the sum.
    is_half = is_planned and abs(own[0] - rest[0]) <= 3 * np.sqrt(own[0] + rest[0])
    is_doubtful = (
        (is_above and (is_nameless or clues.blanks or is_near))
        or (ratios.min() >= _LEAST_SHARE and ratios.max() <= _ABOVE and not is_half)
        or clues.sums > 1 + is_planned
    )
    return "doubtful" if is_doubtful else "data"


def _is_planned(report: Report, entries: Mask) -> bool:
    """Tell whether arms seem to share half the traffic by plan: evenly, or in steps of 5%."""
    sizes = report.by_arm((report.figures[:, 0] if report.has_count else report.rows) * entries)
    if len(sizes := sizes[sizes > 0]) < 2:
        return False
    tenths = sizes.sum() / 10 * np.maximum(np.round(10 * sizes / sizes.sum()), 1)
    slack = 3 * np.sqrt(sizes) + 0.02 * sizes
    return any((abs(sizes - planned) <= slack).all() for planned in (sizes.mean(), tenths))


def _stays_above(report: Report, family: Mask, others: Mask) -> bool:
    """Tell whether, if each arm has a row for each day, the family is below the others on none."""
    own, places = report.figures[family], np.flatnonzero(others)
    if set(np.bincount(report.arms[places])) - {0, len(own)}:
        return True
    by_arm = report.figures[places[np.argsort(report.arms[places], kind="stable")]]
    return bool((own >= by_arm.reshape(-1, *own.shape).sum(axis=0) * (1 - report.tolerance)).all())


def _is_like_an_arm(report: Report, family: Mask, others: Mask) -> bool:
    """Tell whether each of a family's names is that of a control, or one of a series."""
    own, theirs = ({report.names[i] for i in np.unique(report.arms[m])} for m in (family, others))
    series = {_SERIAL.sub("#", name) for name in theirs} - theirs
    return all(is_called_control(name) or _SERIAL.sub("#", name) in series for name in own)


def _by_words(report: Report, live: Mask) -> Iterator[tuple[Mask, Finding]]:
    """Judge the rows that are called just "Total" or "Average", or have no name, one by one."""
    is_total, is_average = (live & report.named(each) for each in (_ONLY_TOTAL, _ONLY_AVERAGE))
    named = live & ~(is_total | is_average | report.is_nameless)
    if not named.any():
        return
    rest, rows = report.figures[named].sum(axis=0), report.rows[named].sum()
    for arm in np.unique(report.arms[is_total]):
        family = is_total & (report.arms == arm)
        own = report.figures[family].sum(axis=0)
        is_few = report.has_count or (rest.any() and 2 * report.rows[family].sum() <= rows)
        if is_few and (abs(own) >= _LEAST_SHARE * abs(rest)).all():
            yield family, "summary" if rows > 1 or report.equal(own, rest) else "doubtful"
        elif is_few and abs(own[0]) >= abs(report.by_arm(report.figures[:, 0] * named)).max():
            yield family, "doubtful"
    if report.rows[is_average].sum() == 1:
        own = report.figures[is_average][0]
        yield is_average, "summary" if np.allclose(own, rest / rows, _ROUNDING, 0) else "data"
    # Ordinary rows may lack a name too, but no one of them is as large as all the named together.
    is_large = live & report.is_nameless & (abs(report.figures) >= _LEAST_SHARE * abs(rest)).all(1)
    if report.has_count and rows > 1 and is_large[np.flatnonzero(live)[[0, -1]]].any():
        yield is_large & (report.rows == 1), "doubtful"


def _averages(report: Report, live: Mask) -> Iterator[tuple[Mask, Finding]]:
    """Doubt a first or last row that has the means of the others, where those differ in size."""
    for edge in map(report.only, np.flatnonzero(live)[[0, -1]].tolist()):
        others = live & ~edge
        own, rest = report.figures[edge][0], report.figures[others]
        is_mean = own[-1] >= _BEYOND_CHANCE and report.equal(own, rest.mean(axis=0))
        is_apart = report.has_count and report.arms[edge][0] not in report.arms[others]
        if is_mean and is_apart and np.ptp(rest[:, 0]) > own[0] / 10:
            yield edge, "data" if _is_like_an_arm(report, edge, others) else "doubtful"


def _subtotals_of_runs(report: Report, live: Mask) -> Iterator[tuple[Mask, Finding]]:
    """Find subtotals that each close, or each open, a run of rows.

    Either the runs tile the whole table, or every row of one label is such a subtotal.
    """
    for order in (np.flatnonzero(live), np.flatnonzero(live)[::-1]):
        figures, arms, ends = report.figures[order], report.arms[order], np.arange(len(order))
        before = np.vstack([np.zeros(figures.shape[1]), figures.cumsum(axis=0)])
        sizes = before[:, 0]
        starts = sizes.searchsorted(sizes[:-1] - figures[:, 0] - 1e-10 * sizes[-1]).clip(max=ends)
        fits = (starts < ends) & report.equal(figures, before[:-1] - before[starts])
        tiles, end = [], len(order) - 1
        while end > 0 and fits[end]:
            tiles.append(end)
            end = int(starts[end]) - 1
        labels = (np.bincount(arms, ~fits) == 0) & (np.bincount(arms) > 1)
        terms_before = np.r_[0, report.is_term[order].cumsum()]
        terms = np.where(
            report.is_hinted[order], ends - starts, terms_before[:-1] - terms_before[starts]
        )
        for found in (np.array(tiles if end < 0 else [], int), np.flatnonzero(labels[arms])):
            if not 2 <= len(found) <= 2 * np.count_nonzero(terms[found] > 1):
                continue
            family = report.only(order[found].tolist())
            if len(set(arms[found])) > 1 or not _is_like_an_arm(report, family, live & ~family):
                yield family, _unless_chance(report, family)


def _subtotals_of_arms(report: Report, live: Mask) -> Iterator[tuple[Mask, Finding]]:
    """Find rows with the sums of one arm: under its own name, or under a name that holds it."""
    sums = np.column_stack([report.by_arm(column * live) for column in report.figures.T])
    rows = report.by_arm(report.rows * live)
    is_half = live & (report.rows == 1) & report.equal(2 * report.figures, sums[report.arms])
    is_half &= rows[report.arms] > 1

    def one_of_each_arm(entries: Mask, step: int = 1) -> Mask:
        places = np.flatnonzero(entries)[::step]
        return report.only(places[np.unique(report.arms[places], return_index=True)[1]].tolist())

    if (marked := is_half & report.is_marked & report.figures.any(axis=1)).any():
        yield one_of_each_arm(marked), "summary"
    if report.figures.shape[1] == 1:  # One figure fits by chance, so its place must fit too.
        is_half &= one_of_each_arm(live) | one_of_each_arm(live, step=-1)
    arms, halves = np.count_nonzero(rows), one_of_each_arm(is_half)
    terms = report.by_arm(report.rows * (live & report.is_term))
    if 2 <= arms == halves.sum() <= 2 * np.count_nonzero(terms > 2):
        yield halves, _unless_chance(report, halves)

    lone = np.flatnonzero(live & (rows[report.arms] == 1) & report.figures.any(axis=1))
    summed = np.flatnonzero(rows > (0 if report.has_word[lone].any() else 1))
    owners: dict[bytes, list[int]] = {}
    for arm in summed.tolist() if len(lone) else ():
        owners.setdefault(sums[arm].round(6).tobytes(), []).append(arm)
    found = [
        entry
        for entry in (lone.tolist() if owners else ())
        for arm in owners.get(report.figures[entry].round(6).tobytes(), ())[:_MOST_LEVELS]
        if (report.has_word[entry] or (rows[arm] > 1 and report.has_count))
        and _holds(report.names[report.arms[entry]], report.names[arm])
    ]
    if found:
        yield report.only(found), "summary"


def _holds(label: str, arm: str) -> bool:
    return bool(arm) and (label.startswith(f"{arm} ") or label.endswith(f" {arm}"))


def _unless_chance(report: Report, subtotals: Mask) -> Finding:
    """Judge exact subtotals. Small figures, or one column alone, can fit so by chance."""
    if abs(report.figures[subtotals, -1]).sum() < _BEYOND_CHANCE:
        return "data"
    if report.figures.shape[1] > 1:
        return "summary"
    own = report.figures[subtotals & report.is_term]
    is_telling = len(np.unique(own)) > _FEW_VALUES or report.is_hinted[subtotals].all()
    if not np.isin(report.arms[subtotals], report.arms[~subtotals]).any():
        return "summary" if is_telling else "doubtful"
    return "doubtful" if is_telling or len(own) <= _FEW_VALUES else "data"
