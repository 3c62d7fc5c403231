"""Turns a test's stored figures into what its rule learns from, and into its verdict."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._core.serving.plan import TestPlan
from satcore._core.serving.stats import StoredStats
from satcore._core.statistics import Statistics
from satcore._stats.families import Floats
from satcore.bandits._thresholds import WithinBest, checked_slack
from satcore.bandits._verdict.allowances import Users, split_fits
from satcore.bandits._verdict.findings import Basis, Comparison
from satcore.bandits._verdict.judge import (
    DEFAULT_SLACK,
    advised_among,
    compared,
    judge,
    risk_of_each,
)
from satcore.bandits._verdict.posterior import Posteriors
from satcore.bandits._verdict.proof import WeightedPair
from satcore.bandits._verdict.record import Verdict
from satcore.serving._accumulators.comparison import TESTED
from satcore.serving._accumulators.experiment_limits import TestLimits
from satcore.serving._accumulators.users import Returns, effect_of_keen_users
from satcore.serving._columns import Layout
from satcore.serving._settings import Settings

_FEW = 10  # successes, until which an added arm keeps an equal share
_LIKELY = 0.9  # the chance of beating the control with which a leader ships when its test expires


class TestStats:
    """A copy of one test's figures, with a row for each arm that it has now.

    `stats` is None before a sync.
    """

    def __init__(
        self, settings: Settings, layout: Layout, plan: TestPlan, stats: StoredStats | None
    ) -> None:
        self._settings, self._layout, self._plan = settings, layout, plan
        self._with_totals = layout.dense(stats, len(plan.arms) + 1)
        if plan.removed:
            self._with_totals = self._with_totals[[0, *(arm + 1 for arm in plan.current)]]
        self._rows = self._with_totals[1:]
        self._has_changed = bool(settings.detects_changes and stats and stats.last_change)
        self._stored_threshold = None if stats is None else stats.threshold

    @cached_property
    def limits(self) -> TestLimits:
        return TestLimits(self._settings, self._layout, self._with_totals)

    @property
    def open_decisions(self) -> Floats:
        return self._rows[:, self._layout["open"]]

    def adjusted(self, now: int | None = None) -> Statistics:
        """Give the statistics with exposures for counts, scaled to add up to the views.

        With `now` they have decayed to that time, if there is a half-life. They lack what was
        forgotten after a change, which is known only for the decayed figures.
        """
        layout, family, figures = self._layout, self._settings.family, self._rows
        decays = bool(layout.half_life) and (now is not None or self._has_changed)
        if decays:
            figures = figures.copy()
            layout.decay_to(figures, figures[:, layout["time"]].max() if now is None else now)
        tested = figures[:, layout.places([*TESTED, "tested_count"], recent=decays)]
        exposure, *_, views = tested.sum(axis=0).tolist()
        if self._has_changed:
            tested[:, : len(TESTED)] -= figures[:, layout.span("forgotten")]
        counts, sums, *_ = tested.T
        counts *= views / exposure if exposure > 0 else 1
        if family.is_rate:
            np.maximum(counts, sums, out=counts)
        return family.statistics(tested[:, : len(family.columns)], family.is_rate)

    @cached_property
    def _returns(self) -> Returns:
        return Returns.of(self._layout, self._rows)

    def _worth(self) -> Statistics:
        """Give the independent views that would tell as much as those of the returning users."""
        return _divided(self.adjusted(), self._returns.of_means[:, None])

    def for_the_rule(self, now: int) -> Statistics:
        """Give what the rule learns from. One keen user must not win the traffic for an arm."""
        effect = effect_of_keen_users(self._layout, self._rows)
        return self.adjusted(now) if effect == 1 else _divided(self.adjusted(now), effect)

    def newcomers(self) -> NDArray[np.bool_]:
        """Mark the added arms that have neither had a few successes, nor the views for those."""
        plan, layout = self._plan, self._layout
        if not plan.added:
            return np.zeros(len(self._rows), bool)
        success = "tested_nonzero" if self._settings.family.has_amounts else "tested_sum"
        views, successes = self._rows[:, layout.places(["tested_count", success])].T
        enough = min(_FEW * views.sum() / max(successes.sum(), 1), views.max() / 2)
        is_added = np.array(plan.current) >= plan.first_added
        return np.asarray(is_added & (views < enough) & (successes < _FEW))

    def leader(self) -> int:
        """Give the position of the verdict's leader or, without a success, of the control.

        Only an arm that likely keeps the limits can lead here. If none does and the control breaks
        one, it is enough to break none.
        """
        return self._plan.current[self._lead(self._worth())[0]]

    def at_expiry(self) -> int:
        """Give the position of the leader if it is likely to beat the control, or else 0."""
        leader, chance = self._lead(self._worth())
        if self.limits.broken[0]:  # An arm that keeps the limits then need not earn more.
            return self._plan.current[leader]
        # The proof's own estimate rests on no model of the levels, so it must not disagree.
        gain, control_gain = self._rows[leader, self._layout.places(["gain", "control_gain"])]
        agrees = (gain < control_gain) == self._settings.reward.lower_is_better
        return self._plan.current[leader] if chance >= _LIKELY and agrees else 0

    def _lead(self, statistics: Statistics) -> tuple[int, float]:
        """Give the leader's row, and its chance of being better than the control."""
        posteriors = Posteriors.of(statistics, self._settings.reward.lower_is_better)
        if not (allowed := self.limits.may_ship()).any():
            allowed = self.limits.unbroken & (statistics.counts > 0)
        leader = posteriors.leader(statistics, allowed)
        leader = int(allowed.argmax()) if leader is None else leader
        return leader, posteriors.chance_better(leader, 0) if leader else 0.0

    def verdict(self, now: int, slack: float | None, confidence: float) -> Verdict[str]:
        if slack is None:
            rule = self._settings.threshold_of(None, self._stored_threshold)
            slack = rule.slack if isinstance(rule, WithinBest) else DEFAULT_SLACK
        slack, confidence = checked_slack(slack), check.confidence(confidence)
        plan, returns, worth = self._plan, self._returns, self._worth()
        arms, views = plan.current_arms, self._rows[:, self._layout["tested_count"]]
        planned = plan.shares if plan.is_fixed and not plan.edits else None
        users = Users(returns.of_means, returns.of_views)
        fits = planned is not None and split_fits(views, np.array(planned), users)
        # The test draws its users itself, so views that do not fit mean that some come more often.
        visits = np.ones(len(arms)) if planned is None or fits else (views + 1) / planned
        # A removed arm keeps its part of the risk, or pulling the losers would favour the others.
        risk = risk_of_each(confidence, len(plan.arms))
        comparisons = self._comparisons(worth, risk, (visits / visits[0]).tolist())
        lower = self._settings.reward.lower_is_better
        found = judge(arms, worth, views.tolist(), arms[0], comparisons, slack, confidence, lower)
        if "limits" in self._settings.options:
            found = self._within_limits(found, worth)
        shipped = plan.shipped
        if shipped is None and now >= plan.expires_at:
            shipped = self.at_expiry()
        worth_of_a_view = (
            float((views / returns.of_means).sum() / views.sum()) if views.any() else 1
        )
        return replace(
            found,
            shipped=None if shipped is None else plan.arms[shipped],
            split_fits=fits or None,
            _basis=Basis(False, planned, False, True, worth_of_a_view, is_live=True),
        )

    def _within_limits(self, found: Verdict[str], worth: Statistics) -> Verdict[str]:
        """Give the advice among the arms that break no limit. The comparisons stay as they are."""
        arms, broken = self._plan.current_arms, self.limits.broken
        named = {arm: names for arm, names in zip(arms, broken, strict=True) if names}
        if named:
            among = worth.of_arms(self.limits.unbroken)
            found = advised_among(found, tuple(arm for arm in arms if arm not in named), among)
        is_sure = found.leader is None or self.limits.may_ship()[arms.index(found.leader)]
        return replace(
            found,
            done=found.done and bool(is_sure),
            broken_limits=named,
            _doubts_limits=not is_sure,
        )

    def _comparisons(
        self, worth: Statistics, risk: float, visits: list[float]
    ) -> dict[str, Comparison]:
        """`visits` are each arm's views a user, over the control's.

        The pairs compare what a user brings, so an interval is widened to hold for a view too.
        """
        (counts, sums), found = worth.tallies.T, {}
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = (sums / counts / (sums[0] / counts[0])).tolist()
        for arm, name in enumerate(self._plan.current_arms[1:], 1):
            low, high = self._pair(arm).ratio_interval(risk)
            bounds = low / max(visits[arm], 1), high / min(visits[arm], 1)
            found[name] = compared(ratios[arm], bounds, self._settings.reward.lower_is_better)
        return found

    def _pair(self, arm: int) -> WeightedPair:
        """Give an arm's weighted rewards and the control's, with the variance that users have."""
        layout, both = self._layout, self._rows[[0, arm]].sum(axis=0)
        sales, squares = both[layout.places(["tested_nonzero", "tested_squares"])].tolist()
        weighted = self._rows[arm, layout.places(WeightedPair._fields[:-1])].tolist()
        gain, control_gain, *spreads = weighted
        spreads.append(squares / sales if sales >= 1 else 0)
        effect = float(self._returns.of_sums[[0, arm]].max())
        return WeightedPair(gain, control_gain, *(effect * each for each in spreads))


def _divided(statistics: Statistics, effects: Floats | float) -> Statistics:
    amounts = None if statistics.amounts is None else statistics.amounts / effects
    return statistics._replace(tallies=statistics.tallies / effects, amounts=amounts)
