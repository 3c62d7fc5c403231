"""What a store offers: transactions over tables of rows. It knows nothing of their meaning.

A row has a key, a value and perhaps a time, by which it can be looked up.
"""

import os
import sys
import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")

PATIENCE = 5.0  # the seconds for which a store may be silent, or locked
KEYS_AT_ONCE = 500
ROWS_AT_ONCE = 50  # in a scan
NEVER, FOREVER = -(2**62), 2**62  # before and after any time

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


class StoreChangedError(StoreError):
    """The store gives no snapshot, and has changed while all its rows were read."""


class Row(NamedTuple):
    value: bytes
    time: int | None


class Transaction(ABC):
    """Reads see the store as it was. The changes are made together, at the end, deletions first."""

    def __init__(self) -> None:
        self.written: defaultdict[str, dict[str, Row]] = defaultdict(dict)
        self.deleted: defaultdict[str, list[str]] = defaultdict(list)
        self.frees_space = False  # it must go through even if the store is full

    @abstractmethod
    def fetch(self, table: str, keys: Sequence[str]) -> list[bytes | None]:
        """The values of at most KEYS_AT_ONCE keys, with None for a missing one."""

    @abstractmethod
    def timed(self, table: str, until: int, after: int = FOREVER) -> dict[str, int]:
        """The keys and times of the rows whose time is at most `until`, or else above `after`."""

    @abstractmethod
    def keys(self, table: str) -> list[str]:
        """All the keys of a table."""

    @abstractmethod
    def scan(self) -> Iterator[tuple[str, str, Row]]:
        """Give each row's table, key and contents, a few at a time. A row may come twice.

        In `read`, they are all of one moment, or else it raises StoreChangedError at the end.
        """

    def get(self, table: str, keys: Sequence[str]) -> list[bytes | None]:
        starts = range(0, len(keys), KEYS_AT_ONCE)
        return [value for i in starts for value in self.fetch(table, keys[i : i + KEYS_AT_ONCE])]

    def put(self, table: str, key: str, value: bytes, time: int | None = None) -> None:
        self.written[table][key] = Row(value, time)

    def delete(self, table: str, key: str) -> None:
        self.deleted[table].append(key)
        if table in self.written:
            self.written[table].pop(key, None)

    def discard_changes(self) -> None:
        self.written.clear()
        self.deleted.clear()


class Store(ABC):
    """One deployment's rows. Its `str` names it in messages."""

    @property
    def salt(self) -> bytes | None:
        """Random bytes that stand for a store that no other process can reach, or else None."""
        return None

    @abstractmethod
    def transact(self, work: Callable[[Transaction], T]) -> T:
        """Run `work` as if no other worker existed, and make its changes.

        It may run several times. After a StoreError, all its changes were made or none.
        """

    @abstractmethod
    def read(self, work: Callable[[Transaction], T]) -> T:
        """Run `work`, and change and create nothing. Rows are whole, but may differ in age."""

    @abstractmethod
    def deployments(self) -> list[str]:
        """List the names of all the deployments beside this one, and its own. It only reads."""

    @abstractmethod
    def erase(self) -> None:
        """Remove all of this deployment's rows at once."""

    def close(self) -> None:  # noqa: B027 (some stores hold nothing between transactions)
        """Give up any connection. The next transaction opens another."""
