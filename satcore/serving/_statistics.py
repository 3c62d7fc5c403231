"""Turns a segment's stored figures into the totals and the status that users read."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from satcore._core.routing.router import Router
from satcore._core.serving.plan import TestPlan
from satcore._core.serving.routing_core import mix_of, planned
from satcore._core.serving.stats import StoredStats
from satcore._core.serving.tickets import key_of
from satcore._core.statistics import Residuals, Statistics
from satcore._state import Body
from satcore._stats.families import Floats
from satcore.bandits._accounts import Accounts
from satcore.bandits._limits import weighs_costs
from satcore.bandits._promise import assess_promise
from satcore.bandits._rule import slack_of
from satcore.bandits._status import ArmT_co, Change, assess, intervals, level_of
from satcore.bandits._thresholds import RelativeThreshold, WithinBest, control_of
from satcore.bandits._totals import Totals
from satcore.serving._accumulators.changes import RecentBatches
from satcore.serving._columns import RESIDUALS
from satcore.serving._earnings import click_interval, served_by_arm, values_in
from satcore.serving._ledger.catalogue import ALL_ARMS, CatalogueVersion
from satcore.serving._ledger.replica import Replica
from satcore.serving._metric_columns import MetricColumns
from satcore.serving._reports import SegmentStatus
from satcore.serving._settings import Settings

# What a status takes from that of the cheapest traffic.
_OF_A_ROUTER = (
    *("counts", "means", "lower", "upper", "leader", "state", "limits", "threshold"),
    *("promise", "mean_cost", "mix", "costs", "price", "best_arm", "saving"),
)

_Mean: TypeAlias = tuple[float, tuple[float, float]]  # with its interval


class Listing:
    """The arms of a catalogue or a test, in their order. All of a catalogue's segments share one.

    Attributes:
        arms: The arms.
        ids: Those of their rows.
        is_served: Whether each arm is still served.
        served: The places of those that are.
    """

    @classmethod
    def of_catalogue(cls, catalogue: CatalogueVersion) -> Self:
        is_served = np.ones(len(catalogue.arms), bool)
        if len(catalogue.lists.brought) and not (hidden := catalogue.rolled_back()).all():
            is_served = ~hidden
        return cls(catalogue.arms, catalogue.records["id"], is_served)

    @classmethod
    def of_test(cls, plan: TestPlan) -> Self:
        is_served = np.zeros(len(plan.arms), bool)
        is_served[list(plan.current)] = True
        return cls(plan.arms, np.arange(1, len(plan.arms) + 1, dtype=np.uint32), is_served)

    def __init__(
        self, arms: tuple[int | str, ...], ids: NDArray[np.uint32], is_served: NDArray[np.bool_]
    ) -> None:
        self.arms, self.ids, self.is_served = arms, ids, is_served
        self.served = np.flatnonzero(is_served)
        self._controls: dict[int | str | None, list[int]] = {None: []}

    @cached_property
    def _by_id(self) -> tuple[NDArray[np.intp], NDArray[np.uint32]]:
        order = self.ids.argsort()
        return order, self.ids[order]

    def excerpt(
        self, stats: StoredStats, control: int | str | None, spare: int
    ) -> NDArray[np.intp]:
        """Give the places of the arms that have rows, the control, and the first `spare` others.

        The others all have the same figures. Two served ones are always among them, since a
        relative threshold measures each arm against the best of the rest.
        """
        if control not in self._controls:
            self._controls[control] = [self.arms.index(control)] if control in self.arms else []
        (order, ids), own = self._by_id, stats.rows()[0]
        found = ids.searchsorted(own).clip(max=len(ids) - 1)
        used = order[found[ids[found] == own]]
        first = np.arange(min(len(used) + spare, len(ids))), self.served[: len(used) + 2]
        listed, served = (np.setdiff1d(each, used, assume_unique=True) for each in first)
        controls = np.array(self._controls[control], np.intp)
        return np.unique(np.concatenate([used, listed[:spare], served[:2], controls]))


class DenseStats:
    """A copy of one segment's figures, with a row for each arm and a last one for all decisions.

    An excerpt leaves out most of the arms that the segment has never had, so its cost does not grow
    with the catalogue. Its status is that of the whole, but for those arms' entries.

    Attributes:
        arms: Those that it has.
        arm_ids: Their ids.
        left_out: The number of the others.
    """

    @classmethod
    def of_segment(cls, replica: Replica, name: str) -> Self:
        stats = replica.segments.get(key_of(name))
        return cls(replica, stats, name, Listing.of_catalogue(replica.catalogue))

    @classmethod
    def excerpt(
        cls, replica: Replica, stats: StoredStats, listing: Listing, settings: Settings, spare: int
    ) -> Self:
        """Keep the first `spare` of the arms without a row. A test or a router keeps them all."""
        if stats.test is not None:
            return cls.of_test(replica, stats, stats.test)
        control = control_of(settings.threshold_of(stats.name, stats.threshold))
        is_whole = spare >= len(listing.arms) or weighs_costs(settings.options)
        places = None if is_whole else listing.excerpt(stats, control, spare)
        return cls(replica, stats, stats.name, listing, places)

    @classmethod
    def of_test(cls, replica: Replica, stats: StoredStats | None, plan: TestPlan) -> Self:
        found = cls(replica, stats, None, Listing.of_test(plan))
        found._forgets = False  # A test's status has its raw counts.
        return found

    def __init__(
        self,
        replica: Replica,
        stats: StoredStats | None,
        name: str | None,
        listing: Listing,
        places: NDArray[np.intp] | None = None,
    ) -> None:
        self.arms, self.arm_ids, is_served = listing.arms, listing.ids, listing.is_served
        if places is not None:
            self.arms = tuple(map(listing.arms.__getitem__, places.tolist()))
            self.arm_ids, is_served = listing.ids[places], is_served[places]
        self.left_out, self._all_served = len(listing.arms) - len(self.arms), len(listing.served)
        self._served = None if self._all_served == len(listing.arms) else np.flatnonzero(is_served)
        self._layout, self._name, self._catalogue = replica.layout, name, replica.catalogue
        self._threshold = None if stats is None else stats.threshold
        self._unit_rewards = stats is None or stats.unit_rewards
        self._family, self._forgets = replica.settings.family, True
        self._last_change = None if stats is None else stats.last_change
        wanted = np.append(self.arm_ids, np.uint32(ALL_ARMS))
        self._figures = np.zeros((len(wanted), self._layout.width))
        if stats is not None and stats.size:
            ids, figures = stats.rows()
            rows = ids.searchsorted(wanted).clip(max=len(ids) - 1)
            found = ids[rows] == wanted
            self._figures[found] = figures[rows[found]]

    def _statistics(self, figures: Floats, count: str, *, recent: bool) -> Statistics:
        """Read the family's columns, with the column of that name for the count."""
        columns = self._layout.places([count, *self._family.columns[1:]], recent=recent)
        return self._family.statistics(figures[:, columns], self._unit_rewards)

    def _residuals(self, figures: Floats) -> Residuals:
        """Pool the residuals of all the rows."""
        number, squares, largest = figures[:, self._layout.places(RESIDUALS)].clip(min=0).T
        return Residuals(float(number.sum()), float(squares.sum()), float(largest.max()))

    def totals(self, arms: tuple[ArmT_co, ...]) -> Totals[ArmT_co]:
        found = self._statistics(self._figures[:-1], "count", recent=False)
        amounts = () if found.amounts is None else found.amounts.T.copy()
        return Totals(arms, *found.tallies.T.copy(), *amounts)

    def accounts(self, settings: Settings, now: int) -> Accounts:
        """Read the sums of a rule with limits or costs."""
        options, rows = (
            settings.options_of(self._name, self._threshold),
            np.roll(self._figures, 1, 0),
        )
        self._layout.decay_to(rows, now)
        costs = self._catalogue.costs()[0] if weighs_costs(options) else None
        return MetricColumns(settings).accounts(options, self._layout, rows, costs)

    def status(
        self, arms: tuple[ArmT_co, ...], settings: Settings, now: int, confidence: float
    ) -> SegmentStatus[ArmT_co]:
        layout, figures = self._layout, self._figures.copy()
        layout.decay_to(figures, now)
        # Damage to a store can leave a negative number of open decisions for a while.
        figures[:, layout["open"]] = figures[:, layout["open"]].clip(min=0)
        by_arm, totals, batches = figures[:-1], figures[-1], RecentBatches()
        values, level = None, 0.0
        if settings.has_values:
            catalogue = values_in(self._catalogue)
            values, level = catalogue.of(self.arm_ids), catalogue.level
        if settings.detects_changes:
            batches = RecentBatches.of(totals[layout.span("forgotten", "watch")], level)
        # The earnings are read first, since they include the rewards that the rule forgets.
        earned = None if values is None else self._earned(figures, values, batches, confidence)
        if settings.detects_changes and self._forgets:
            width = len(self._family.columns)
            learned = layout.places(settings.learned_columns[:width], recent=True)
            by_arm[:, learned] -= by_arm[:, layout.span("forgotten")][:, :width]
        options = settings.options_of(self._name, self._threshold)
        routes = weighs_costs(options)
        residuals = self._residuals(figures) if settings.checks_scale and not routes else None
        statistics = self._statistics(by_arm, "seen", recent=True)._replace(residuals=residuals)
        served = self._statistics(totals[None], "count", recent=True)._replace(residuals=residuals)
        accounts = self.accounts(settings, now) if routes or "limits" in options else None
        if routes and accounts is not None:
            options = {**options, "scale": accounts.deviation(0) or 1.0}
        elif settings.model is not None and not settings.family.is_rate:
            columns = layout.places(["count", "sum", "squares"], recent=True)
            options = {**options, "scale": _spread(by_arm[:, columns].sum(axis=0))}
        rule = options.get("threshold")
        shares = by_arm[:, layout["shown"]] + by_arm[:, layout["open"]]
        shares /= shares.sum() or 1
        shares.flags.writeable = False
        count = float(served.tallies[0, 0])
        whole, recent = earned or self._means(served, batches, options, confidence)
        change = self._change(arms) if settings.detects_changes or routes else None
        found = assess(arms, statistics, options, confidence, self.left_out, values)
        found = replace(found, last_change=change)
        if self._served is not None:
            known = self._statistics(by_arm[self._served], "seen", recent=True)
            labels, left_out = (
                tuple(arms[i] for i in self._served),
                self._all_served - len(known.tallies),
            )
            known = known._replace(residuals=residuals)
            worth = None if values is None else values[self._served]
            shown = assess(labels, known, options, confidence, left_out, worth)
            found = replace(found, leader=shown.leader, state=shown.state)
        more: dict[str, Any] = {}
        if routes and accounts is not None:
            more = _of_a_router(arms, accounts, by_arm[:, layout["open"]], settings, confidence)
        elif accounts is not None:
            requests = float(accounts.column(0, "requests")[0])
            found = accounts.within_limits(found, statistics, requests, confidence)
            statistics = accounts.for_the_level(statistics)
        if isinstance(rule, RelativeThreshold) and not routes:
            if values is not None:
                weights = np.column_stack([np.ones(len(values)), values])
                statistics = statistics._replace(tallies=statistics.tallies * weights)
            if settings.has_models and isinstance(rule, WithinBest) and found.leader is not None:
                # A model shows many arms only a few times, and the luckiest of those is no best.
                is_leader = np.arange(len(arms)) == arms.index(found.leader)
                statistics = statistics._replace(tallies=statistics.tallies * is_leader[:, None])
            more["threshold"] = level_of(rule, arms, statistics, settings.reward.lower_is_better)
        return SegmentStatus(
            **{**vars(found), "threshold": rule, **more},
            requests=float(totals[layout["shown"]]),
            shares=shares,
            open_decisions=round(totals[layout["open"]]),
            served_count=count,
            served_mean=whole[0],
            served_interval=whole[1],
            threshold_rule=rule,
            recent_count=max(batches.decisions, 0.0),
            recent_mean=recent[0],
            recent_interval=recent[1],
            served_weight=self._served_weight(totals[layout["recent_seen"]], count, batches),
        )

    def _means(
        self, served: Statistics, batches: RecentBatches, options: Body, confidence: float
    ) -> tuple[_Mean, _Mean]:
        """Give the mean of all the closed decisions, and that of the recent ones."""
        recent = self._of_sums(batches.sums, served.unit_rewards)._replace(
            residuals=served.residuals
        )
        if served.amounts is not None and recent.amounts is not None:
            # The earlier sales join in, to tell how large one might be if none has come lately.
            tallies = np.vstack([recent.tallies, served.tallies])
            amounts = np.vstack([recent.amounts, served.amounts])
            recent = recent._replace(tallies=tallies, amounts=amounts)
        return _mean_of(served, options, confidence), _mean_of(recent, options, confidence)

    def _earned(
        self, figures: Floats, values: Floats, batches: RecentBatches, confidence: float
    ) -> tuple[_Mean, _Mean]:
        """Do the same for the rewards times their arms' values."""
        served = served_by_arm(self._layout, figures, self._family)
        sums = (served * values[:, None] ** np.arange(3)).sum(axis=0)
        if not self._family.is_rate:
            options = {"family": self._family.name, "scale": _spread(sums)}
            return self._means(self._of_sums(sums, False), batches, options, confidence)

        def mean_of(earned: Floats) -> _Mean:
            count, total, _ = earned.clip(min=0).tolist()
            lower, upper = click_interval(earned, served, values, 1 - confidence).tolist()
            return total / count if count else np.nan, (lower, upper)

        return mean_of(sums), mean_of(batches.sums)

    @staticmethod
    def _served_weight(seen: float, count: float, batches: RecentBatches) -> float:
        """Give the mean weight of the recent decisions' slots, if known, or else of all."""
        recent, unseen = batches.decisions, batches.newest_unseen + batches.earlier_unseen
        if unseen and recent > 0:
            return float(1 - unseen / recent)
        return float(seen / count) if count > 0 else 1.0

    def _of_sums(self, sums: Floats, unit_rewards: bool) -> Statistics:
        """Read a count, a sum and squares. The count of sales is made up: no interval needs it."""
        named = dict(zip(("count", "sum", "squares"), sums.tolist(), strict=True), nonzero=1.0)
        row = np.array([[named[name] for name in self._family.columns]])
        return self._family.statistics(row, unit_rewards)

    def _change(self, arms: tuple[ArmT_co, ...]) -> Change[ArmT_co] | None:
        if (last := self._last_change) is None:
            return None
        arm = next((arms[i] for i in np.flatnonzero(self.arm_ids == last.arm)), None)
        return Change(arm, last.at / 1e6, last.before, last.after, int(last.number))


