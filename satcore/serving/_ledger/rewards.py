"""The rewards that count: each decision's earliest, or the earliest of each of its events.

They are kept in pages of one worker's neighbouring numbers. A reward is kept whether or not its
decision has arrived, but only a decision can make it count.
"""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

from satcore._core.serving.reward_page import RewardPage
from satcore.serving._ledger import rows
from satcore.serving._ledger.rows import EARLIEST, Loss
from satcore.serving._stores.protocol import Transaction

_PAGE_BITS = 10
_PAGE_SIZE, _REWARD_BYTES = 1 << _PAGE_BITS, 32
# What stands in for a lost page is the number -1, which no decision has, and then a line in
# hexadecimal, with a bit for each decision that had a reward. Any later rewards follow that.
_MARK = b"\xff" * 8

_PageId: TypeAlias = tuple[int, int]  # a worker, and a page's number


def pages_between(worker: int, start: int, end: int) -> Iterator[_PageId]:
    """The pages for a worker's decisions from `start` up to `end`."""
    return ((worker, page) for page in range(start >> _PAGE_BITS, ((end - 1) >> _PAGE_BITS) + 1))


def page_of(worker: int, number: int) -> _PageId:
    return worker, number >> _PAGE_BITS


def _stand_in(bits: int) -> bytes:
    return _MARK + b"%x\n" % bits


class EarliestRewards:
    """The pages that one transaction reads and changes. A page must be fetched before its use.

    A decision's reward is the sum over its events. Unless they are to be added, all rewards have
    the same event. Each metric has pages of its own, and `metric` is the event that stands for it.
    `absent` is what a decision without any counts as: 0, or NaN for nothing. With `adds_amounts`,
    rewards that name no event are told apart by their amounts.
    """

    def __init__(
        self,
        store: Transaction,
        absent: float = 0.0,
        metric: int | None = None,
        *,
        adds_amounts: bool = False,
    ) -> None:
        self._store, self._suffix = store, "" if metric is None else f":{metric:x}"
        self.absent, self._adds_amounts = absent, adds_amounts
        self._pages: dict[_PageId, RewardPage] = {}
        self._lost: dict[_PageId, int] = {}  # the bits of a stand-in
        self._changed: set[_PageId] = set()

    def fetch(self, pages: Iterable[_PageId]) -> None:
        unread = list(set(pages) - self._pages.keys())
        found = rows.get(self._store, EARLIEST, list(map(self._key, unread)))
        for page, contents in zip(unread, found, strict=True):
            rewards = contents or b""
            if rewards.startswith(_MARK):
                bits, _, rewards = rewards.removeprefix(_MARK).partition(b"\n")
                self._lost[page] = int(bits, 16)
            self._pages[page] = RewardPage(rewards)

    def offer(self, worker: int, number: int, event: int, received: int, value: float) -> bool:
        """Keep a reward if it is its event's earliest, and tell whether. A retry does nothing."""
        page = page_of(worker, number)
        if is_kept := self._pages[page].offer(number, event, received, value, self._adds_amounts):
            self._changed.add(page)
        return is_kept

    @property
    def has_conflict(self) -> bool:
        """Whether a decision was offered different values without an event, so one is dropped."""
        return any(page.has_conflict for page in self._pages.values())

    def of(self, worker: int, number: int) -> float:
        totals = self._pages[page_of(worker, number)].totals(number, number + 1)
        return totals.get(number, self.absent)

    def is_whole(self, worker: int, number: int) -> bool:
        """Tell whether none of a decision's rewards has been lost, so that a repeat would show."""
        return not self._lost.get(page_of(worker, number), 0) >> number % _PAGE_SIZE & 1

    def between(self, worker: int, start: int, end: int) -> dict[int, float]:
        """The rewards of the rewarded decisions from `start` up to `end`, by number."""
        found = {}
        for page in pages_between(worker, start, end):
            found.update(self._pages[page].totals(start, end))
        return found

    def write(self, time: int) -> None:
        """Write the changed pages. Their retention counts from `time`."""
        for page in self._changed:
            own, lost, first = self._pages[page], self._lost.get(page, 0), page[1] << _PAGE_BITS
            bits = sum(1 << number - first for number in own.totals(first, first + _PAGE_SIZE))
            contents = own.contents()
            loss, stand_in = Loss(0, len(contents) // _REWARD_BYTES), _stand_in(bits | lost)
            contents = _stand_in(lost) + contents if lost else contents
            rows.put(self._store, EARLIEST, self._key(page), contents, time, loss, stand_in)

    def _key(self, page: _PageId) -> str:
        return f"{page[0]:x}:{page[1]:x}{self._suffix}"
