"""Turns a test's stored figures into what its rule learns from, and into its verdict."""

from dataclasses import replace

import numpy as np

from satcore import _checks as check
from satcore._core.serving.stats import OPEN_COLUMN, StoredStats
from satcore._core.statistics import Statistics
from satcore.bandits._thresholds import WithinBest, checked_slack
from satcore.bandits._verdict.judge import DEFAULT_SLACK, compared, judge, risk_of_each
from satcore.bandits._verdict.posterior import leader_of
from satcore.bandits._verdict.proof import WeightedPair
from satcore.bandits._verdict.record import Comparison, Verdict
from satcore.serving._ledger.accumulate import decay_to
from satcore.serving._ledger.journal import TestPlan
from satcore.serving._settings import TEST_FIGURES, Settings

_EXPOSURE, _COUNT, _GAIN = map(TEST_FIGURES.index, ("exposure", "tested_count", "gain"))


class TestStats:
    """A copy of one test's figures, with a row for each arm. `stats` is None before a sync."""

    def __init__(self, settings: Settings, plan: TestPlan, stats: StoredStats | None) -> None:
        self._settings, self._plan = settings, plan
        self._layout = settings.layout() if stats is None else stats.layout
        self._rows = np.zeros((len(plan.arms), self._layout.width))
        if stats is not None:
            ids, figures = stats.rows(1, len(plan.arms) + 1)
            self._rows[ids - 1] = figures
        self._has_changed = bool(settings.detects_changes and stats and stats.last_change)
        self._threshold = settings.threshold_of(None, None if stats is None else stats.threshold)

    @property
    def open_decisions(self) -> list[float]:
        return list(self._rows[:, OPEN_COLUMN].tolist())

    def adjusted(self, now: int | None = None) -> Statistics:
        """Give the statistics with exposures for counts, scaled to add up to the views.

        With `now` they have decayed to that time, if there is a half-life. They lack what was
        forgotten after a change, which is known only for the decayed figures.
        """
        layout, figures, first = self._layout, self._rows.copy(), 1 + _EXPOSURE
        if layout.half_life and (now is not None or self._has_changed):
            decay_to(layout, figures, figures[:, layout.time].max() if now is None else now)
            first = layout.recent + _EXPOSURE
        tested = figures[:, first : first + 5].clip(min=0)
        exposure, views = tested[:, 0].sum(), tested[:, 4].sum()
        if self._has_changed:
            tested = (tested[:, :4] - figures[:, layout.watch : layout.watch + 4]).clip(min=0)
        tallies, amounts = tested[:, :2].copy(), tested[:, 2:4].copy()
        if exposure:
            tallies[:, 0] *= views / exposure
        if self._settings.family == "revenue":
            tallies[:, 1] *= amounts[:, 0] > 1e-9  # a correction may leave a rounding error
            return Statistics(tallies, 0, False, {}, None, amounts)
        tallies[:, 0] = tallies.max(axis=1)
        return Statistics(tallies, 0, True, {})

    def leader(self) -> int:
        """Give the position of the arm to end the test with: without a success, the control."""
        return leader_of(self.adjusted()) or 0

    def verdict(self, now: int, slack: float | None, confidence: float) -> Verdict[str]:
        if slack is None:
            rule = self._threshold
            slack = rule.slack if isinstance(rule, WithinBest) else DEFAULT_SLACK
        plan, views = self._plan, self._rows[:, 1 + _COUNT].tolist()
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
        figures = self._rows[:, 1:]
        sales, squares = figures[[0, arm], _EXPOSURE + 2 : _COUNT].sum(axis=0).tolist()
        mean_square = squares / sales if sales >= 1 else 0
        return WeightedPair._make([*figures[arm, _GAIN : _GAIN + 5].tolist(), mean_square])