def _of_a_router(
    arms: tuple[ArmT_co, ...],
    accounts: Accounts,
    waiting: Floats,
    settings: Settings,
    confidence: float,
) -> dict[str, Any]:
    """Give a router's fields. Its mix allows for each arm's open decisions, as the workers do."""
    own = assess_promise(arms, accounts, confidence, settings.explore)
    fields = {name: getattr(own, name) for name in _OF_A_ROUTER}
    if waiting.any():
        router = Router(accounts.sums, slack_of(accounts.options), settings.explore)
        fields["mix"] = np.array(mix_of(planned(router, waiting.copy())))
        fields["mix"].flags.writeable = False
    return fields


def _spread(sums: Floats) -> float:
    """Give the standard deviation from a count, a sum and squares, where no scale is stated."""
    count, total, squares = sums.tolist()
    variance = (squares - total * total / count) / (count - 1) if count >= 2 else squares
    return math.sqrt(variance) if variance > 0 else 1.0


def _mean_of(served: Statistics, options: Body, confidence: float) -> _Mean:
    """Give the mean of the first row of some statistics."""
    count, total = served.tallies[0].tolist()
    lower, upper = intervals(served, options, 1 - confidence)
    return total / count if count else np.nan, (float(lower[0]), float(upper[0]))


def segment_names(replica: Replica) -> tuple[str, ...]:
    names = (stats.name for stats in replica.segments.values())
    return tuple(sorted(name for name in names if name is not None))
