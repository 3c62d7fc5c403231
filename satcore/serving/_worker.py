"""What a Recommender and Experiments share: their options, their syncs and their closing."""

import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from satcore import _checks as check
from satcore._core.serving.tickets import Signer
from satcore._core.serving.worker import WorkerCore
from satcore._core.stream import Stream
from satcore._seeding import Seed, entropy_from
from satcore._text import utf8
from satcore.serving._keyring import Keyring, read_secrets
from satcore.serving._kinds import scheme_of
from satcore.serving._ledger.arm_lists import ArmList
from satcore.serving._ledger.catalogue import CatalogueVersion
from satcore.serving._ledger.clock import FleetClock
from satcore.serving._ledger.crowding import Effort
from satcore.serving._ledger.ledger import Ledger
from satcore.serving._ledger.scheme import Accumulator
from satcore.serving._lifecycle import Lifecycle
from satcore.serving._reports import Health, SyncReport
from satcore.serving._settings import Settings
from satcore.serving._stores import store_at
from satcore.serving._syncer import Refreshes, Syncer

SyncEvery: TypeAlias = timedelta | float | Literal["auto"] | None

_USUAL_PAUSE = 2.0  # seconds
_SYSTEM_CLOCK = time.time


class CoreOptions(NamedTuple):
    """The arguments of a WorkerCore that follow its settings."""

    signer: Signer
    clock: Callable[[], float]
    queue_limit: int
    stream: Stream

    @classmethod
    def checked(cls, name: str, clock: Callable[[], float], queue_limit: int, seed: Seed) -> Self:
        if not callable(clock):
            raise TypeError(f"clock must be a function that gives seconds, not {clock!r}")
        return cls(
            Signer(utf8(check.text("name", name))),
            clock,
            check.whole("queue_limit", queue_limit, 1),
            Stream(np.random.SeedSequence(entropy_from(seed)), False),
        )


class Syncing:
    """The members that do I/O, or report on it. A subclass calls `_connect` in its `__init__`."""

    @property
    def _core(self) -> WorkerCore[Any]:
        raise NotImplementedError  # the compiled base has it

    def _connect(
        self,
        settings: Settings,
        catalogue: CatalogueVersion,
        refresher: Refreshes,
        *,
        store: str | None,
        secret: object,
        name: str,
        retention: timedelta | float,
        sync_every: SyncEvery,
        clock: Callable[[], float],
        learners: Sequence[Accumulator] = (),
        arm_list: ArmList | None = None,
    ) -> None:
        core, self._name = self._core, check.text("name", name)
        if isinstance(sync_every, str) and sync_every == "auto":
            sync_every = _USUAL_PAUSE if clock is _SYSTEM_CLOCK else None
        pause = None if sync_every is None else check.microseconds("sync_every", sync_every) / 1e6
        ledger = Ledger(
            store_at(store, self._name),
            settings,
            catalogue,
            check.microseconds("retention", retention),
            FleetClock(core, settings.window, is_given=clock is not _SYSTEM_CLOCK),
            scheme_of(settings, *learners),
        )
        core.retention = ledger.retention
        keyring = Keyring(core, read_secrets(secret), ledger.store)
        self._own_syncer = Syncer(self._name, core, ledger, refresher, keyring, arm_list)
        self._lifecycle = Lifecycle(self, core, self._own_syncer, pause)

    @property
    def _syncer(self) -> Syncer:
        if "_own_syncer" not in vars(self):
            kind = type(self).__name__
            raise ValueError(f"this {kind} was never initialised: its __init__ did not run")
        return self._own_syncer

    @property
    def _loaded(self) -> Syncer:
        """The syncer, for a member that answers from what the store holds."""
        syncer = self._syncer
        self._wait_for_first_sync()
        return syncer

    def _wait_for_first_sync(self) -> None:
        if not self._core.closed:
            self._core.require_ready()

    def _started(self) -> Syncer:
        """Give the syncer, and start the thread that will carry the edits to the store."""
        self._core.require_open()
        syncer = self._syncer
        self._lifecycle.start()
        return syncer

    def sync(self) -> SyncReport:
        """Carry the queued work to the store, and serve from what all workers have brought there.

        A background thread does this by default. If it raises `StoreError`, the work stays queued
        and serving goes on. `StateError` means that the deployment has been deleted, is beyond
        repair, is newer, or does not fit this worker, as when it has another window.
        """
        return self._started().sync(Effort.MOST)

    def health(self) -> Health:
        """Report this worker's queue, losses, syncs and clock."""
        syncer = self._syncer
        self._lifecycle.start()
        return syncer.health()

    def close(self) -> None:
        """Stop serving, and sync once more. If that raises, calling it again retries.

        The end of a `with` block calls it. A process that exits normally syncs once more without
        it, for at most 5 s, but a process that is ended by a signal does not.
        """
        _ = self._syncer
        self._lifecycle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
