"""Keeps the sums of a rule's limits and costs, by the code that a bare policy runs.

A fold reads a segment's sums from its columns, adds the decisions that have closed, and writes the
difference. So the whole fleet has one account of each metric, and forgets the same changes.
"""

import math
from bisect import bisect_left, bisect_right

import numpy as np
from numpy.typing import NDArray

from satcore._core.models.metric_sums import MetricSums
from satcore._core.routing.router import Router
from satcore._core.serving.measuring import add_decisions, add_late_values
from satcore._core.serving.routing_core import planned
from satcore._core.serving.worker import event_of_metric
from satcore._core.statistics import LastChange
from satcore._stats.families import Floats
from satcore._stats.metrics import REWARD
from satcore.bandits._limits import metrics_of, weighs_costs
from satcore.bandits._rule import slack_of
from satcore.serving._ledger import rows
from satcore.serving._ledger.blocks import OBSERVATION
from satcore.serving._ledger.catalogue import ALL_ARMS
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.journal import Changes
from satcore.serving._ledger.rows import Records
from satcore.serving._ledger.scheme import Accumulator, Measured, Observed
from satcore.serving._metric_columns import MetricColumns
from satcore.serving._settings import Settings
from satcore.serving._switching import giving_way

_MOST_WORK = 1e9  # in one transaction: its decisions times the numbers that each adds to


class MetricTotals(Accumulator):
    """It comes after the accumulator of the totals, which gives each arm that is shown a row."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._stored = settings, MetricColumns(settings)
        self._names = [each.name for each in metrics_of(settings.options)]
        self._routes, self.columns = weighs_costs(settings.options), self._stored.columns
        self.metrics = {
            event_of_metric(name): math.nan if settings.missing_of(name) == "ignore" else 0.0
            for name in self._names
            if name != REWARD
        }
        work = len(self._names) * settings.context_width**2
        self.most_decisions = min(round(_MOST_WORK / work), self.most_decisions)

    def add(self, draft: Draft, observed: Observed) -> None:
        decisions = rows.joined([block.decisions for block in observed.blocks], OBSERVATION)
        measured = [
            Measured(decisions["reward"], observed.late, observed.displaced)
            if name == REWARD
            else observed.metrics[event_of_metric(name)]
            for name in self._names
        ]
        counts = decisions["entry"] >= draft.created_and_deleted(decisions["segment"])[0]
        order = np.lexsort((decisions["time"], decisions["segment"]))
        order = order[counts[order]]
        closed, inputs = decisions.take(order), self._inputs(observed)[order]
        values = np.column_stack([each.values[order] for each in measured])
        spans = {int(closed["segment"][i]): slice(i, j) for i, j in rows.runs(closed["segment"])}
        late = {key for each in measured for key in each.late["segment"].tolist()}
        so_far, changed = observed.changes, observed.changes.segments.tolist()
        for key in giving_way(spans.keys() | late):
            own = slice(bisect_left(changed, key), bisect_right(changed, key))
            segment = _Segment(draft, key, so_far.ids[own], so_far.figures[own], self._routes)
            span = spans.get(key, slice(0))
            sums = self._learn(draft, segment, closed[span], values[span], inputs[span])
            if sums is None:
                continue
            for metric, each in enumerate(measured):
                is_own = each.late["segment"] == key
                arms, rewards = segment.positions(each.late[is_own]), each.late["reward"][is_own]
                add_late_values(sums, metric, arms, rewards, each.displaced[is_own])
            changes = self._stored.changes(draft.layout, segment.rows, sums, draft.now)
            observed.add(Changes(np.full(len(changes), key, np.uint64), segment.ids, changes))

    def _inputs(self, observed: Observed) -> Floats:
        """Give a row for each closed decision. One of an earlier format has an empty context."""
        width = self._settings.context_width
        parts = [
            block.inputs
            if block.inputs.shape[1] == width
            else np.eye(1, width).repeat(len(block.decisions), axis=0)
            for block in observed.blocks
        ]
        return np.concatenate([np.zeros((0, width)), *parts])

    def _learn(
        self, draft: Draft, segment: "_Segment", closed: Records, values: Floats, inputs: Floats
    ) -> MetricSums | None:
        """Give a segment's sums with those decisions added, or None if it or its arms have gone."""
        description = draft.description(segment.key)
        if description is None or len(segment.ids) < 2:
            return None
        options = self._settings.options_of(description.name, description.threshold)
        arms, router = segment.positions(closed), None
        repriced, costs = np.zeros(len(closed), np.uint8), None
        if self._routes:
            costs, since = draft.catalogue.costs()[:, segment.listed]
            repriced[:] = closed["time"] < since[arms]
        sums = self._stored.sums(options, draft.layout, segment.rows, costs)
        if self._routes:
            waiting = np.ascontiguousarray(segment.rows[1:, draft.layout["open"]])
            router = planned(Router(sums, slack_of(options), self._settings.explore), waiting)
        add_decisions(sums, router, arms, values, inputs, repriced, draft.now)
        last = LastChange(*sums.numbers()[-len(LastChange._fields) :].tolist())
        if self._routes and last.number:
            draft.head.changes += round(last.number)
            number = last.number + (description.last_change or LastChange()).number
            last = last._replace(number=number, arm=float(segment.ids[1 + int(last.arm)]))
            draft.described[segment.key] = description._replace(last_change=last)
        return sums


class _Segment:
    """A segment's rows with the transaction's changes so far, by ascending id.

    Attributes:
        ids: Those of the totals, and then of the arms that have rows. A router has all its arms.
        listed: For a router, those arms' places in the catalogue.
        rows: The figures, as they are now.
    """

    def __init__(
        self, draft: Draft, key: int, changed: NDArray[np.uint32], changes: Floats, routes: bool
    ) -> None:
        self.key, stats = key, draft.layout.new_stats()
        if (before := draft.stats(key)) is not None:
            stats.add(*before.rows())
        stats.add(changed, changes)
        self.listed = draft.catalogue.records["id"].argsort() if routes else np.zeros(0, np.intp)
        arms = draft.catalogue.records["id"] if routes else stats.rows(1)[0]
        self.ids = np.union1d(arms, [ALL_ARMS]).astype(np.uint32)
        self.rows = stats.rows_at(self.ids, draft.now)

    def positions(self, decisions: Records) -> NDArray[np.int32]:
        """Give each decision's arm among the sums, or -1 if it has gone."""
        places = self.ids.searchsorted(decisions["arm"]).clip(max=len(self.ids) - 1)
        return np.where(self.ids[places] == decisions["arm"], places - 1, -1).astype(np.int32)
