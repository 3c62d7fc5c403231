"""Shares each running test's traffic among its arms. The store has the shares, so all agree.

A rule changes its leader at every turn of luck while a test is young, and each change moves nearly
all users to another arm. So at first the arms that are about level share the traffic, and an arm
loses its share smoothly as it falls behind. The rule takes over as the successes add up.
"""

from bisect import bisect_left, bisect_right
from functools import lru_cache

import numpy as np

from satcore._core.serving.arms import ArmIndex
from satcore._core.serving.plan import TestPlan
from satcore._core.serving.segment import Segment
from satcore._core.serving.shares import shares_of
from satcore._core.serving.stats import StoredStats
from satcore._core.statistics import Statistics
from satcore._stats.families import REVENUE, Floats
from satcore.bandits._thresholds import AboveControl
from satcore.serving._accumulators.earlier_shares import remember
from satcore.serving._accumulators.experiment_stats import TestStats
from satcore.serving._accumulators.history import passing_a_mark
from satcore.serving._columns import Columns, Layout, by_column
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.replica import Replica
from satcore.serving._ledger.scheme import Accumulator, Observed
from satcore.serving._rules import LiveRules
from satcore.serving._settings import Settings
from satcore.serving._stores.protocol import Store, Transaction
from satcore.serving._switching import giving_way

# These were tuned on half of the Upworthy tests. The `experiments` suite reports the other half.
_STEEPNESS = 3  # An arm's share falls by e to this power for each standard error that it is behind.
_CAUTION = 0.55  # the standard deviations that are taken off each arm's mean
_HANDOVER = 90, 135  # the successes between which the rule takes the traffic over
_LEAST_MOVE = 0.02  # of the traffic: a smaller change of the shares moves users for nothing

# A test's shares are worked out anew each time its views grow by about 1%, within these limits.
_MARKS, _FEWEST_VIEWS, _MOST_VIEWS = 64, 8, 1024
_MOST_VIEWS_WITH_DECAY = 64  # where the count says little of what the rule still knows

_NEXT_TO_NONE = 1e-100  # successes, to which old ones can decay
_LEARNED = Layout([Columns(REVENUE.columns)], None)  # what a rule learns from


