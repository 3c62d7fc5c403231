"""The rewards that count: each decision's earliest, or the earliest of each of its events.

They are kept in pages of one worker's neighbouring numbers. A reward is kept whether or not its
decision has arrived, but only a decision can make it count.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from satcore._core.serving.reward_page import RewardPage
from satcore._core.serving.tickets import key_of
from satcore._stats.metrics import REWARD
from satcore.serving._ledger import rows
from satcore.serving._ledger.rows import EARLIEST, Loss
from satcore.serving._stores.protocol import Transaction

_PAGE_BITS = 10
# A page that stands in for a lost one has a reward for the number -1, which no decision has.
_STAND_IN = struct.pack("<qQqd", -1, 0, 0, 1)

_PageId: TypeAlias = tuple[int, int]  # a worker, and a page's number


def pages_between(worker: int, start: int, end: int) -> Iterator[_PageId]:
    """The pages for a worker's decisions from `start` up to `end`."""
    return ((worker, page) for page in range(start >> _PAGE_BITS, ((end - 1) >> _PAGE_BITS) + 1))


def page_of(worker: int, number: int) -> _PageId:
    return worker, number >> _PAGE_BITS


class EarliestRewards:
    """The pages that one transaction reads and changes. A page must be fetched before its use.

    A decision's reward is the sum over its events. Unless they are to be added, all rewards have
    the same event. Each metric has pages of its own.
    """

    def __init__(self, store: Transaction, metric: str = REWARD) -> None:
        self._store, self._suffix = store, "" if metric == REWARD else f":{key_of(metric):x}"
        self._pages: dict[_PageId, RewardPage] = {}
        self._changed: set[_PageId] = set()

    def fetch(self, pages: Iterable[_PageId]) -> None:
        unread = list(set(pages) - self._pages.keys())
        found = rows.get(self._store, EARLIEST, list(map(self._key, unread)))
        for page, contents in zip(unread, found, strict=True):
            self._pages[page] = RewardPage(contents or b"")

    def offer(self, worker: int, number: int, event: int, received: int, value: float) -> None:
        """Keep a reward if it is its event's earliest. So a retry does nothing."""
        page = page_of(worker, number)
        if self._pages[page].offer(number, event, received, value):
            self._changed.add(page)

    def of(self, worker: int, number: int) -> float:
        return self._pages[page_of(worker, number)].totals(number, number + 1).get(number, 0.0)

    def is_whole(self, worker: int, number: int) -> bool:
        """Tell whether a decision's page has all its rewards, and so can tell a repeat."""
        return not self._pages[page_of(worker, number)].totals(-1, 0)

    def between(self, worker: int, start: int, end: int) -> dict[int, float]:
        """The rewards of the rewarded decisions from `start` up to `end`, by number."""
        found = {}
        for page in pages_between(worker, start, end):
            found.update(self._pages[page].totals(start, end))
        return found

    def write(self, time: int) -> None:
        """Write the changed pages. Their retention counts from `time`."""
        for page in self._changed:
            contents = self._pages[page].contents()
            loss = Loss(0, len(contents) // len(_STAND_IN))
            rows.put(self._store, EARLIEST, self._key(page), contents, time, loss, _STAND_IN)

    def _key(self, page: _PageId) -> str:
        return f"{page[0]:x}:{page[1]:x}{self._suffix}"
