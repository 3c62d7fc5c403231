"""Checks what `verdict` is given, and refuses totals that leave its question open."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from satcore import _checks as check
from satcore._core.statistics import Statistics
from satcore._stats.families import FAMILIES, Floats
from satcore._text import first_few, words_in
from satcore.bandits._totals import Totals, require_totals, statistics_of
from satcore.bandits._verdict.judge import checked_family

_HARM = re.compile(
    r"\b(errors?|fail(s|ed|ures?)?|crash(es|ed)?|bounce[sd]?|churn(s|ed)?|unsubscribe[sd]?"
    r"|complaints?|cancel(s|l?ed|lations?)?|abandon(s|ed|ments?)?|refund(s|ed)?|timeouts?|latency"
    r"|defects?|costs?|loss(es)?)\b"
)
_ROUNDING = 1e-9


def sounds_like_a_harm(column: str) -> bool:
    return _HARM.search(words_in(column)) is not None


def direction(lower_is_better: object, column: str) -> bool:
    """Tell whether lower is better. If that is not stated, the column must not sound like harm."""
    if lower_is_better is not None:
        return check.flag("lower_is_better", lower_is_better)
    if sounds_like_a_harm(column):
        raise ValueError(
            f"{column!r} sounds like something to keep low: say whether lower is better, with "
            "lower_is_better=True or False, or the command's --lower-is-better or "
            "--higher-is-better; beside other metrics, name it in --harm"
        )
    return False


def shares(split: object, arms: Sequence[int | str]) -> Floats:
    """Give a split's shares in the order of the arms. They may be in any unit, or "even"."""
    if isinstance(split, str) and split == "even":
        split = dict.fromkeys(arms, 1)
    if not isinstance(split, Mapping):
        raise TypeError(
            f"split must map each arm to its share or be 'even', not be a {type(split).__name__}"
        )
    if set(split) != set(arms):
        stated, wanted = (first_few(list(each)) or "none" for each in (split, arms))
        raise ValueError(f"the split must name each of the arms {wanted}, but it names {stated}")
    weights = np.array([check.positive(f"the share of {arm!r}", split[arm]) for arm in arms])
    return np.asarray(weights / weights.sum())


def net_statistics(totals: object, family: object) -> tuple[tuple[int | str, ...], Statistics]:
    """Check totals, and add up any that repeat an arm. Refunds may take an arm's sum below 0."""
    given = require_totals(totals)
    sums, sales, squares = given.sums, given.nonzero, given.squares
    kind = _family_of(given, family)
    is_rate = FAMILIES[kind].is_rate
    if is_rate and given._breakdown and ((sums >= 0) & (sums <= given.counts)).all():
        # A reader has checked the rest, and a policy's checks would slow a file of many tests.
        tallies = np.column_stack([given.counts, sums])
        return given.arms, Statistics(tallies, float(given.counts.sum()), True, {})
    if is_rate or sales is None or squares is None:
        return statistics_of(given, kind)
    if not sums.shape == sales.shape == squares.shape:
        return statistics_of(given, kind)  # it says which length is wrong
    # A policy takes no sum below 0, so such rows are checked without their amounts.
    is_loss = (sums <= 0) & (squares > 0) & np.isfinite(sums + squares) & (sales >= 0)
    kept = (np.where(is_loss, 0, each) for each in (sums, sales, squares))
    arms, statistics = statistics_of(Totals(given.arms, given.counts, *kept), kind)
    assert statistics.amounts is not None
    for row in np.flatnonzero(is_loss).tolist():
        place = arms.index(given.arms[row])
        statistics.tallies[place, 1] += sums[row]
        statistics.amounts[place] += sales[row], squares[row]
    if statistics.tallies[:, 1].sum() < 0:
        raise ValueError(
            "the rewards add up to less than 0, so a lift has no meaning: if they are costs, give "
            "them as amounts above 0, and say that lower is better"
        )
    return arms, statistics


def _family_of(totals: Totals[int | str], family: object) -> str:
    """Give the family that was named or else that the totals show. It must fit the rewards."""
    sums, squares, found = totals.sums, totals.squares, totals._breakdown
    are_amounts = (
        squares is not None
        and squares.shape == sums.shape
        and bool((squares > sums + _ROUNDING * abs(sums)).any())
    )
    if family is not None:
        if FAMILIES[checked_family(family)].is_rate and are_amounts:
            raise ValueError("some rewards lie outside [0, 1]: amounts need the family 'revenue'")
        return checked_family(family)
    if not (are_amounts or (found and found.has_amounts)):
        return "bernoulli"
    if found and (squares is None or totals.nonzero is None):
        raise ValueError(
            f"{found.reward!r} seems to hold amounts, whose totals do not tell how much they vary: "
            "export a row for each view or user; or judge a column that counts successes, such as "
            "orders, with the same count; or add columns with each row's number of sales and the "
            "sum of their squared amounts, and name them in the nonzero and squares options. If it "
            "counts successes itself, set the family to 'bernoulli'"
        )
    return "revenue"
