"""One worker's link to the store: it sets the store up, keeps a replica, and records batches."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from satcore import _state
from satcore._state import MismatchError
from satcore.serving._ledger import replica as replicas
from satcore.serving._ledger import rows, version1
from satcore.serving._ledger.batch import Attempt, Receipt, SyncBatch
from satcore.serving._ledger.catalogue import CatalogueVersion
from satcore.serving._ledger.clock import FleetClock
from satcore.serving._ledger.head import Head, Meta, read_meta, write_head, write_settings
from satcore.serving._ledger.record import Recorded, Recorder
from satcore.serving._ledger.replica import News, OutOfDateError, Replica
from satcore.serving._ledger.rows import META, NUMBERS
from satcore.serving._ledger.scheme import Scheme
from satcore.serving._settings import Settings
from satcore.serving._stores.protocol import (
    FOREVER,
    NEVER,
    NoStoreError,
    Store,
    StoreError,
    StoreFullError,
    Transaction,
)

T = TypeVar("T")

_LOADS = 5  # that may be overtaken in a row


class Ledger:
    """One thread at a time may record. Any thread may read `replica` while it holds `lock`."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        catalogue: CatalogueVersion,
        retention: int,
        clock: FleetClock,
        scheme: Scheme,
    ) -> None:
        self.store, self.retention, self._scheme = store, retention, scheme
        self.settings = settings.with_columns(scheme.columns)
        self.replica = Replica(self.settings, catalogue)
        self.has_loaded = False
        self.head: Head | None = None  # as of the last batch that was recorded
        self._clock = clock
        self._has_company = False
        self.become_new_worker()

    def become_new_worker(self) -> None:
        """Drop what a forked child must not inherit."""
        self.lock = threading.RLock()
        self._attempt: Attempt | None = None
        self._warnings: list[str] = []
        for accumulator in self._scheme.accumulators:
            accumulator.forget()

    def record(self, batch: SyncBatch) -> Receipt:
        """Record a batch, and bring the replica up to date with every worker's.

        After a StoreError it may or may not be recorded, and must be brought again.
        """
        try:
            receipt = retried(self.store, partial(self._record, batch, frees_space=False))
        except StoreFullError:
            # Closing windows and purging make room, so they go on while nothing new is taken.
            nothing = SyncBatch(batch.worker, batch.decisions[:0], batch.rewards[:0], {})
            retried(self.store, partial(self._record, nothing, frees_space=True))
            raise
        receipt.warnings += self._warnings
        self._attempt, self._warnings = None, []
        return receipt

    def _record(self, batch: SyncBatch, *, frees_space: bool) -> Receipt:
        batch = replace(batch, attempt=self._attempt)
        try:
            if self.replica.token is None:
                self._load(frees_space)
            elif self._has_company:  # read most of their entries without holding them up
                self._catch_up(*self.store.read(self._read_news))
            recorded = self.store.transact(partial(self._write, batch, frees_space))
            self._apply(News(recorded.entries, recorded.head, recorded.catalogue))
            for accumulator in self._scheme.accumulators:
                accumulator.confirm(self.replica)
            self.replica.newly_deleted.clear()
        except (OutOfDateError, NoStoreError):
            self.replica.token = None
            raise OutOfDateError from None
        self.head = recorded.head
        return recorded.receipt

    def _load(self, frees_space: bool) -> None:
        if not self._is_set_up():
            self.store.transact(partial(self._set_up, frees_space))
        seen = self.replica.position if self.has_loaded else None
        loaded = replicas.load(self.store, seen, self._scheme.columns, self._scheme.load)
        self._require_fit(loaded.settings, loaded.catalogue)
        self.replica, self.has_loaded = loaded, True

    def _is_set_up(self) -> bool:
        """Tell whether the store is ready for this worker, without taking a turn."""
        try:
            meta = self.store.read(read_meta)
        except NoStoreError:
            return False
        if meta is None or not meta.is_current:
            return False
        self.settings.require_same_counting(meta.settings)
        return meta.settings.layout.columns.covers(self._scheme.columns)

    def _set_up(self, frees_space: bool, store: Transaction) -> None:
        """Found the deployment or migrate it, and give its rows this worker's columns.

        Other workers notice new columns at their next sync, and load the statistics anew.
        """
        meta = read_meta(store)
        store.frees_space = frees_space and meta is not None
        head: Head | None
        if meta is None:
            head = self._first_head(store, self.replica.catalogue)
            if self.has_loaded:
                self._warnings = ["the store has lost this deployment, which starts afresh"]
        else:
            self._require_fit(meta.settings, self._stored_catalogue(store, meta))
            head = None if meta.is_current else self._migrate(store, meta)
        settings = self.settings if meta is None else meta.settings
        write_settings(store, settings.with_columns(self._scheme.columns))
        if head is not None:
            write_head(store, replace(head, founded=self._clock.read()))

    @staticmethod
    def _stored_catalogue(store: Transaction, meta: Meta) -> CatalogueVersion:
        if meta.head is None:
            return version1.read_catalogue(store)
        return CatalogueVersion.decode(*rows.require(store, META, ["catalogue"]))

    def _first_head(self, store: Transaction, catalogue: CatalogueVersion) -> Head:
        rows.put(store, META, "catalogue", catalogue.encode())
        return Head(rows.new_token(), catalogue.token, self._clock.read())

    def _migrate(self, store: Transaction, meta: Meta) -> Head:
        """Give the head of a deployment of format version 1 or 2.

        The rows of version 2 need no change, since every reader takes them as they are.
        """
        if (head := meta.head) is None:
            old, _ = version1.read(store, meta)
            head = self._first_head(store, old.catalogue)
            version1.migrate(store, meta, old, head)
        # The time of a worker's row is that of its latest decision, or later.
        times = store.timed(NUMBERS if meta.head else version1.WORKERS, FOREVER).values()
        head.unsigned_until = max(times, default=NEVER)
        return head

    def _require_fit(self, stored: Settings, catalogue: CatalogueVersion) -> None:
        self.settings.require_same_counting(stored)
        ours, theirs = self.replica.catalogue.arm_type, catalogue.arm_type
        if ours is not None and ours != theirs:
            raise MismatchError(f"its arms are of type {theirs}, and the policy's of type {ours}")

    def _read_news(self, store: Transaction) -> tuple[Settings, News]:
        meta = read_meta(store)
        if meta is None or meta.head is None or not meta.is_current:
            raise OutOfDateError
        if meta.settings.columns != self.replica.settings.columns:
            raise OutOfDateError
        self.settings.require_same_counting(meta.settings)
        return meta.settings, self.replica.read_news(store, meta.head)

    def _catch_up(self, settings: Settings, news: News) -> Head:
        self._apply(news)
        self.replica.settings = settings
        return news.head

    def _apply(self, news: News) -> None:
        with self.lock:
            self.replica.apply(*news)
            for accumulator in self._scheme.accumulators:
                accumulator.follow(self.replica)

    def _write(self, batch: SyncBatch, frees_space: bool, store: Transaction) -> Recorded:
        store.frees_space = frees_space
        head = self._catch_up(*self._read_news(store))
        clocks, self.replica.clocks = self.replica.clocks, {}
        clocks.pop(batch.worker, None)
        self._has_company = len(clocks) > 2
        for accumulator in self._scheme.accumulators:
            accumulator.catch_up(store, self.replica)
        time = self._clock.compare(clocks)
        recorder = Recorder(store, head, self.replica, self.settings, self._scheme, batch, time)
        recorded = recorder.record(self.retention)
        if len(batch.decisions):
            entry = head.last + 1 if batch.attempt is None else batch.attempt.entry
            self._attempt = Attempt(entry, int(batch.decisions["number"][-1]) + 1)
        return recorded


def retried(store: Store, work: Callable[[], T]) -> T:
    """Run work that other workers may overtake, and name the store in what it finds damaged."""
    with _state.loading(f"the store {store}"):
        for _ in range(_LOADS):
            try:
                return work()
            except OutOfDateError:
                continue
    raise StoreError(f"cannot use {store}: it keeps changing while it is read")