class TestTraffic(Accumulator):
    """`rules` neither explore nor try arms: `spread` has the shares for `explore` and `trial`."""

    def __init__(
        self, settings: Settings, rules: LiveRules, spread: tuple[float, float], holdout: float
    ) -> None:
        self._settings, self._rules, self._spread, self._holdout = settings, rules, spread, holdout
        self._is_loaded_anew, self._has_limits = False, "limits" in settings.options
        self._without_shares: list[int] = []

    def first_shares(self, size: int) -> tuple[float, ...]:
        return tuple(self._with_holdout(np.full(size, 1 / size)).tolist())

    def load(self, store: Store, replica: Replica) -> None:
        self._is_loaded_anew = True

    def catch_up(self, store: Transaction, replica: Replica) -> None:
        """Find the tests that were migrated from format version 2."""
        if self._is_loaded_anew:
            tests = replica.segments.items()
            self._without_shares = [key for key, s in tests if s.test and not s.test.shares]

    def confirm(self, replica: Replica) -> None:
        self._is_loaded_anew, self._without_shares = False, []

    def add(self, draft: Draft, observed: Observed) -> None:
        """Share anew the traffic of the tests that have learned enough, changed or been edited."""
        changes, earlier = observed.changes, {}
        changed = changes.segments.tolist()
        most = _MOST_VIEWS_WITH_DECAY if draft.layout.half_life else _MOST_VIEWS
        grown = passing_a_mark(draft, changes, _MARKS, _FEWEST_VIEWS, most)
        learned = {*grown, *observed.late["segment"].tolist()}
        for key in giving_way({*learned, *draft.described, *self._without_shares}):
            plan, before = draft.plan(key), draft.stats(key)
            if plan is None or plan.is_fixed or plan.shipped is not None:
                continue
            if before is None and key not in learned:
                continue
            description, stats = draft.description(key), draft.layout.new_stats()
            assert description is not None
            description.apply_to(stats)
            if before is not None:
                stats.add(*before.rows())
            own = slice(bisect_left(changed, key), bisect_right(changed, key))
            stats.add(changes.ids[own], changes.figures[own])
            if (shares := self._shares(draft, plan, stats)) != plan.shares:
                draft.described[key] = description._replace(test=plan._replace(shares=shares))
                earlier[key] = [plan]
        remember(draft, earlier)

    def _shares(self, draft: Draft, plan: TestPlan, stats: StoredStats) -> tuple[float, ...]:
        """Give the shares that the test should have: its present ones, if those are close."""
        figures, current = TestStats(self._settings, draft.layout, plan, stats), plan.current
        learned, (explore, trial) = figures.for_the_rule(draft.now), self._spread
        counts, sums = learned.tallies.T
        successes = sums if learned.amounts is None else learned.amounts[:, 0]
        is_new = figures.newcomers()
        # The rule would give a new arm nearly all the traffic for a whole window.
        shares, old = np.full(len(current), 1 / len(current)), ~is_new
        is_allowed = figures.limits.may_be_shown() if self._has_limits else np.ones(len(old), bool)
        old &= is_allowed
        if (total := float(successes[old].sum())) > _NEXT_TO_NONE:
            learned = learned.of_arms(old)
            by_rule = float(np.interp(total, _HANDOVER, (0, 1)))
            threshold = self._settings.threshold_of(None, stats.threshold)
            if isinstance(threshold, AboveControl) and not old[0]:
                by_rule = 0  # A control that breaks a limit is no longer the arm to beat.
            own = np.zeros(len(learned.tallies))
            if by_rule < 1:
                own += (1 - by_rule) * self._by_gaps(learned, successes[old])
            if by_rule > 0:
                waiting = figures.open_decisions[old]
                own += by_rule * self._by_rule(learned, waiting, stats.threshold, draft.now)
            shares[old] = own * len(own) / len(shares)
        if not is_allowed.all():
            shares = shares * is_allowed if shares[is_allowed].sum() > 1e-9 else is_allowed * 1.0
            shares /= shares.sum()
        is_settled = shares.max() > 1 - 1e-9
        if trial and (untried := counts < 1).any():
            shares = shares * (1 - explore - trial) + trial * untried / untried.sum()
        else:
            shares = shares * (1 - explore)
        whole = np.zeros(len(plan.arms))
        whole[current] = self._with_holdout(shares + explore / len(current))
        if plan.shares and not is_settled and abs(whole - plan.shares).sum() < 2 * _LEAST_MOVE:
            return plan.shares
        return tuple(whole.tolist())

    def _by_gaps(self, learned: Statistics, successes: Floats) -> Floats:
        """Give shares that fall with each arm's distance from the best.

        Every arm starts from one success at the rate of all, so that none is favoured for having
        few views.
        """
        (counts, sums), amounts = learned.tallies.T, learned.amounts
        views, total = counts.sum(), sums.sum()
        size, mean = total / successes.sum(), total / (views + 1)
        means = (sums + size) / (counts + size / mean)
        means *= -1 if self._settings.reward.lower_is_better else 1
        merits = means - _CAUTION * abs(means) / np.sqrt(successes + 1)
        dispersion = 1 if amounts is None else amounts[:, 1].sum() / total
        error = np.sqrt(mean * max(dispersion - mean, dispersion / 100) * len(counts) / (views + 1))
        weights = np.exp(_STEEPNESS * (merits - merits.max()) / max(error, 1e-300))
        return np.asarray(weights / weights.sum())

    def _by_rule(self, learned: Statistics, waiting: Floats, stored: object, now: int) -> Floats:
        """Ask the live rule, through a segment that is made for the purpose."""
        size, stats = len(waiting), _LEARNED.new_stats()
        stats.unit_rewards = learned.unit_rewards
        figures = _LEARNED.rows(size, {"open": waiting, **by_column(learned)}, now)
        stats.add(np.arange(1, size + 1, dtype=np.uint32), figures)
        threshold = self._settings.threshold_of(None, stored)
        if isinstance(threshold, AboveControl):
            threshold = AboveControl(threshold.margin, 0)
        segment = Segment(0, self._rules.at(threshold), _positions(size), stats, now, None)
        return np.array(shares_of(segment))

    def _with_holdout(self, shares: Floats) -> Floats:
        shares = shares * (1 - self._holdout)
        shares[0] += self._holdout
        return shares


@lru_cache(maxsize=64)
def _positions(size: int) -> ArmIndex:
    """Give a catalogue of the arms 0 to size - 1, which all the tests of that size share."""
    numbers = np.arange(1, size + 1)
    return ArmIndex(list(range(size)), numbers.astype(np.uint64), numbers.astype(np.uint32), 1)
