"""What a store offers: transactions over tables of rows. It knows nothing of their meaning.

A row has a key, a value and perhaps a time, by which it can be looked up.
"""

import os
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")

PATIENCE = 5.0  # the seconds for which a store may be silent, or locked
KEYS_AT_ONCE = 500
ROWS_AT_ONCE = 50  # in a scan
NEVER, FOREVER = -(2**62), 2**62  # before and after any time
META = "meta"  # A deployment exists for as long as this table has rows.
ERASED = "erased"  # This is the one table that outlasts it.

_fork_guards: dict[int, threading.RLock] = {}


def fork_guard() -> threading.RLock:
    """The lock to hold while a store in this process is half changed, or has a file lock.

    A fork waits for it. Each process has its own, since some servers fork without Python's hooks.
    """
    process = os.getpid()
    if process not in _fork_guards:
        for ancestor in _fork_guards.keys() - {process}:
            _fork_guards.pop(ancestor, None)
    return _fork_guards.setdefault(process, threading.RLock())


if sys.platform != "win32":
    os.register_at_fork(
        before=lambda: fork_guard().acquire(), after_in_parent=lambda: fork_guard().release()
    )


class StoreError(OSError):
    """The store is away, locked or cannot be written. Nothing is lost: sync again later."""


class StoreFullError(StoreError):
    """The store takes no more, but for a transaction that says it frees space."""


class NoStoreError(StoreError):
    """There is nothing to read: no worker has created the file or the table."""


class StoreBusyError(StoreError):
    """Other workers had their turns for as long as a transaction would wait."""


class OutOfDateError(Exception):
    """What was read before no longer fits the store, and must be read anew."""


class StoreChangedError(StoreError):
    """The store gives no snapshot, and has changed while all its rows were read."""


class Row(NamedTuple):
    value: bytes
    time: int | None


class Transaction(ABC):
    """Reads never see its own changes. Those are made together, at the end, deletions first.

    Attributes:
        time: The server's at the start, in microseconds, or None if the store has no clock.
        begun_at: The monotonic clock's just before that was read.
        frees_space: Whether it must go through even if the store is full.
        damage: The table and key of each row that its work has found damaged or missing.
    """

    def __init__(self) -> None:
        self.written: defaultdict[str, dict[str, Row]] = defaultdict(dict)
        self.deleted: defaultdict[str, list[str]] = defaultdict(list)
        self.time: int | None = None
        self.begun_at, self.frees_space = time.monotonic(), False
        self.damage: set[tuple[str, str]] = set()

    @abstractmethod
    def fetch(self, table: str, keys: Sequence[str]) -> list[bytes | None]:
        """The values of at most KEYS_AT_ONCE keys, with None for a missing one."""

    @abstractmethod
    def fetch_times(
        self, tables: Sequence[str], until: int, after: int, most: int
    ) -> Iterable[tuple[str, int]]:
        """Give the keys and times of each table's first `most` rows in both ranges of `timed`."""

    @abstractmethod
    def keys(self, table: str) -> list[str]:
        """All the keys of a table."""

    @abstractmethod
    def scan(self) -> Iterator[tuple[str, str, Row]]:
        """Give each row's table, key and contents, a few at a time. A row may come twice.

        They are all of one moment, or else it raises StoreChangedError at the end.
        """

    def lost_tables(self) -> set[str]:
        """Name the tables that have been lost whole. Deleting the key "" of one forgets that."""
        return set()

    def is_outdated(self) -> bool:
        """Tell whether another worker has changed the deployment since this transaction began."""
        return False

    def hold(self) -> None:  # noqa: B027 (some stores have no other workers)
        """Keep other workers from beginning a transaction, since this one has much to do."""

    def timed(
        self, tables: str | Sequence[str], until: int, after: int = FOREVER, most: int = FOREVER
    ) -> dict[str, int]:
        """Give the keys and times of the first rows whose time is at most `until` or above `after`.

        A key that is in several of the tables has the earliest of its times.
        """
        found = self.fetch_times(
            [tables] if isinstance(tables, str) else tables, until, after, most
        )
        times: dict[str, int] = {}
        for rank, key in sorted((rank, key) for key, rank in found):
            if len(times) < most:
                times.setdefault(key, rank)
        return times

    def get(self, table: str, keys: Sequence[str]) -> list[bytes | None]:
        starts = range(0, len(keys), KEYS_AT_ONCE)
        return [value for i in starts for value in self.fetch(table, keys[i : i + KEYS_AT_ONCE])]

    def put(self, table: str, key: str, value: bytes, time: int | None = None) -> None:
        self.written[table][key] = Row(value, time)

    def delete(self, table: str, key: str) -> None:
        self.deleted[table].append(key)
        if table in self.written:
            self.written[table].pop(key, None)


class Store(ABC):
    """One deployment's rows. Its `str` names it in messages."""

    @property
    def salt(self) -> bytes | None:
        """Random bytes that stand for a store that no other process can reach, or else None."""
        return None

    @abstractmethod
    def transact(
        self,
        work: Callable[[Transaction], T],
        patience: float | None = None,
        *,
        sets_up: bool = False,
    ) -> T:
        """Run `work` as if no other worker existed, and make its changes.

        It may run several times. After a StoreError, all its changes were made or none. It waits
        for other workers' turns for `patience` seconds, by default PATIENCE. Work that `sets_up`
        may create the file or the table, and also keeps out the workers of earlier releases.
        """

    @abstractmethod
    def read(self, work: Callable[[Transaction], T]) -> T:
        """Run `work`, and discard its changes. Rows are whole, but may differ in age."""

    @abstractmethod
    def append(self, key: str, rows: Mapping[str, Row]) -> bool:
        """Put a row under one key into each of some tables, at once, and without taking a turn.

        If the deployment has no settings, it writes nothing and returns False.
        """

    @abstractmethod
    def deployments(self) -> list[str]:
        """List the names of all the deployments beside this one, and its own. It only reads."""

    @abstractmethod
    def erase(self) -> None:
        """Remove the deployment's rows but those of ERASED, in short steps that end with META."""

    def expect_crowd(self) -> None:  # noqa: B027 (most stores are always ready for one)
        """Get ready for hundreds of appends in a second."""

    def rest(self) -> None:  # noqa: B027 (most stores can spare a connection for every worker)
        """Give up the connection between two syncs, if the server is short of them."""

    def close(self) -> None:  # noqa: B027 (some stores hold nothing between transactions)
        """Give up any connection. The next transaction opens another."""
