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
from satcore._state import Body
from satcore._stats.families import Floats
from satcore._stats.metrics import REWARD
from satcore.bandits._accounts import Accounts
from satcore.bandits._limits import metrics_of, weighs_costs
from satcore.bandits._rule import slack_of
from satcore.serving._accumulators.contexts import OUTCOME, Contexts, Learned
from satcore.serving._ledger import rows
from satcore.serving._ledger.blocks import OBSERVATION, Block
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
        late = rows.joined([each.late for each in measured], OBSERVATION)
        late_inputs = np.split(
            self._late_inputs(draft, late, observed.blocks),
            np.cumsum([len(each.late) for each in measured[:-1]], dtype=int),
        )
        options = self._settings.options
        so_far, changed = observed.changes, observed.changes.segments.tolist()
        for key in giving_way(spans.keys() | late["segment"].tolist()):
            own = slice(bisect_left(changed, key), bisect_right(changed, key))
            segment = _Segment(draft, key, so_far.ids[own], so_far.figures[own], options)
            if (found := self._read(draft, segment)) is None:
                continue
            (sums, router), span = found, spans.get(key, slice(0))
            described = segment.describe(sums, closed[span], inputs[span])
            add_decisions(sums, router, *described, values[span], draft.now)
            for metric, (each, contexts) in enumerate(zip(measured, late_inputs, strict=True)):
                if (is_own := each.late["segment"] == key).any():
                    described = segment.describe(sums, each.late[is_own], contexts[is_own])
                    new, old = each.late["reward"][is_own], each.displaced[is_own]
                    add_late_values(sums, router, *described, metric, new, old, draft.now)
            if self._routes:
                _note_change(draft, segment, Accounts(options, sums).last_change)
            places, changes = self._stored.changes(draft.layout, segment.rows, sums, draft.now)
            if len(places):
                keys = np.full(len(places), key, np.uint64)
                observed.add(Changes(keys, segment.ids[places], changes))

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

    def _late_inputs(self, draft: Draft, late: Records, closing: list[Block]) -> Floats:
        """Give the inputs of decisions that closed earlier, or NaN for those that are gone.

        It keeps those of the closing blocks for a while, since their values may be on their way.
        """
        if (width := self._settings.context_width) == 1:
            return np.ones((len(late), 1))
        contexts = Contexts(draft, self.most_decisions)
        kept, inputs = contexts.take_back(late)[0], np.full((len(late), width), np.nan)
        known = {
            decision: row
            for block, *_ in kept
            for decision, row in zip(_ids_of(block.decisions), block.inputs, strict=True)
        }
        for place, decision in enumerate(_ids_of(late)):
            inputs[place] = known.get(decision, np.nan)
        for block in contexts.in_rows([each for each in closing if each.inputs.shape[1] == width]):
            kept.append(Learned(block, np.zeros(len(block.decisions), OUTCOME), {}))
        contexts.expire()
        contexts.keep(kept)
        return inputs

    def _read(self, draft: Draft, segment: "_Segment") -> tuple[MetricSums, Router | None] | None:
        """Give a segment's sums and any router's plan, or None if it or its arms have gone."""
        description = draft.description(segment.key)
        if description is None or len(segment.ids) < 2:
            return None
        options = self._settings.options_of(description.name, description.threshold)
        if segment.costs is None:
            return self._stored.sums(options, draft.layout, segment.rows, None), None
        sums = self._stored.sums(options, draft.layout, segment.rows, segment.costs[0])
        waiting = np.ascontiguousarray(segment.rows[1:, draft.layout["open"]])
        return sums, planned(Router(sums, slack_of(options), self._settings.explore), waiting)


def _ids_of(decisions: Records) -> list[tuple[int, int]]:
    return list(decisions[["worker", "number"]].tolist())


def _note_change(draft: Draft, segment: "_Segment", last: LastChange) -> None:
    """Describe the last change of a reward that this transaction has found, if there is one."""
    if last.number and (description := draft.description(segment.key)) is not None:
        draft.head.changes += round(last.number)
        number = last.number + (description.last_change or LastChange()).number
        last = last._replace(number=number, arm=float(segment.ids[1 + int(last.arm)]))
        draft.described[segment.key] = description._replace(last_change=last)


class _Segment:
    """A segment's rows with the transaction's changes so far, by ascending id.

    Attributes:
        ids: Those of the totals, and then of the arms that have rows. A router has all its arms.
        costs: For a router, what the catalogue has of those arms' costs. Else None.
        rows: The figures, as they are now.
    """

    def __init__(
        self, draft: Draft, key: int, changed: NDArray[np.uint32], changes: Floats, options: Body
    ) -> None:
        self.key, self._options, stats = key, options, draft.layout.new_stats()
        routes = weighs_costs(options)
        if (before := draft.stats(key)) is not None:
            stats.add(*before.rows())
        stats.add(changed, changes)
        arms = draft.catalogue.records["id"] if routes else stats.rows(1)[0]
        self.costs = draft.catalogue.costs()[:, arms.argsort()] if routes else None
        self.ids = np.union1d(arms, [ALL_ARMS]).astype(np.uint32)
        self.rows = stats.rows_at(self.ids, draft.now)

    def describe(
        self, sums: MetricSums, decisions: Records, inputs: Floats
    ) -> tuple[NDArray[np.int32], Floats, Floats]:
        """Give the decisions' arms, inputs and old costs, as _core/serving/measuring.pyx has them.

        The cost of an arm that has gone is unknown, so the traffic's mean stands for it.
        """
        places = self.ids.searchsorted(decisions["arm"]).clip(max=len(self.ids) - 1)
        arms = np.where(self.ids[places] == decisions["arm"], places - 1, -1).astype(np.int32)
        if self.costs is None:
            return arms, inputs, np.full(len(arms), np.nan)
        costs, since, before = self.costs
        old_costs = np.where(decisions["time"] < since[arms], before[arms], np.nan)
        if (arms < 0).any():
            accounts = Accounts(self._options, sums)
            stated, requests = (accounts.column(-1, name)[0] for name in ("stated", "requests"))
            old_costs[arms < 0] = stated / requests if requests >= 1 else costs.mean()
        return arms, inputs, old_costs
