"""What a store offers: transactions over shelves of rows. It knows nothing of their meaning."""

import os
import sys
import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")

PATIENCE = 5.0  # the seconds for which a store may be silent, or locked
KEYS_AT_ONCE = 500

# Held while a store in this process is half changed, or has a file lock. A fork waits for it.
fork_guard = threading.RLock()
if sys.platform != "win32":
    os.register_at_fork(
        before=fork_guard.acquire,
        after_in_parent=fork_guard.release,
        after_in_child=fork_guard.release,
    )


class StoreError(OSError):
    """The store is away, locked or cannot be written. Nothing is lost: sync again later."""


class Row(NamedTuple):
    value: bytes
    rank: int | None


class Transaction(ABC):
    """Reads see the store as it was. The changes are made together, at the end."""

    def __init__(self) -> None:
        self.written: defaultdict[str, dict[str, Row]] = defaultdict(dict)
        self.deleted: defaultdict[str, list[str]] = defaultdict(list)

    @abstractmethod
    def fetch(self, shelf: str, keys: Sequence[str]) -> list[bytes]:
        """At most KEYS_AT_ONCE values. A missing one is empty."""

    @abstractmethod
    def ranked(self, shelf: str, highest: int) -> dict[str, int]:
        """The keys with a rank up to `highest`, and their ranks."""

    def get(self, shelf: str, keys: Sequence[str]) -> list[bytes]:
        starts = range(0, len(keys), KEYS_AT_ONCE)
        return [value for i in starts for value in self.fetch(shelf, keys[i : i + KEYS_AT_ONCE])]

    def put(self, shelf: str, key: str, value: bytes, rank: int | None = None) -> None:
        self.written[shelf][key] = Row(value, rank)

    def delete(self, shelf: str, key: str) -> None:
        self.deleted[shelf].append(key)


class Store(ABC):
    """One deployment's rows. Its `str` names it in messages."""

    @abstractmethod
    def transact(self, work: Callable[[Transaction], T]) -> T:
        """`work` may run several times. After a StoreError, all its changes were made or none."""

    def read(self, work: Callable[[Transaction], T]) -> T:
        """Changes nothing, and creates nothing. Each row is whole, but they may differ in age."""
        return self.transact(work)

    def close(self) -> None:  # noqa: B027 (most stores hold nothing between transactions)
        pass
