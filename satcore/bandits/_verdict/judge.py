"""Reaches a verdict from a test's figures, whether they come from totals or from a live test."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from satcore._core.statistics import Statistics
from satcore._stats.families import BERNOULLI, GAUSSIAN, REVENUE, TestFamily, family_named
from satcore.bandits._policy import ArmT
from satcore.bandits._verdict.findings import Comparison, Outcome
from satcore.bandits._verdict.intervals import arm_intervals
from satcore.bandits._verdict.posterior import Posteriors
from satcore.bandits._verdict.record import Verdict

DEFAULT_SLACK = 0.1
_FEWEST_SUCCESSES = 20  # of a leader: with fewer, a run of luck could make a test seem done


def checked_family(family: object) -> str:
    if family == GAUSSIAN.name:
        raise ValueError("a lift needs means above 0: for amounts, use family='revenue'")
    return str(family_named(family, TestFamily).name)


def risk_of_each(confidence: float, arms: int) -> float:
    """Share the risk of a false proof among all the challengers."""
    return (1 - confidence) / (arms - 1)


def compared(ratio: float, bounds: tuple[float, float], lower_is_better: bool) -> Comparison:
    """Make a comparison from an arm's mean over the control's, and the bounds on that."""
    low, high = bounds
    outcome: Outcome = "unproven"
    if low > 1 or high < 1:
        outcome = "better" if (high < 1) == lower_is_better else "worse"
    lift = ratio if math.isnan(ratio) else min(max(ratio, low), high)
    return Comparison(lift - 1, (low - 1, high - 1), outcome)


def _allowed_doubt(confidence: float, successes: float) -> float:
    """Give the chance of a wrong choice that `done` accepts, against a control with so much data.

    An adaptive test starves a control that starts unluckily, so that its luck cannot even out. But
    waiting for the control's data would keep a clear winner from ever being done. So a thin control
    asks for more certainty instead. The power was chosen by simulating tests read often.
    """
    return (1 - confidence) * min(successes / _FEWEST_SUCCESSES, 1) ** 4


def judge(
    arms: tuple[ArmT, ...],
    statistics: Statistics,
    views: Sequence[float],
    control: ArmT,
    comparisons: Mapping[ArmT, Comparison],
    slack: float,
    confidence: float,
    lower_is_better: bool = False,
) -> Verdict[ArmT]:
    """Add the advice to the comparisons. The statistics count what the views are worth."""
    posteriors = Posteriors.of(statistics, lower_is_better)
    leader = posteriors.leader(statistics)
    counts, sums = statistics.tallies.T
    means = np.divide(sums, counts, out=np.full(len(arms), np.nan), where=counts > 0).tolist()
    successes = sums if statistics.amounts is None else statistics.amounts[:, 0]
    # Where lower is better, a leader may have no success at all in very many views.
    evidence = np.maximum(successes, counts * successes.sum() / max(counts.sum(), 1))
    within, loss, own = 0.0, math.nan, Comparison(math.nan, (-1.0, math.inf), "unproven")
    done = False
    if leader is not None:
        within, loss = posteriors.chance_within(leader, slack), posteriors.expected_loss(leader)
        own = comparisons.get(arms[leader], Comparison(0.0, (0.0, 0.0), "unproven"))
        done = within >= confidence and bool(evidence[leader] >= _FEWEST_SUCCESSES)
        if done and own.outcome != "better" and control in arms:
            done = within >= 1 - _allowed_doubt(confidence, float(evidence[arms.index(control)]))
    return Verdict(
        leader=None if leader is None else arms[leader],
        done=done,
        chance_best=dict(zip(arms, posteriors.chances_best().tolist(), strict=True)),
        expected_loss=loss,
        lift=own.lift,
        lift_interval=own.interval,
        beats_control=own.outcome == "better",
        control=control,
        slack=slack,
        confidence=confidence,
        chance_within_slack=within,
        family=str((BERNOULLI if statistics.amounts is None else REVENUE).name),
        counts=dict(zip(arms, views, strict=True)),
        means=dict(zip(arms, means, strict=True)),
        intervals=dict(zip(arms, arm_intervals(statistics, confidence), strict=True)),
        comparisons=comparisons,
        lower_is_better=lower_is_better,
    )


def advised_among(
    found: Verdict[ArmT], arms: tuple[ArmT, ...], statistics: Statistics
) -> Verdict[ArmT]:
    """Give a verdict anew with its advice for only some arms, which have those statistics."""
    if not arms:
        advice = {"leader": None, "done": False, "beats_control": False, "chance_within_slack": 0.0}
        advice |= {"expected_loss": math.nan, "lift": math.nan}
        none: dict[str, Any] = {**advice, "lift_interval": (-1.0, math.inf)}
        return replace(found, **none, chance_best=dict.fromkeys(found.counts, 0.0))
    options = found.slack, found.confidence, found.lower_is_better
    views = [found.counts[arm] for arm in arms]
    own = judge(arms, statistics, views, found.control, found.comparisons, *options)
    chances = {arm: own.chance_best.get(arm, 0.0) for arm in found.counts}
    return replace(
        own, chance_best=chances, counts=found.counts, means=found.means, intervals=found.intervals
    )
