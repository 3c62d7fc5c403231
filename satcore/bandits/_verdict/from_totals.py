"""Judges totals, with whatever their reader found out about the periods and the users."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Literal, NamedTuple, cast

import numpy as np

from satcore import _checks as check
from satcore._core.statistics import Statistics
from satcore._stats.families import Floats, TestFamily
from satcore.bandits._breakdown import Breakdown, Cells
from satcore.bandits._policy import ArmT
from satcore.bandits._thresholds import checked_slack
from satcore.bandits._totals import Totals, control_of_totals
from satcore.bandits._verdict import allowances, inputs
from satcore.bandits._verdict.findings import Basis, Comparison
from satcore.bandits._verdict.judge import DEFAULT_SLACK, compared, judge, risk_of_each
from satcore.bandits._verdict.pairs import Pairs
from satcore.bandits._verdict.record import Verdict


class _Question(NamedTuple):
    statistics: Statistics
    control: int
    risk: float
    lower_is_better: bool
    fixed_horizon: bool


class _Reading(NamedTuple):
    """The comparisons under one choice of the columns of periods and of users."""

    periods: Cells | None
    buckets: Cells | None
    users: allowances.Users
    comparisons: dict[int, Comparison]


def verdict(
    totals: Totals[ArmT],
    control: ArmT | None = None,
    slack: float = DEFAULT_SLACK,
    confidence: float = 0.95,
    *,
    family: TestFamily | None = None,
    lower_is_better: bool | None = None,
    fixed_horizon: bool = False,
    split: Mapping[ArmT, float] | Literal["even"] | None = None,
) -> Verdict[ArmT]:
    """Judge a test from its totals: each arm against the control, and whether the test can stop.

    Totals from a reader carry their source's periods and users. Arms are then compared within
    periods, and a user's rows count as one unit. Other totals stand for independent views.

    Args:
        totals: Each arm's views and rewards.
        control: The arm to compare the others with. By default it is the one called control, ctrl,
            baseline or original, in any case; or else one with a name such as old or current, or
            the start of a series such as A, B and C; or else the first in the file or the list.
        slack: How far the leader may fall short of the best arm, as a share of that arm's mean,
            for the test to be `done`.
        confidence: The confidence level of `done`, and of all the comparisons together.
        family: "bernoulli" for rewards in [0, 1], such as clicks; or "revenue" for amounts, which
            may include refunds and need `nonzero` and `squares`. By default the totals tell.
        lower_is_better: Whether the rewards are harms, such as errors. By default higher is better.
            If the reward's column has a name that sounds like a harm, you must pass True or False.
        fixed_horizon: The test ran to a size fixed beforehand and is read only once. Ordinary
            intervals then apply, which are narrower than those that hold at every reading.
        split: Each arm's planned share of the views, or "even". If chance would give counts so far
            from these shares less than once in 1,000 times, nothing is proven.

    >>> result = verdict(Totals(["old", "new"], counts=[40_000, 40_000], sums=[400, 520]))
    >>> result.comparisons["new"].outcome, round(result.comparisons["new"].lift, 2), result.done
    ('better', 0.3, True)
    """
    slack, confidence = checked_slack(slack), check.confidence(confidence)
    names, statistics = inputs.net_statistics(totals, family)
    arms, found = cast("tuple[ArmT, ...]", names), totals._breakdown or Breakdown()
    if len(arms) < 2:
        raise ValueError(f"a test needs at least two arms, but there is only {arms[0]!r}")
    if found.refusal:
        raise ValueError(found.refusal)
    question = _Question(
        statistics,
        arms.index(control_of_totals(totals, control)),
        risk_of_each(confidence, len(arms)),
        inputs.direction(lower_is_better, found.reward),
        check.flag("fixed_horizon", fixed_horizon),
    )
    shares = None if split is None else inputs.shares(split, arms)
    choices = product(found.periods or [None], found.users or [None])
    reading = _agreed([_read(question, periods, buckets) for periods, buckets in choices])

    counts, comparisons = statistics.counts, reading.comparisons
    fits = None if shares is None else allowances.split_fits(counts, shares, reading.users)
    if fits is False:
        unknown = (-1.0, math.inf)
        comparisons = {i: Comparison(c.lift, unknown, "unproven") for i, c in comparisons.items()}
    worth, has_changed, all_met = _worth(statistics, reading)
    result = judge(
        arms,
        worth,
        counts.tolist(),
        arms[question.control],
        {arms[position]: each for position, each in comparisons.items()},
        slack,
        confidence,
        question.lower_is_better,
    )
    return replace(
        result,
        done=result.done and all_met and fits is not False,
        fixed_horizon=question.fixed_horizon,
        split_fits=fits,
        period=reading.periods and reading.periods.column,
        user=reading.buckets and reading.buckets.column,
        _basis=Basis(
            is_from_rows=totals._breakdown is not None,
            planned_shares=None if shares is None else tuple(shares.tolist()),
            split_has_changed=has_changed,
            all_arms_met=all_met,
            worth_of_a_view=float((counts / reading.users.of_rewards).sum() / max(counts.sum(), 1)),
        ),
    )


def _read(question: _Question, periods: Cells | None, buckets: Cells | None) -> _Reading:
    statistics = question.statistics
    (counts, sums), size = statistics.tallies.T, len(statistics.tallies)
    squares = sums if statistics.amounts is None else statistics.amounts[:, 1]
    if statistics.amounts is None:  # the square of a reward in [0, 1] is at most that reward
        periods, buckets = (
            each and each._replace(squares=each.sums) for each in (periods, buckets)
        )
    users = allowances.Users.of(buckets, size)
    periods = periods and allowances.in_blocks(periods, size, users)
    cells = periods or Cells("", np.zeros(size, np.intp), np.arange(size), counts, sums, squares)
    pairs = Pairs.of(cells, statistics, question.control, users.of_rewards)
    limits = pairs.fixed_limits if question.fixed_horizon else pairs.sequential_limits
    found = zip(pairs.ratios().tolist(), limits(question.risk), strict=True)
    comparisons = {
        # The bounds know no mean below 0, which refunds may give.
        arm: compared(ratio, (-math.inf if ratio < 0 else low, high), question.lower_is_better)
        for arm, (ratio, (low, high)) in enumerate(found)
        if arm != question.control
    }
    return _Reading(periods, buckets, users, comparisons)


def _agreed(readings: list[_Reading]) -> _Reading:
    """Give the most cautious of the readings, or refuse if two of them give different answers."""
    for first, second in product(readings, repeat=2):
        columns = [
            (option, one.column, other.column)
            for option, one, other in zip(("period", "user"), first[:2], second[:2], strict=True)
            if one and other and one.column != other.column
        ]
        pairs = zip(first.comparisons.values(), second.comparisons.values(), strict=True)
        if len(columns) == 1 and any(_differ(*pair) for pair in pairs):
            ((option, one_name, other_name),) = columns
            raise ValueError(
                f"the columns {one_name!r} and {other_name!r} could each be the {option}, and they "
                f"give different answers: name one in the {option} option"
            )
    return max(readings, key=_width)


def _differ(one: Comparison, other: Comparison) -> bool:
    low, high = other.interval
    return one.outcome != other.outcome or one.lift < low or one.lift > high


def _width(reading: _Reading) -> float:
    intervals = (each.interval for each in reading.comparisons.values())
    return -sum((1 + low) / (1 + high) for low, high in intervals)


def _worth(statistics: Statistics, reading: _Reading) -> tuple[Statistics, bool, bool]:
    """Give the independent views under a steady split that would tell as much as the real ones.

    With them come whether the split changed, and whether every arm met another in some period.
    """
    tallies, periods, size = statistics.tallies.copy(), reading.periods, len(statistics.tallies)
    shares: Floats = 1 / reading.users.of_rewards
    has_changed, all_met = False, True
    if periods is not None and allowances.split_has_changed(periods, size, reading.users):
        overlaps = allowances.overlaps(periods, size)
        has_changed, all_met = True, bool(overlaps[tallies[:, 0] > 0].all())
        shares = shares * np.where(overlaps > 0, overlaps, 1)
        tallies[:, 0] = allowances.exposures(periods, size)
    amounts = statistics.amounts
    if amounts is None:
        tallies[:, 0] = tallies.max(axis=1)
    else:
        amounts = amounts * shares[:, None]
    worth = statistics._replace(tallies=tallies * shares[:, None], amounts=amounts)
    return worth, has_changed, all_met
