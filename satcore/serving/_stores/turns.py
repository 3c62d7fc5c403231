"""How the workers of a shared store take turns, without any lock that one of them could keep.

A deployment has a random *version*. A transaction reads freely, and then makes its changes in one
step, if the version is still the one that it began with. So a worker that was overtaken, or that
wakes after a freeze, changes nothing.

Long work takes a *lease* first, only so that it is not wasted: others then begin no transaction.
A thread renews the lease, which therefore ends soon after its worker has died or frozen.
"""

import secrets
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress

from satcore.serving._stores import protocol
from satcore.serving._stores.protocol import (
    Row,
    Store,
    StoreBusyError,
    T,
    Transaction,
)

LEASE = 3.0  # in seconds
TURN = "turn"  # the table in which an SQL store keeps the version, with the lease's end as its time
_SECONDS_BETWEEN_TRIES = 0.005, 0.05  # at first, and at most
_READS = 5  # that may be overtaken in a row

Change = tuple[str, str, Row | None]  # a table, a key, and the new row or None to delete it


class _OvertakenError(Exception):
    """Another worker has changed the deployment since this transaction began."""


class SharedTransaction(Transaction):
    """Making one begins it. `is_taken` tells whether another worker had the lease by then."""

    def __init__(self) -> None:
        super().__init__()
        self._version, self.is_taken, self.time = self._look()
        self.may_write = False
        self._renewing: tuple[threading.Thread, threading.Event] | None = None

    @abstractmethod
    def _look(self) -> tuple[bytes, bool, int | None]:
        """Give the version or b"", whether a lease is running, and the store's time."""

    @abstractmethod
    def _swap(self, old: bytes, new: bytes, lease: float, changes: Sequence[Change]) -> bool:
        """If the version is `old`, set the version and the lease and make the changes, at once."""

    def is_outdated(self) -> bool:
        return self._look()[0] != self._version

    def hold(self) -> None:
        if self._renewing is None and self.may_write:
            self._advance(LEASE, ())
            done = threading.Event()
            thread = threading.Thread(target=self._renew, args=(done,), daemon=True)
            self._renewing = thread, done
            with suppress(RuntimeError):  # a closing interpreter starts no thread
                thread.start()

    def _renew(self, done: threading.Event) -> None:
        with suppress(Exception):  # The transaction itself will meet whatever is wrong.
            while not done.wait(LEASE / 3) and self._swap(self._version, self._version, LEASE, ()):
                pass

    def _stop_renewing(self) -> bool:
        """Stop the thread, and tell whether this transaction had taken the lease."""
        if (renewing := self._renewing) is not None:
            self._renewing, (thread, done) = None, renewing
            done.set()
            if thread.is_alive():
                thread.join()
        return renewing is not None

    def _advance(self, lease: float, changes: Sequence[Change]) -> None:
        version = secrets.token_hex(8).encode()  # A counter would repeat after a failover.
        if not self._swap(self._version, version, lease, changes):
            raise _OvertakenError
        self._version = version

    def commit(self) -> None:
        changes: list[Change] = [
            (table, key, None)
            for table, keys in self.deleted.items()
            for key in keys
            if key not in self.written.get(table, ())
        ]
        changes += [(table, *each) for table, own in self.written.items() for each in own.items()]
        if self._stop_renewing() or changes:
            self._advance(0, changes)
        elif self.is_outdated():
            raise _OvertakenError

    def run(self, work: Callable[[Transaction], T]) -> T:
        """Run the work. If it fails, give the lease back, unless the store itself has failed."""
        try:
            return work(self)
        except (ValueError, KeyError, protocol.OutOfDateError) as error:
            if self._stop_renewing():
                self._advance(0, ())
            elif self.is_outdated():  # The rows only seemed wrong, as they differed in age.
                raise _OvertakenError from error
            raise
        except BaseException:
            self._stop_renewing()
            raise


class SharedStore(Store):
    @abstractmethod
    def _begun(self, *, sets_up: bool) -> AbstractContextManager[SharedTransaction]:
        """Begin a transaction, and turn the driver's errors within it into a StoreError."""

    def transact(
        self,
        work: Callable[[Transaction], T],
        patience: float | None = None,
        *,
        sets_up: bool = False,
    ) -> T:
        patience = protocol.PATIENCE if patience is None else patience
        deadline, is_contested = time.monotonic() + patience, False
        pause, longest = _SECONDS_BETWEEN_TRIES
        while True:
            try:
                with self._begun(sets_up=sets_up) as transaction:
                    if not transaction.is_taken:
                        transaction.may_write = True
                        if is_contested:
                            transaction.hold()
                        result = transaction.run(work)
                        transaction.commit()
                        return result
            except _OvertakenError:
                if not is_contested:  # Slow work still gets its one try under a lease.
                    deadline = time.monotonic() + patience
            is_contested = True
            if time.monotonic() >= deadline:
                raise StoreBusyError(f"cannot use {self}: other workers keep it busy")
            time.sleep(pause)
            pause = min(1.5 * pause, longest)

    def read(self, work: Callable[[Transaction], T]) -> T:
        for _ in range(_READS):
            with suppress(_OvertakenError), self._begun(sets_up=False) as transaction:
                return transaction.run(work)
        raise protocol.OutOfDateError
