"""The ledger's first step: drop what has been counted before, or is too old to tell.

The store knows which numbers of each worker's decisions have arrived, and each decision's earliest
reward. So a batch that is sent again, or a click that reaches two workers, adds nothing.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore.serving._ledger.batch import SyncBatch
from satcore.serving._ledger.numbers import Numbers
from satcore.serving._ledger.rewards import EarliestRewards, page_of
from satcore.serving._ledger.rows import Records, runs


class NewRewards(NamedTuple):
    """What a batch's rewards came to. The others wait in their pages for their windows to close."""

    late: Records  # a reward of each closed decision whose value changes, with the new value
    displaced: NDArray[np.float64]  # the value with which each of those decisions was counted
    unmatched: list[int]  # the places of those whose decisions have not arrived
    fresh: Records  # those that are no repeats


def new_decisions(
    numbers: Numbers, batch: SyncBatch, too_old: int, purged_entry: int
) -> tuple[slice | NDArray[np.bool_], int]:
    """Note the batch's decisions as arrived. Return which are new, and how many were dropped.

    One made by `too_old` is dropped, since its reward may have been purged. So is one that a failed
    sync may have recorded, if the proof of that may have been purged since.
    """
    own, times, numbered = (
        numbers.of(batch.worker),
        *(batch.decisions[n] for n in ("time", "number")),
    )
    attempt, first = batch.attempt, int(numbered[0])
    unproven_to = attempt.end if attempt is not None and attempt.entry <= purged_entry else 0
    new: slice | NDArray[np.bool_] = slice(None)
    spans, dropped = [(first, first + len(times))], 0  # A queue numbers them without gaps.
    if first < max([unproven_to, *own.arrived.bounds[-1:]]) or times.min() <= too_old:
        unseen, doubtful = (
            ~own.arrived.holds(numbered),
            (times <= too_old) | (numbered < unproven_to),
        )
        new, dropped = unseen & ~doubtful, int(np.count_nonzero(unseen & doubtful))
        spans = [(first + start, first + end) for start, end in runs(new) if new[start]]
    if spans:
        numbers.to_change(batch.worker).latest = max(own.latest, int(times[new].max()))
    for span in spans:
        own.arrived.add(*span)
        own.open.add(*span)
    return new, dropped


def without_doubtful(
    numbers: Numbers, rewards: Records, places: NDArray[np.intp], purged_through: int
) -> NDArray[np.intp]:
    """Leave out the places of the rewards whose decisions have closed, and may have been purged.

    A repeat of those would not show. A worker brings them if its retention is longer than the one
    by which the store has purged.
    """
    old = places[rewards["time"][places] <= purged_through]
    if not len(old):
        return places
    decisions = rewards[["worker", "number"]][old].tolist()
    is_closed = [n in numbers.of(w).arrived and n not in numbers.of(w).open for w, n in decisions]
    return np.setdiff1d(places, old[is_closed])


def new_rewards(numbers: Numbers, earliest: EarliestRewards, rewards: Records) -> NewRewards:
    """Keep each reward that counts, and sort out those that need more."""
    offers = rewards[["worker", "number", "event", "received", "value"]].tolist()
    earliest.fetch(page_of(worker, number) for worker, number, *_ in offers)
    closed: dict[tuple[int, int], tuple[int, float]] = {}  # a reward's index, and the old value
    unmatched, fresh, loaded = [], [], rewards["loaded"].tolist()
    for i, offer in enumerate(offers):
        worker, number = offer[:2]
        maker = numbers.of(worker)
        if number not in maker.arrived:
            unmatched.append(i)
        elif number not in maker.open and earliest.is_whole(worker, number):
            closed.setdefault((worker, number), (i, earliest.of(worker, number)))
        # A warehouse may repeat a live reward with an earlier time, which only its value shows.
        before = earliest.of(worker, number) if loaded[i] else None
        if earliest.offer(*offer) and (before is None or before != earliest.of(worker, number)):
            fresh.append(i)
    changes = [(i, old, earliest.of(*decision)) for decision, (i, old) in closed.items()]
    changes = [(i, old, new) for i, old, new in changes if new != old]
    late = rewards[[i for i, _, _ in changes]]
    late["value"] = [new for _, _, new in changes]
    return NewRewards(late, np.array([old for _, old, _ in changes]), unmatched, rewards[fresh])
