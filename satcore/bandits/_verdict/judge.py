"""Reaches a verdict, from totals or from a live test's figures."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal, TypeAlias, cast, get_args

import numpy as np

from satcore import _checks as check
from satcore._core.statistics import Statistics
from satcore.bandits._policy import ArmT
from satcore.bandits._thresholds import checked_slack, control_position
from satcore.bandits._totals import Totals, statistics_of
from satcore.bandits._verdict.posterior import Posteriors, leader_of
from satcore.bandits._verdict.proof import Comparison
from satcore.bandits._verdict.record import Verdict

TestFamily: TypeAlias = Literal["bernoulli", "revenue"]

DEFAULT_SLACK = 0.1


def verdict(
    totals: Totals[ArmT],
    control: ArmT | None = None,
    slack: float = DEFAULT_SLACK,
    confidence: float = 0.95,
    *,
    family: TestFamily = "bernoulli",
) -> Verdict[ArmT]:
    """Judge a test from its totals: whether it can stop, and whether its leader beats the control.

    Totals do not say when an arm was shown. So this assumes steady rates, or else a steady split of
    the traffic; `Experiments.verdict` needs neither. Both assume independent views.

    Args:
        totals: Each arm's views and rewards.
        control: The arm to compare the leader with, by default the first.
        slack: The share by which the leader may fall short of the best arm, and the test be done.
        confidence: That of the advice and of the proof.
        family: "bernoulli" for rewards in [0, 1], such as clicks; or "revenue" for any of 0 or
            more, for which the totals need `nonzero` and `squares`.

    >>> result = verdict(Totals(["old", "new"], counts=[40_000, 40_000], sums=[400, 520]))
    >>> result.leader, result.done, result.beats_control, round(result.lift, 2)
    ('new', True, True, 0.3)
    """
    arms, statistics = statistics_of(totals, checked_family(family))
    if len(arms) < 2:
        raise ValueError(f"a test needs at least two arms, but there is only {arms[0]!r}")
    position = control_position(control, arms)
    compare = partial(Comparison.of_totals, statistics, control=position)
    typed_arms = cast("tuple[ArmT, ...]", arms)
    return judge(
        typed_arms, statistics, statistics.counts.tolist(), position, compare, slack, confidence
    )


def checked_family(family: object) -> str:
    if family == "gaussian":
        raise ValueError("a lift needs rewards of 0 or more: for any such, use family='revenue'")
    return check.one_of("family", family, get_args(TestFamily))


def judge(
    arms: tuple[ArmT, ...],
    statistics: Statistics,
    views: list[float],
    control: int,
    compare: Callable[[int], Comparison],
    slack: float,
    confidence: float,
) -> Verdict[ArmT]:
    """`compare` sets an arm against the control. The statistics' counts may be exposures."""
    slack, confidence = checked_slack(slack), check.confidence(confidence)
    posteriors, leader = Posteriors.of(statistics), leader_of(statistics)
    counts, sums = statistics.tallies.T
    means = np.divide(sums, counts, out=np.full(len(arms), np.nan), where=counts > 0).tolist()
    within, loss, lift, bounds = 0.0, math.nan, math.nan, (0.0, math.inf)
    if leader is not None:
        within, loss = posteriors.chance_within(leader, slack), posteriors.expected_loss(leader)
    if leader == control:
        lift, bounds = 0.0, (1.0, 1.0)
    elif leader is not None:
        # The leader is chosen from all the challengers, so they share the risk.
        bounds = compare(leader).ratio_interval((1 - confidence) / (len(arms) - 1))
        ratio = means[leader] / means[control] if means[control] else math.inf
        lift = float(np.clip(ratio, *bounds)) - 1
    intervals = [(low, high) for low, high in posteriors.intervals(confidence).tolist()]
    return Verdict(
        leader=None if leader is None else arms[leader],
        done=within >= confidence,
        chance_best=dict(zip(arms, posteriors.chances_best().tolist(), strict=True)),
        expected_loss=loss,
        lift=lift,
        lift_interval=(bounds[0] - 1, bounds[1] - 1),
        beats_control=bounds[0] > 1,
        control=arms[control],
        slack=slack,
        confidence=confidence,
        chance_within_slack=within,
        family="bernoulli" if statistics.amounts is None else "revenue",
        counts=dict(zip(arms, views, strict=True)),
        means=dict(zip(arms, means, strict=True)),
        intervals=dict(zip(arms, intervals, strict=True)),
    )
