"""Counts each decision once, with its earliest reward, however often either arrives.

A worker numbers its decisions, and the store keeps the ranges of numbers that it has seen. Rewards
are kept in pages of neighbouring numbers. One that comes before its decision counts the decision
too, and its place in a page then stops the decision from counting again.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._core.serving.tickets import NUMBER_BITS
from satcore.serving._records import Records, grouped, joined
from satcore.serving._stores.protocol import Transaction

_WORKERS, _PAGES = "workers", "rewards"
_PAGE_BITS = 10
_KEPT = np.dtype([("number", "<i8"), ("time", "<i8"), ("received", "<i8"), ("value", "<f8")])


class Counted(NamedTuple):
    decisions: Records  # those that count now
    rewards: Records  # those that are the earliest so far
    supplies: NDArray[np.bool_]  # whether each of them counts its decision
    gains: NDArray[np.float64]  # each one's value, less that of the reward that it displaces
    dropped_decisions: int
    dropped_rewards: int


class _Numbering:
    """One integer for each ticket of a sync: its worker's index, and then its number."""

    def __init__(self, decisions: Records, rewards: Records) -> None:
        self._workers = np.unique(np.append(decisions["worker"][:1], rewards["worker"]))
        self.worker_keys = [f"{worker:x}" for worker in self._workers.tolist()]

    def index(self, stamps: Records) -> NDArray[np.int64]:
        return self._workers.searchsorted(stamps["worker"]).astype(np.int64)

    def of(self, stamps: Records) -> NDArray[np.int64]:
        numbers: NDArray[np.int64] = stamps["number"]
        return self.index(stamps) << NUMBER_BITS | numbers

    def page_key(self, page: int) -> str:
        worker, page = divmod(page, 1 << (NUMBER_BITS - _PAGE_BITS))
        return f"{self.worker_keys[worker]}:{page:x}"


def count(
    store: Transaction, decisions: Records, rewards: Records, forgotten: int, too_old: int
) -> Counted:
    """`decisions` are one worker's, in order. Up to `forgotten`, a repeat would go unnoticed."""
    timely = rewards["time"] > max(forgotten, too_old)
    rewards = rewards.compress(timely)
    numbering = _Numbering(decisions, rewards)
    unseen, ranges = _note_decisions(store, numbering, decisions)
    dropped = unseen & (decisions["time"] <= forgotten)
    decision_ids, reward_ids = numbering.of(decisions), numbering.of(rewards)
    pages = np.union1d(
        np.append(decision_ids[:: 1 << _PAGE_BITS], decision_ids[-1:]) >> _PAGE_BITS,
        reward_ids >> _PAGE_BITS,
    )
    kept, kept_ids = _read_pages(store, numbering, pages)
    decisions = decisions.compress(unseen & ~dropped & ~np.isin(decision_ids, kept_ids))

    # A kept reward comes first, so that it wins a tie and a retry changes nothing.
    everything = joined(kept, rewards[list(_KEPT.names or ())].astype(_KEPT))
    ids = np.append(kept_ids, reward_ids)
    order = np.lexsort((everything["received"], ids))
    earliest = order[np.diff(ids[order], prepend=-1) != 0]
    new = earliest[earliest >= len(kept)]
    changed = earliest[np.isin(ids[earliest] >> _PAGE_BITS, ids[new] >> _PAGE_BITS)]
    for page, records in grouped(everything.take(changed), ids[changed] >> _PAGE_BITS):
        store.put(_PAGES, numbering.page_key(page), records.tobytes(), int(records["time"].max()))

    place = kept_ids.searchsorted(ids[new])
    displaces = np.append(kept_ids, -1)[place] == ids[new]
    return Counted(
        decisions,
        rewards.take(new - len(kept)),
        ~displaces & ~_within(ranges, ids[new]),
        everything["value"][new] - np.where(displaces, np.append(kept["value"], 0)[place], 0),
        int(dropped.sum()),
        int((~timely).sum()),
    )


def _within(ranges: NDArray[np.int64], numbers: NDArray[np.int64]) -> NDArray[np.bool_]:
    """`ranges` ascend: a start, an end that is left out, the next start, and so on."""
    return (ranges.searchsorted(numbers, "right") & 1).astype(bool)


def _note_decisions(
    store: Transaction, numbering: _Numbering, decisions: Records
) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    """Which decisions are new to the store, and the ranges of all workers, with these among them.

    A worker's row is its latest time and then its ranges. There are gaps only where a store lost
    writes.
    """
    rows = [np.frombuffer(row, "<i8") for row in store.get(_WORKERS, numbering.worker_keys)]
    unseen = np.zeros(0, bool)
    if len(decisions):
        own, numbers = numbering.index(decisions[:1])[0], decisions["number"]
        ranges, start, end = rows[own][1:], numbers[0], numbers[-1] + 1
        unseen = ~_within(ranges, numbers)
        before, after = ranges[ranges < start], ranges[ranges > end]
        latest = int(np.append(rows[own][:1], decisions["time"].max()).max())
        rows[own] = np.array(
            [latest, *before, *[start][len(before) % 2 :], *[end][len(after) % 2 :], *after], "<i8"
        )
        store.put(_WORKERS, numbering.worker_keys[own], rows[own].tobytes(), latest)
    offset = [row[1:] + (index << NUMBER_BITS) for index, row in enumerate(rows)]
    return unseen, np.concatenate([np.zeros(0, np.int64), *offset])


def _read_pages(
    store: Transaction, numbering: _Numbering, pages: NDArray[np.int64]
) -> tuple[Records, NDArray[np.int64]]:
    values = store.get(_PAGES, [numbering.page_key(page) for page in pages.tolist()])
    kept = np.frombuffer(b"".join(values), _KEPT)
    sizes = np.array([len(value) // _KEPT.itemsize for value in values], np.intp)
    return kept, np.repeat(pages << _PAGE_BITS, sizes) | kept["number"] % (1 << _PAGE_BITS)


def forget(store: Transaction, forgotten: int, too_old: int) -> int:
    """Delete what is past its retention, and give the latest time that has ever been deleted."""
    for shelf in (_WORKERS, _PAGES):
        for key, latest in store.ranked(shelf, too_old).items():
            if key not in store.written.get(shelf, ()):
                store.delete(shelf, key)
                forgotten = max(forgotten, latest)
    return forgotten
