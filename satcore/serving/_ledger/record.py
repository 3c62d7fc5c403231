"""Records one batch, in one transaction: deduplicate, window, accumulate and write."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from satcore._state import MismatchError
from satcore.serving._ledger import deduplicate, retention, rows
from satcore.serving._ledger.batch import Receipt, SyncBatch
from satcore.serving._ledger.catalogue import CatalogueVersion
from satcore.serving._ledger.checkpoint import shorten_journal
from satcore.serving._ledger.clock import Reading
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.edits import WarmStart
from satcore.serving._ledger.head import Head, write_head, write_settings
from satcore.serving._ledger.journal import Changes, Entry, pages_of
from satcore.serving._ledger.numbers import Numbers
from satcore.serving._ledger.replica import Replica
from satcore.serving._ledger.rewards import EarliestRewards
from satcore.serving._ledger.rows import JOURNAL, META, Records
from satcore.serving._ledger.scheme import Observed, Scheme
from satcore.serving._ledger.windows import (
    NO_SEGMENT,
    OBSERVATION,
    OPEN_DECISION,
    Windows,
    observations,
)
from satcore.serving._settings import Settings
from satcore.serving._stores.protocol import Transaction


class Recorded(NamedTuple):
    """What a transaction wrote. Once it has committed, the replica applies the entries."""

    receipt: Receipt
    head: Head
    catalogue: CatalogueVersion
    entries: list[bytes]  # the new one, unless nothing changed


class Recorder:
    """One attempt at recording a batch. The replica must be at the head, and is not changed.

    `settings` are the worker's own.
    """

    def __init__(
        self,
        store: Transaction,
        head: Head,
        replica: Replica,
        settings: Settings,
        scheme: Scheme,
        batch: SyncBatch,
        time: Reading,
    ) -> None:
        self._settings, self._scheme = settings, scheme
        self._store, self._replica, self._batch, self._time = store, replica, batch, time
        self._stored_head, self._head = head, replace(head)
        self._draft = Draft(store, self._head, replica, settings, time)
        self._numbers, self._earliest = Numbers(store), EarliestRewards(store)

    def record(self, own_retention: int) -> Recorded:
        settings = self._settings
        store, head, batch, draft = self._store, self._head, self._batch, self._draft
        now, window, numbers = self._time.now, settings.window, self._numbers
        self._check_rewards(settings)
        retention.note_worker(head, now, window, own_retention)
        numbers.fetch([batch.worker, *batch.awaited, *batch.rewards["worker"].tolist()])
        self._keep_secrets()
        if batch.arm_list is not None:
            batch.arm_list.follow(draft, [each.edit for each in batch.edits])
        self._make_edits()

        # Only what is old on this worker's own clock is dropped, whatever another has purged.
        too_old = min(head.purged_through, now - window - own_retention)
        decisions, dropped = deduplicate.new_decisions(numbers, batch, too_old, head.purged_entry)
        timely = batch.rewards.compress(batch.rewards["time"] > too_old)
        rewards = deduplicate.new_rewards(numbers, self._earliest, timely)

        counts = self._scheme.segments.admit(draft, decisions, batch.names)
        opened = self._as_open(decisions)
        opened["position"], opened["segment"][~counts] = decisions["position"], NO_SEGMENT
        windows = Windows(store, numbers, draft.entry, now - window, self._time.latest)
        windows.open(batch.worker, decisions["number"], opened, window)
        closed = windows.close(batch.worker, self._earliest, self._corrections(rewards))
        closed = closed.compress(closed["entry"] >= draft.created_and_deleted(closed["segment"])[0])

        news = decisions["number"], opened, closed, rewards.late
        observed = Observed(draft, batch, *news, self._earliest)
        for accumulator in self._scheme.accumulators:
            accumulator.add(draft, observed)
        entries = self._write(settings, observed.changes, serves=bool(len(decisions)))
        retention.purge(draft, self._scheme, numbers, own_retention)
        if head != self._stored_head:
            write_head(store, head)

        arrived = {worker: numbers.of(worker).arrived for worker in batch.awaited}
        lost = dropped, len(batch.rewards) - len(timely)
        receipt = Receipt(now, rewards.unmatched, arrived, *lost, draft.warnings)
        return Recorded(receipt, head, draft.catalogue, entries)

    def _check_rewards(self, settings: Settings) -> None:
        """Keep rewards outside [0, 1] and workers that assume there are none apart."""
        values, edits = self._batch.rewards["value"], self._batch.edits
        unit_rewards = bool(((values >= 0) & (values <= 1)).all()) and all(
            edit.unit_rewards for *_, edit in edits if isinstance(edit, WarmStart)
        )
        if not unit_rewards and self._replica.settings.family.is_rate:
            raise MismatchError(
                "its family is bernoulli, but this worker has rewards outside [0, 1]: start "
                "afresh under another name"
            )
        if settings.family.is_rate and not self._head.unit_rewards:
            raise MismatchError(
                "it has rewards outside [0, 1], but this worker's family is bernoulli: use "
                "family='gaussian', or start afresh under another name"
            )
        self._head.unit_rewards &= unit_rewards

    def _keep_secrets(self) -> None:
        head, batch = self._head, self._batch
        head.secret = head.secret or batch.proposed_secret
        spares = {secret: self._draft.now for secret in batch.secrets if secret != head.secret}
        head.spare_secrets = {**head.spare_secrets, **spares}

    def _make_edits(self) -> None:
        numbers = self._numbers
        edits = [each for each in self._batch.edits if each.number > numbers.of(each.worker).edits]
        self._draft.fetch_deletions([key for each in edits for key in each.edit.segment_keys()])
        for worker, number, edit in edits:
            edit.apply(self._draft)
            numbers.to_change(worker).edits = number

    def _as_open(self, decision_ids: Records) -> Records:
        opened = np.zeros(len(decision_ids), OPEN_DECISION)
        opened["segment"], opened["time"] = decision_ids["segment"], decision_ids["time"]
        self._scheme.segments.locate(self._draft, decision_ids, opened)
        return opened

    def _corrections(self, rewards: deduplicate.NewRewards) -> Records:
        """For each late reward, take its decision's observation back, and give it anew."""
        if not len(rewards.late):
            return np.zeros(0, OBSERVATION)
        counted = self._scheme.segments.has_counted(self._draft, rewards.late)
        late, entry = rewards.late.compress(counted), self._draft.entry
        decisions = self._as_open(late)
        before = observations(decisions, rewards.displaced[counted], -1, entry)
        after = observations(decisions, late["value"], 1, entry)
        for each in (before, after):
            each["worker"], each["corrects"] = late["worker"], True
        return rows.joined([before, after], OBSERVATION)

    def _write(self, settings: Settings, changes: Changes, *, serves: bool) -> list[bytes]:
        """Write what has changed, with an entry in the journal if anything has."""
        store, head, draft, replica = self._store, self._head, self._draft, self._replica
        kept_from = max(draft.now, head.next_purge)
        self._numbers.write(draft.entry, kept_from)
        self._earliest.write(kept_from)
        if draft.catalogue is not replica.catalogue:
            rows.put(store, META, "catalogue", draft.catalogue.encode())
            head.catalogue = draft.catalogue.token
        # A worker that only looks on must not change the recorded rule.
        if serves and settings.text != replica.settings.text:
            served = settings.following(replica.settings)
            if served.text != replica.settings.text:
                write_settings(store, served)
        if not (store.written or store.deleted):
            return []
        gone = {*draft.deleted, *draft.archived}
        saved = shorten_journal(store, head, replica, gone, changes.figures.nbytes)
        entry = Entry(
            token=rows.new_token(),
            previous=head.token,
            worker=self._batch.worker,
            time=draft.now,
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
        contents = entry.encode()
        rows.put(store, JOURNAL, f"{draft.entry:x}", contents)
        head.token, head.last, head.time = entry.token, draft.entry, draft.now
        return [contents]
