"""Records one worker's batches. It folds them, or leaves them in the inbox for another to fold."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from satcore.serving._ledger import crowding, inbox
from satcore.serving._ledger.batch import Attempt, Receipt, SyncBatch
from satcore.serving._ledger.catalogue import CatalogueVersion
from satcore.serving._ledger.clock import FleetClock, Reading
from satcore.serving._ledger.crowding import Effort
from satcore.serving._ledger.edits import first_part
from satcore.serving._ledger.head import Head
from satcore.serving._ledger.link import Link
from satcore.serving._ledger.numbers import Numbers, Ranges, WorkerNumbers
from satcore.serving._ledger.record import Recorded, Recorder
from satcore.serving._ledger.replica import LostWritesError, News
from satcore.serving._ledger.rows import DamageError
from satcore.serving._ledger.scheme import Scheme
from satcore.serving._settings import Settings
from satcore.serving._stores.protocol import (
    FOREVER,
    Store,
    StoreBusyError,
    StoreFullError,
    Transaction,
)

_BRIEFLY = 0.2  # the seconds for which one of a few workers waits, to see its own work at once
_LARGE_FLEET = 100  # batches in one fold


class Ledger(Link):
    """`most` is the number of decisions, of rewards or of edited rows that a transaction takes."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        catalogue: CatalogueVersion,
        retention: int,
        clock: FleetClock,
        scheme: Scheme,
    ) -> None:
        super().__init__(store, settings, catalogue, clock, scheme)
        self.retention, self.most = retention, scheme.most_decisions
        self.head: Head | None = None  # as of the last batch that was recorded
        self._has_company, self._appended = False, 0

    def become_new_worker(self) -> None:
        super().become_new_worker()
        self._attempt: Attempt | None = None

    def record(self, batch: SyncBatch, effort: Effort) -> Receipt:
        """Record one part of a batch, and bring the replica up to date with the store.

        After a StoreError it may or may not be recorded, and must be brought again.
        """
        try:
            receipt = self.loaded(partial(self._record, batch, effort))
        except StoreFullError:
            # Closing windows and purging make room, so they go on while nothing new is taken.
            nothing = SyncBatch(batch.worker, batch.retention)
            with suppress(StoreBusyError):
                if not self.restoring:
                    self.loaded(partial(self._fold, nothing, 0, frees=True), frees_space=True)
            raise
        receipt.warnings[:0] = self.warnings
        self._attempt, self.warnings, self.head = None, [], self.replica.head
        return receipt

    def _record(self, batch: SyncBatch, effort: Effort) -> Receipt:
        self._restore(SyncBatch(batch.worker, batch.retention))
        if not self._has_company and self.replica.head.crowded_until <= self.replica.head.time:
            with suppress(StoreBusyError):
                return self._fold(batch, _BRIEFLY)
        # Reading the others' entries first keeps a fold short, and tells whether one is needed.
        numbers = self.store.read(partial(self._follow_numbers, batch))
        if self._needs_turn(batch, numbers):
            return self._fold(batch, None)
        with suppress(StoreBusyError):
            if not self._is_crowded():
                return self._fold(batch, _BRIEFLY)
            if self._should_fold(batch, effort):
                return self._fold(batch, 0)
        return self._append(batch, {worker: numbers[worker].arrived for worker in batch.awaited})

    def _restore(self, nothing: SyncBatch) -> None:
        """Put back what the store has lost, once it has closed all that the copy had closed."""
        while self.restoring:
            time, edits = self.restoring[0]
            self.store.read(self.follow)
            # Most workers of a fleet find that another has done it all, and so take no turn.
            edits[:] = [edit for edit in edits if not edit.is_made(self.replica)]
            while edits and self._fold(nothing, None, closes_by=time).backlog_from <= time:
                pass
            while edits:
                part = edits[: first_part(edits, self.most, 0)]
                self._fold(replace(nothing, repairs=part), None, closes_by=time)
                del edits[: len(part)]
            del self.restoring[0]

    def _is_crowded(self) -> bool:
        return crowding.is_crowded(self.replica.head, self._clock.read(), self.settings.window)

    def _follow_numbers(self, batch: SyncBatch, store: Transaction) -> dict[int, WorkerNumbers]:
        """Follow the store, and give the rows of the workers that the batch needs to know about."""
        self.follow(store)
        workers = {*batch.awaited, *({each.worker for each in batch.edits} - {batch.worker})}
        (numbers := Numbers(store)).fetch(workers)
        return {worker: numbers.of(worker) for worker in workers}

    def _needs_turn(self, batch: SyncBatch, numbers: dict[int, WorkerNumbers]) -> bool:
        """Tell whether the batch has more than another worker could take from the inbox.

        An edit from before a fork must be recorded even if it changes nothing, or a later child
        would make it again.
        """
        replica, head, family = self.replica, self.replica.head, self.settings.family
        return (
            any(
                not edit.is_made(replica) if worker == batch.worker else n > numbers[worker].edits
                for worker, n, edit in batch.edits
                if not edit.can_wait
            )
            or (batch.arm_list is not None and not batch.arm_list.is_known(replica.catalogue))
            or (head.secret is None and batch.proposed_secret is not None)
            or (family.is_rate if not head.unit_rewards else not batch.has_unit_rewards())
            or bool(len(batch.decisions) and family.name and not replica.settings.family.name)
        )

    def _should_fold(self, batch: SyncBatch, effort: Effort) -> bool:
        head, lists, now = self.replica.head, batch.arm_list, self._clock.read()
        return effort > Effort.LEAST and (
            (self.head is not None and self.head.last == head.last)
            or (effort == Effort.MOST and not len(batch.decisions) + len(batch.rewards))
            or (lists is not None and lists.owes_heartbeat(self.replica.catalogue, head, now))
        )

    def _read_time(self, worker: int) -> Reading:
        clocks, self.replica.clocks = self.replica.clocks, {}
        clocks.pop(worker, None)
        self._has_company = len(clocks) > 2
        return self._clock.compare(clocks, self.replica.head.time)

    def _note_attempt(self, batch: SyncBatch) -> None:
        if len(batch.decisions):
            entry = self.replica.head.last + 1 if self._attempt is None else self._attempt.entry
            self._attempt = Attempt(entry, int(batch.decisions["number"][-1]) + 1)

    def _fold(
        self,
        batch: SyncBatch,
        patience: float | None,
        *,
        closes_by: int = FOREVER,
        frees: bool = False,
    ) -> Receipt:
        batch = replace(batch, attempt=self._attempt)

        def work(store: Transaction) -> Recorded:
            store.frees_space = frees
            self.follow(store)
            time = self._read_time(batch.worker)
            recorder = Recorder(store, self.replica, self.settings, self._scheme, batch, time)
            recorded = recorder.record(self.most, closes_by)
            DamageError.raise_any(store)
            self._note_attempt(batch)
            return recorded

        recorded = self.store.transact(work, patience)
        self.apply(News(recorded.entries, recorded.head, recorded.catalogue))
        for accumulator in self._scheme.accumulators:
            accumulator.confirm(self.replica)
        self.replica.newly_deleted.clear()
        if recorded.batches >= _LARGE_FLEET:
            self.store.expect_crowd()
        return recorded.receipt

    def _append(self, batch: SyncBatch, arrived: dict[int, Ranges]) -> Receipt:
        """Leave the batch in the inbox. Its rewards count as unmatched until a later sync tells."""
        head, time = self.replica.head, self._read_time(batch.worker)
        secrets = [each for each in batch.secrets if each != head.secret]
        if len(batch.decisions) or len(batch.rewards) or secrets:
            left = replace(batch, attempt=self._attempt, secrets=secrets)
            if len(batch.inputs):
                features, pairs = self.replica.catalogue.features, self.settings.pair_features
                left = replace(left, inputs=batch.inputs_for(features, pairs).ravel())
            self._note_attempt(batch)
            self._appended += 1
            if not inbox.append(self.store, left, self._appended, time.now):
                raise LostWritesError
        receipt = Receipt(time.now, batch.rewards, arrived)
        receipt.proven_time = time.now if time.is_proven else min(time.now, head.time)
        receipt.settled_time = min(time.now, head.time) - crowding.LATELY
        waiting = (each for each in batch.edits if each.edit.can_wait)
        receipt.edits_left = [each for each in waiting if not each.edit.is_made(self.replica)]
        return receipt
