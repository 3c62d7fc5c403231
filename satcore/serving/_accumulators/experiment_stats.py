"""Turns a test's stored figures into what its rule learns from, and into its verdict."""

from dataclasses import replace

import numpy as np

from satcore import _checks as check
from satcore._core.serving.plan import TestPlan
from satcore._core.serving.stats import StoredStats
from satcore._core.statistics import Statistics
from satcore.bandits._thresholds import WithinBest, checked_slack
from satcore.bandits._verdict.judge import DEFAULT_SLACK, compared, judge, risk_of_each
from satcore.bandits._verdict.posterior import leader_of
from satcore.bandits._verdict.proof import WeightedPair
from satcore.bandits._verdict.record import Comparison, Verdict
from satcore.serving._accumulators.comparison import TESTED
from satcore.serving._columns import Layout
from satcore.serving._settings import Settings


class TestStats:
    """A copy of one test's figures, with a row for each arm. `stats` is None before a sync."""

    def __init__(
        self, settings: Settings, layout: Layout, plan: TestPlan, stats: StoredStats | None
    ) -> None:
        self._settings, self._layout, self._plan = settings, layout, plan
        self._rows = layout.dense(stats, len(plan.arms) + 1)[1:]
        self._has_changed = bool(settings.detects_changes and stats and stats.last_change)
        self._threshold = settings.threshold_of(None, None if stats is None else stats.threshold)

    @property
    def open_decisions(self) -> list[float]:
        return list(self._rows[:, self._layout["open"]].tolist())

    def adjusted(self, now: int | None = None) -> Statistics:
        """Give the statistics with exposures for counts, scaled to add up to the views.

        With `now` they have decayed to that time, if there is a half-life. They lack what was
        forgotten after a change, which is known only for the decayed figures.
        """
        layout, family, figures = self._layout, self._settings.family, self._rows.copy()
        decays = bool(layout.half_life) and (now is not None or self._has_changed)
        if decays:
            layout.decay_to(figures, figures[:, layout["time"]].max() if now is None else now)
        tested = figures[:, layout.places(TESTED, recent=decays)]
        totals = figures[:, layout.places(["exposure", "tested_count"], recent=decays)]
        exposure, views = totals.sum(axis=0).tolist()
        if self._has_changed:
            tested -= figures[:, layout.span("forgotten")]
        counts, sums, *_ = tested.T
        counts *= views / exposure if exposure > 0 else 1
        if family.is_rate:
            np.maximum(counts, sums, out=counts)
        return family.statistics(tested[:, : len(family.columns)], family.is_rate)

    def leader(self) -> int:
        """Give the position of the arm to end the test with: without a success, the control."""
        return leader_of(self.adjusted()) or 0

    def verdict(self, now: int, slack: float | None, confidence: float) -> Verdict[str]:
        if slack is None:
            rule = self._threshold
            slack = rule.slack if isinstance(rule, WithinBest) else DEFAULT_SLACK
        plan, views = self._plan, self._rows[:, self._layout["tested_count"]].tolist()
        slack, confidence, adjusted = (
            checked_slack(slack),
            check.confidence(confidence),
            self.adjusted(),
        )
        comparisons = self._comparisons(adjusted, risk_of_each(confidence, len(plan.arms)))
        found = judge(plan.arms, adjusted, views, plan.arms[0], comparisons, slack, confidence)
        if plan.shipped is not None:
            return replace(found, shipped=plan.arms[plan.shipped])
        return found if now < plan.expires_at else replace(found, shipped=plan.arms[self.leader()])

    def _comparisons(self, adjusted: Statistics, risk: float) -> dict[str, Comparison]:
        counts, sums = adjusted.tallies.T
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = (sums / counts / (sums[0] / counts[0])).tolist()
        return {
            name: compared(ratios[arm], self._pair(arm).ratio_interval(risk), lower_is_better=False)
            for arm, name in enumerate(self._plan.arms)
            if arm
        }

    def _pair(self, arm: int) -> WeightedPair:
        layout, both = self._layout, self._rows[[0, arm]].sum(axis=0)
        sales, squares = both[layout.places(["tested_nonzero", "tested_squares"])].tolist()
        mean_square = squares / sales if sales >= 1 else 0
        weighted = self._rows[arm, layout.places(WeightedPair._fields[:-1])].tolist()
        return WeightedPair._make([*weighted, mean_square])
