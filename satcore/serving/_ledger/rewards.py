"""Each decision's earliest reward. They are kept in pages of one worker's neighbouring numbers.

A reward is kept whether or not its decision has arrived, but only a decision can make it count.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from satcore.serving._ledger import rows
from satcore.serving._ledger.rows import EARLIEST
from satcore.serving._stores.protocol import Transaction

_PAGE_BITS = 10
_REWARD = struct.Struct("<qqd")  # the decision's number, the time of receipt, and the value

_PageId: TypeAlias = tuple[int, int]  # a worker, and a page's number


def pages_between(worker: int, start: int, end: int) -> Iterator[_PageId]:
    """The pages for a worker's decisions from `start` up to `end`."""
    return ((worker, page) for page in range(start >> _PAGE_BITS, ((end - 1) >> _PAGE_BITS) + 1))


def page_of(worker: int, number: int) -> _PageId:
    return worker, number >> _PAGE_BITS


class EarliestRewards:
    """The pages that one transaction reads and changes. A page must be fetched before its use."""

    def __init__(self, store: Transaction) -> None:
        self._store = store
        self._pages: dict[_PageId, dict[int, tuple[int, float]]] = {}
        self._changed: set[_PageId] = set()

    def fetch(self, pages: Iterable[_PageId]) -> None:
        unread = list(set(pages) - self._pages.keys())
        found = rows.get(self._store, EARLIEST, list(map(_key, unread)))
        for page, contents in zip(unread, found, strict=True):
            rewards = _REWARD.iter_unpack(contents or b"")
            self._pages[page] = {number: (received, value) for number, received, value in rewards}

    def offer(self, worker: int, number: int, received: int, value: float) -> float | None:
        """Keep a reward if it is the earliest, and return the value that it displaces, or 0.

        It returns None if the decision has one already that is as early, so a retry does nothing.
        """
        page = page_of(worker, number)
        kept = self._pages[page].get(number)
        if kept is not None and kept[0] <= received:
            return None
        self._pages[page][number] = received, value
        self._changed.add(page)
        return 0.0 if kept is None else kept[1]

    def between(self, worker: int, start: int, end: int) -> dict[int, float]:
        """The values of the rewarded decisions from `start` up to `end`, by number."""
        return {
            number: value
            for page in pages_between(worker, start, end)
            for number, (_, value) in self._pages[page].items()
            if start <= number < end
        }

    def write(self, time: int) -> None:
        """Write the changed pages. Their retention counts from `time`."""
        for page in self._changed:
            rewards = self._pages[page].items()
            contents = b"".join(_REWARD.pack(number, *reward) for number, reward in rewards)
            rows.put(self._store, EARLIEST, _key(page), contents, time)


def _key(page: _PageId) -> str:
    return f"{page[0]:x}:{page[1]:x}"
