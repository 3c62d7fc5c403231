"""Syncs ahead of the background thread, when a test's arms have just been edited."""

import time
from contextlib import suppress

from satcore.serving._ledger.crowding import Effort
from satcore.serving._stores.protocol import StoreError
from satcore.serving._syncer import Syncer

_MOST_QUESTIONS = 1000


class EarlySyncs:
    """`pause` is the thread's. Without a thread, the caller alone decides when to sync."""

    def __init__(self, syncer: Syncer, pause: float | None) -> None:
        self._syncer, self._pause = syncer, pause
        self._asked_at: dict[tuple[str, int], float] = {}

    def sync(self) -> None:
        """Do now what the thread would do soon, unless the store is private or away."""
        syncer = self._syncer
        is_shared = syncer.ledger.store.salt is None
        if self._pause is not None and is_shared and not syncer.health().failed_syncs:
            with suppress(StoreError):
                syncer.sync(Effort.LEAST)

    def ask(self, name: str, arms: int) -> None:
        """Sync to learn of a test's arms with that hash, but no more often than the thread does."""
        pause = self._pause or 0
        if time.monotonic() - self._asked_at.get((name, arms), -pause) >= pause:
            self.sync()
            recent = {} if len(self._asked_at) >= _MOST_QUESTIONS else self._asked_at
            self._asked_at = recent | {(name, arms): time.monotonic()}
