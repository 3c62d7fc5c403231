"""Keeps one worker's replica in step with the store: it loads, follows and mends."""

import threading
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from satcore import _state
from satcore.serving._columns import Columns
from satcore.serving._ledger import damage, founding, restoring
from satcore.serving._ledger import replica as replicas
from satcore.serving._ledger.catalogue import CatalogueVersion
from satcore.serving._ledger.clock import FleetClock
from satcore.serving._ledger.edits import Edit
from satcore.serving._ledger.head import read_meta
from satcore.serving._ledger.replica import LostWritesError, News, Replica
from satcore.serving._ledger.rows import DamageError, Place
from satcore.serving._ledger.scheme import Scheme
from satcore.serving._settings import Settings
from satcore.serving._stores.protocol import (
    KEYS_AT_ONCE,
    NoStoreError,
    OutOfDateError,
    Store,
    StoreError,
    Transaction,
)
from satcore.serving._switching import give_way

T = TypeVar("T")

_LOADS = 5  # that may be overtaken in a row


class Link:
    """One thread at a time may use it. Any thread may read `replica` while it holds `lock`.

    Attributes:
        restoring: For each earlier replica that has what the store has lost, the time by which
            it had closed the windows, and the edits that are yet to put that back.
        warnings: What the worker should log. Whoever does so empties it.
    """

    def __init__(
        self,
        store: Store,
        settings: Settings,
        catalogue: CatalogueVersion,
        clock: FleetClock,
        scheme: Scheme,
    ) -> None:
        self.store, self._scheme, self._clock = store, scheme, clock
        self.settings = settings.with_columns(scheme.columns)
        self.replica = Replica(self.settings, catalogue)
        self.restoring: list[tuple[int, list[Edit]]] = []
        self._deletion: bytes | None = None  # as of the last load
        self._was_deleted = self._has_lost_writes = False  # since then
        self._has_seen_repair = False  # whether the replica has followed the store up to one
        self.become_new_worker()

    def become_new_worker(self) -> None:
        """Drop what a forked child must not inherit."""
        self.lock = threading.RLock()
        self.warnings: list[str] = []
        for accumulator in self._scheme.accumulators:
            accumulator.forget()

    def loaded(self, work: Callable[[], T], *, frees_space: bool = False) -> T:
        """Run work that needs the replica. If that is out of date, load it and try again."""

        def attempt() -> T:
            try:
                while True:
                    try:
                        if self.replica.token is None:
                            self._load(frees_space)
                        return work()
                    except DamageError as error:
                        self._mend(sorted(error.places))
            except (OutOfDateError, NoStoreError) as error:
                self._has_lost_writes |= isinstance(error, LostWritesError)
                self.replica.token = None
                raise OutOfDateError from None

        return retried(self.store, attempt)

    def _mend(self, places: list[Place]) -> None:
        if any(table in damage.COPIED for table, _ in places):
            self.replica.token = None  # It may have taken in a stand-in.
        found = []
        for i in range(0, len(places), KEYS_AT_ONCE):
            mend = partial(damage.mend, self._scheme, places[i : i + KEYS_AT_ONCE])
            found += self.store.transact(mend)
        if not found:
            raise OutOfDateError
        more = f", and {len(found) - 1:,} more" * (len(found) > 1)
        self.warnings.append(
            f"{found[0]}{more}: the deployment goes on without, and satcore check says what is lost"
        )

    def _load(self, frees_space: bool) -> None:
        old = self.replica
        columns = Columns.union([self._scheme.columns, old.layout.columns])
        try:
            is_set_up = self.store.read(partial(self._is_set_up, columns))
        except NoStoreError:
            is_set_up = False
        if not is_set_up:
            self.store.transact(partial(self._set_up, columns, frees_space), sets_up=True)
        seen = old.head.last if old.is_loaded else None
        new = replicas.load(self.store, seen, self._scheme.columns, self._scheme.load)
        self.settings.require_same_counting(new.settings)
        founding.require_alike(old.catalogue, new.catalogue)
        if new.damage:
            raise DamageError(new.damage)
        is_lost = (
            self._has_lost_writes
            or new.head.lineage != old.head.lineage
            or new.head.last < old.head.last
            or new.token_seen not in (0, old.head.token)
        )
        if self._was_deleted:
            self.restoring = []
        elif old.is_loaded and (is_lost or self._has_seen_repair):
            own = [edit for each in self._scheme.accumulators for edit in each.restoring(old)]
            closed_by = old.head.closed_by(old.head.time)
            self.restoring.append((closed_by, [*restoring.edits_from(old), *own]))
            if is_lost:
                self.warnings.append(
                    "the store has lost this deployment or its latest writes: this worker restores "
                    "the statistics from its copy, but not the decisions that were open"
                )
        self.replica = new
        self._was_deleted = self._has_lost_writes = self._has_seen_repair = False

    def _is_set_up(self, columns: Columns, store: Transaction) -> bool:
        """Tell whether the store is ready for this worker, without taking a turn."""
        deletion = founding.last_deletion(store)
        self._was_deleted |= self.replica.is_loaded and deletion not in (None, self._deletion)
        self._deletion = deletion
        if (meta := read_meta(store)) is None or not meta.is_current:
            return False
        self.settings.require_same_counting(meta.settings)
        return meta.settings.layout.columns.covers(columns)

    def _set_up(self, columns: Columns, frees_space: bool, store: Transaction) -> None:
        self._clock.follow(store)
        if self._is_set_up(columns, store):
            return
        if (meta := read_meta(store)) is not None:
            store.frees_space = frees_space
            self.settings.require_same_counting(meta.settings)
            stored = founding.stored_catalogue(store, meta)
            founding.require_alike(self.replica.catalogue, stored)
            founding.upgrade(store, meta, columns, self._clock.read())
        elif self._was_deleted:
            raise founding.deleted_error()
        else:
            founding.found(store, self.replica, self._clock.read())
            self._has_lost_writes = True

    def follow(self, store: Transaction) -> None:
        """Bring the replica, and what the accumulators keep with it, up to the head."""
        self._clock.follow(store)
        meta, replica = read_meta(store), self.replica
        if meta is None or meta.head is None or not meta.is_current:
            raise LostWritesError
        if meta.settings.columns != replica.settings.columns:
            raise OutOfDateError
        self.settings.require_same_counting(meta.settings)
        news, repairs = replica.read_news(store, meta.head), replica.head.repairs
        DamageError.raise_any(store)
        self.apply(news)
        replica.settings = meta.settings
        if meta.head.repairs != repairs:  # The copy is up to date now, and may have what was lost.
            self._has_seen_repair, replica.token = True, None
            raise OutOfDateError
        for accumulator in self._scheme.accumulators:
            accumulator.catch_up(store, replica)
        DamageError.raise_any(store)

    def apply(self, news: News) -> None:
        give_way()
        with self.lock:
            self.replica.apply(*news)
            for accumulator in self._scheme.accumulators:
                accumulator.follow(self.replica)
        give_way()


def retried(store: Store, work: Callable[[], T]) -> T:
    """Run work that other workers may overtake, and name the store in what it finds damaged."""
    with _state.loading(f"the store {store}"):
        for _ in range(_LOADS):
            try:
                return work()
            except OutOfDateError:
                continue
    raise StoreError(f"cannot use {store}: it keeps changing while it is read")
