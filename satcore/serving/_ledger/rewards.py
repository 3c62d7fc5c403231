"""The rewards that count: each decision's earliest, or the earliest of each of its events.

They are kept in pages of one worker's neighbouring numbers. A reward is kept whether or not its
decision has arrived, but only a decision can make it count.
"""

import math
import struct
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from satcore.serving._ledger import rows
from satcore.serving._ledger.rows import EARLIEST
from satcore.serving._stores.protocol import Transaction

_PAGE_BITS = 10
_REWARD = struct.Struct("<qQqd")  # the decision's number, the event, the time of receipt, the value

_PageId: TypeAlias = tuple[int, int]  # a worker, and a page's number
_Events: TypeAlias = dict[int, tuple[int, float]]  # each one's time of receipt and value


def pages_between(worker: int, start: int, end: int) -> Iterator[_PageId]:
    """The pages for a worker's decisions from `start` up to `end`."""
    return ((worker, page) for page in range(start >> _PAGE_BITS, ((end - 1) >> _PAGE_BITS) + 1))


def page_of(worker: int, number: int) -> _PageId:
    return worker, number >> _PAGE_BITS


class EarliestRewards:
    """The pages that one transaction reads and changes. A page must be fetched before its use.

    A decision's reward is the sum over its events. Unless they are to be added, all rewards have
    the same event.
    """

    def __init__(self, store: Transaction) -> None:
        self._store = store
        self._pages: dict[_PageId, dict[int, _Events]] = {}
        self._changed: set[_PageId] = set()

    def fetch(self, pages: Iterable[_PageId]) -> None:
        unread = list(set(pages) - self._pages.keys())
        found = rows.get(self._store, EARLIEST, list(map(_key, unread)))
        for page, contents in zip(unread, found, strict=True):
            decisions = self._pages[page] = {}
            for number, event, received, value in _REWARD.iter_unpack(contents or b""):
                decisions.setdefault(number, {})[event] = received, value

    def offer(self, worker: int, number: int, event: int, received: int, value: float) -> None:
        """Keep a reward if it is its event's earliest. So a retry does nothing."""
        page = page_of(worker, number)
        events = self._pages[page].setdefault(number, {})
        if event not in events or received < events[event][0]:
            events[event] = received, value
            self._changed.add(page)

    def of(self, worker: int, number: int) -> float:
        return _total(self._pages[page_of(worker, number)].get(number, {}))

    def between(self, worker: int, start: int, end: int) -> dict[int, float]:
        """The rewards of the rewarded decisions from `start` up to `end`, by number."""
        return {
            number: _total(events)
            for page in pages_between(worker, start, end)
            for number, events in self._pages[page].items()
            if start <= number < end
        }

    def write(self, time: int) -> None:
        """Write the changed pages. Their retention counts from `time`."""
        for page in self._changed:
            contents = b"".join(
                _REWARD.pack(number, event, *reward)
                for number, events in self._pages[page].items()
                for event, reward in events.items()
            )
            rows.put(self._store, EARLIEST, _key(page), contents, time)


def _total(events: _Events) -> float:
    return math.fsum([value for _, value in events.values()])


def _key(page: _PageId) -> str:
    return f"{page[0]:x}:{page[1]:x}"
