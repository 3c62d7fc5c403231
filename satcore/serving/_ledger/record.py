"""One fold: a transaction that deduplicates, windows, accumulates and writes some batches.

They are the worker's own, and those of the inbox. Each step takes only so much, and leaves the
rest to the next fold.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from satcore._core.serving.worker import METRIC_EVENTS
from satcore._state import MismatchError
from satcore._stats.families import Floats
from satcore.serving._ledger import crowding, deduplicate, inbox, loads, retention, rows
from satcore.serving._ledger.batch import Receipt, SyncBatch
from satcore.serving._ledger.blocks import OBSERVATION, Block
from satcore.serving._ledger.catalogue import CatalogueVersion
from satcore.serving._ledger.checkpoint import shorten_journal
from satcore.serving._ledger.clock import Reading
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.edits import merged
from satcore.serving._ledger.head import Head, write_head, write_settings
from satcore.serving._ledger.journal import Entry, loss_of, pages_of
from satcore.serving._ledger.numbers import Numbers
from satcore.serving._ledger.replica import Replica
from satcore.serving._ledger.rewards import EarliestRewards
from satcore.serving._ledger.rows import JOURNAL, META, Records
from satcore.serving._ledger.scheme import Measured, Observed, Scheme
from satcore.serving._ledger.windows import NO_SEGMENT, Windows
from satcore.serving._settings import Settings
from satcore.serving._stores.protocol import FOREVER, Transaction
from satcore.serving._switching import giving_way

_REWARD = 0  # stands for the reward among the metrics' events


class Recorded(NamedTuple):
    """What a transaction wrote. Once it has committed, the replica applies the entries."""

    receipt: Receipt
    head: Head
    catalogue: CatalogueVersion
    entries: list[bytes]  # the new one, unless nothing changed
    batches: int  # that it has taken from the inbox


class Recorder:
    """One attempt at a fold. The replica must be at the head, and is not changed.

    `settings` are the worker's own.
    """

    def __init__(
        self,
        store: Transaction,
        replica: Replica,
        settings: Settings,
        scheme: Scheme,
        batch: SyncBatch,
        time: Reading,
    ) -> None:
        self._settings, self._scheme = settings, scheme
        self._store, self._replica, self._batch, self._time = store, replica, batch, time
        self._head = replace(replica.head)
        self._draft = Draft(store, self._head, replica, settings, time)
        self._numbers, absent = Numbers(store), math.nan if settings.missing == "ignore" else 0.0
        # The store's own setting comes first, so that it does not matter which worker folds.
        combine = replica.settings.combine or settings.combine
        adds_amounts = settings.family.has_amounts and combine != "first"
        self._earliest = {  # by each metric's event
            _REWARD: EarliestRewards(store, absent, adds_amounts=adds_amounts),
            **{e: EarliestRewards(store, own, e) for e, own in scheme.metrics.items()},
        }
        self._receipt = Receipt(time.now, batch.rewards[:0], warnings=self._draft.warnings)

    def record(self, most: int, closes_by: int = FOREVER) -> Recorded:
        """Take in about `most` decisions, and close as many, of those that are due.

        With `closes_by`, those are due whose windows end by then, whatever the deployment's wait.
        """
        store, head, own, draft = self._store, self._head, self._batch, self._draft
        window, numbers, receipt = self._settings.window, self._numbers, self._receipt
        self._check_rewards()
        others, waiting_from = inbox.take(store, max(most - len(own.decisions), most // 2))
        batches = [*others, own]
        rewarded = rows.joined([each.rewards for each in batches], own.rewards.dtype)["worker"]
        numbers.fetch([*(each.worker for each in batches), *own.awaited, *rewarded.tolist()])
        retention.note_worker(head, draft.now, window, max(each.retention for each in batches))
        self._keep_secrets(batches)
        self._make_edits()

        opened = self._open(batches)
        changed, earliest = self._take_rewards(batches), self._earliest[_REWARD]
        late, displaced = changed[_REWARD]
        ended = min(draft.now, waiting_from - 1, closes_by) - window
        due = min(ended, head.closed_by(draft.now) - window) if closes_by == FOREVER else ended
        windows = Windows(store, draft.entry, window, due, ended, self._time.latest, most)
        blocks, closed = windows.advance(opened, _corrections(late, displaced), numbers, earliest)
        closed = closed.compress(closed["entry"] >= draft.created_and_deleted(closed["segment"])[0])
        if not self._time.is_proven:  # Then time goes on only as far as the decisions show.
            stay = window + head.wait
            times = closed["time"][closed["corrects"] == 0] if head.wait else closed["time"]
            shown = int(times.max(initial=head.time - stay)) + stay
            draft.now = receipt.proven_time = min(draft.now, max(head.time, shown))

        metrics = {e: Measured(self._values(e, blocks), *changed[e]) for e in self._scheme.metrics}
        observed = Observed(
            draft, opened.decisions, blocks, closed, late, displaced, earliest, metrics
        )
        for accumulator in giving_way(self._scheme.accumulators):
            accumulator.add(draft, observed)
        entries = self._write(observed, [each.worker for each in others])
        receipt.backlog_from = min(waiting_from, windows.left_from, draft.backlog_from)
        # Nothing is purged while there is a backlog, since a waiting decision may need its rows.
        if receipt.backlog_from == closes_by == FOREVER:
            retention.purge(draft, self._scheme, numbers, own.retention)
        if head != self._replica.head:
            write_head(store, head)
        receipt.arrived = {worker: numbers.of(worker).arrived for worker in own.awaited}
        receipt.settled_time = min(receipt.time, waiting_from)
        return Recorded(receipt, head, draft.catalogue, entries, len(others))

    def _check_rewards(self) -> None:
        """Keep rewards outside [0, 1] and workers that assume there are none apart."""
        unit_rewards = self._batch.has_unit_rewards()
        if not unit_rewards and self._replica.settings.family.is_rate:
            raise MismatchError(
                "its family is bernoulli, but this worker has rewards outside [0, 1]: start "
                "afresh under another name"
            )
        if self._settings.family.is_rate and not self._head.unit_rewards:
            raise MismatchError(
                "it has rewards outside [0, 1], but this worker's family is bernoulli: use a "
                "policy that takes family='gaussian', or start afresh under another name"
            )
        self._head.unit_rewards &= unit_rewards

    def _keep_secrets(self, batches: list[SyncBatch]) -> None:
        head, now = self._head, self._draft.now
        head.secret = head.secret or self._batch.proposed_secret
        spares = {each: now for batch in batches for each in batch.secrets if each != head.secret}
        head.spare_secrets = {**head.spare_secrets, **spares}

    def _make_edits(self) -> None:
        batch, draft, numbers = self._batch, self._draft, self._numbers
        if batch.arm_list is not None:
            batch.arm_list.follow(draft, [each.edit for each in batch.edits])
        queued = [each for each in batch.edits if each.number > numbers.of(each.worker).edits]
        edits = [*batch.repairs, *(edit for edit, _ in merged([each.edit for each in queued]))]
        draft.fetch_deletions([key for edit in edits for key in edit.segment_keys()])
        for edit in edits:
            edit.apply(draft)
        for worker, number, _ in queued:
            numbers.to_change(worker).edits = number

    def _too_old(self, batch: SyncBatch) -> int:
        """Only what is old on this worker's own clock is dropped, whatever another has purged."""
        by_clock = self._draft.now - self._settings.window - batch.retention
        return min(self._head.purged_through, by_clock)

    def _open(self, batches: list[SyncBatch]) -> Block:
        """Give the decisions that are new to the store, and make their segments ready."""
        parts, inputs, names = [self._batch.decisions[:0]], [], dict[int, str]()
        features = self._draft.catalogue.features
        for batch in (each for each in batches if len(each.decisions)):
            new, dropped = deduplicate.new_decisions(
                self._numbers, batch, self._too_old(batch), self._head.purged_entry
            )
            parts.append(batch.decisions[new])
            inputs.append(batch.inputs_for(features, self._settings.pair_features)[new])
            names.update(batch.names)
            self._receipt.dropped_decisions += dropped
        decisions = rows.joined(parts, parts[0].dtype)
        counts = self._scheme.segments.admit(self._draft, decisions, names)
        opened = self._as_observations(decisions)
        opened["position"], opened["segment"][~counts] = decisions["position"], NO_SEGMENT
        return Block(opened, np.concatenate(inputs or [np.zeros((0, 0))]))

    def _take_rewards(self, batches: list[SyncBatch]) -> dict[int, tuple[Records, Floats]]:
        """Keep the rewards, and the values of any other metrics, even of those unknown here.

        For each metric, it gives the closed decisions whose value changes, and their old values.
        """
        parts = [each.rewards for each in batches]
        rewards = rows.joined(parts, parts[0].dtype)
        too_old = np.repeat(list(map(self._too_old, batches)), list(map(len, parts)))
        timely = np.flatnonzero(rewards["time"] > too_old)
        # A purge of decisions that are still open came from a wrong clock, and says nothing.
        if (purged := self._head.purged_through) <= self._draft.now - self._settings.window:
            timely = deduplicate.without_doubtful(self._numbers, rewards, timely, purged)
        self._receipt.dropped_rewards = len(rewards) - len(timely)
        events = rewards["event"][timely]
        events[events < METRIC_EVENTS] = _REWARD
        for event in np.unique(events[events != _REWARD]).tolist():
            self._earliest.setdefault(event, EarliestRewards(self._store, math.nan, event))
        found, fresh, unmatched = {}, {}, []
        for event, earliest in self._earliest.items():
            own = timely[events == event]
            new = deduplicate.new_rewards(self._numbers, earliest, rewards.take(own))
            found[event], fresh[event] = self._late(new), new.fresh
            unmatched.append(own[new.unmatched])
        if self._settings.adds_events:
            self._receipt.has_conflict = self._earliest[_REWARD].has_conflict
        loads.note_rewards(self._head, fresh, self._draft.now, self._settings.window)
        places = np.concatenate(unmatched)
        self._receipt.unmatched = rewards.take(places[places >= len(rewards) - len(parts[-1])])
        return found

    def _late(self, new: deduplicate.NewRewards) -> tuple[Records, Floats]:
        if not len(new.late):
            return np.zeros(0, OBSERVATION), new.displaced
        counted = self._scheme.segments.has_counted(self._draft, new.late)
        late, displaced = self._as_observations(new.late.compress(counted)), new.displaced[counted]
        late["reward"], late["corrects"] = new.late["value"][counted], ~np.isnan(displaced)
        return late, displaced

    def _values(self, event: int, blocks: list[Block]) -> Floats:
        """Give a metric's values of the blocks' decisions."""
        parts = [np.empty(len(block.decisions)) for block in blocks]
        for block, part in zip(blocks, parts, strict=True):
            block.look_up(self._earliest[event], part)
        return np.concatenate([[], *parts])

    def _as_observations(self, decision_ids: Records) -> Records:
        found = np.zeros(len(decision_ids), OBSERVATION)
        for field in ("segment", "time", "worker", "number"):
            found[field] = decision_ids[field]
        found["weight"], found["entry"] = 1, self._draft.entry
        self._scheme.segments.locate(self._draft, decision_ids, found)
        return found

    def _write(self, observed: Observed, other_workers: list[int]) -> list[bytes]:
        """Write what has changed, with an entry in the journal if anything has."""
        store, head, draft, replica = self._store, self._head, self._draft, self._replica
        kept_from, changes = max(self._time.now, head.next_purge), observed.changes
        self._numbers.write(draft.entry, kept_from)
        for earliest in self._earliest.values():
            earliest.write(kept_from)
        if draft.catalogue is not replica.catalogue:
            rows.put(store, META, "catalogue", draft.catalogue.encode())
            head.catalogue = draft.catalogue.token
        # A worker that only looks on must not change the recorded rule.
        if len(self._batch.decisions) and self._settings.text != replica.settings.text:
            served = self._settings.following(replica.settings)
            if served.text != replica.settings.text:
                write_settings(store, served)
        if not (store.written or store.deleted or draft.described or len(changes.ids)):
            return []
        gone = {*draft.deleted, *draft.archived}
        saved = shorten_journal(store, head, replica, gone, changes.figures.nbytes, draft.now)
        entry = Entry(
            token=rows.new_token(),
            previous=head.token,
            worker=self._batch.worker,
            time=self._time.now,
            compared=self._time.compared,
            latest=self._time.latest,
            saved=saved,
            deleted=list(draft.deleted),
            archived=list(draft.archived.items()),
            described=list(draft.described.items()),
            models=list(draft.changed_models.items()),
            pages=pages_of(changes),
            ids=changes.ids,
            figures=changes.figures,
        )
        contents, corrected = entry.encode(), int(observed.closed["corrects"].sum()) // 2
        loss = loss_of(draft.layout, changes.ids, changes.figures)._replace(rewards=corrected)
        rows.put(store, JOURNAL, f"{draft.entry:x}", contents, None, loss, rows.header_of(contents))
        head.token, head.last, head.time = entry.token, draft.entry, draft.now
        crowding.note_workers(head, replica, other_workers)
        return [contents]


def _corrections(late: Records, displaced: Floats) -> Records:
    """For each late reward, take its decision's observation back, and give it anew."""
    before = late.copy()
    before["reward"], before["weight"] = displaced, -1
    return rows.joined([before, late], OBSERVATION)
