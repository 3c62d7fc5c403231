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

    late: Records  # the new earliest rewards of decisions that have closed already
    displaced: NDArray[np.float64]  # the value with which each of those decisions was counted
    unmatched: Records  # those whose decisions have not arrived


def new_decisions(
    numbers: Numbers, batch: SyncBatch, too_old: int, purged_entry: int
) -> tuple[Records, int]:
    """Note the batch's decisions as arrived. Return the new ones, and how many were dropped.

    One made by `too_old` is dropped, since its reward may have been purged. So is one that a failed
    sync may have recorded, if the proof of that may have been purged since.
    """
    decisions = batch.decisions
    if not len(decisions):
        return decisions, 0
    unseen = ~numbers.of(batch.worker).arrived.holds(decisions["number"])
    doubtful = decisions["time"] <= too_old
    if batch.attempt is not None and batch.attempt.entry <= purged_entry:
        doubtful |= decisions["number"] < batch.attempt.end
    new = decisions.compress(unseen & ~doubtful)
    if len(new):
        own = numbers.to_change(batch.worker)
        own.latest = max(own.latest, int(new["time"].max()))
        for start, end in runs(new["number"] - np.arange(len(new))):
            first = int(new["number"][start])
            own.arrived.add(first, first + end - start)
            own.open.add(first, first + end - start)
    return new, int(np.count_nonzero(unseen & doubtful))


def new_rewards(numbers: Numbers, earliest: EarliestRewards, rewards: Records) -> NewRewards:
    """Keep each reward that is its decision's earliest, and sort out those that need more."""
    offers = rewards[["worker", "number", "received", "value"]].tolist()
    earliest.fetch(page_of(worker, number) for worker, number, *_ in offers)
    late, displaced, unmatched = [], [], []
    for i, (worker, number, received, value) in enumerate(offers):
        before = earliest.offer(worker, number, received, value)
        maker = numbers.of(worker)
        if number not in maker.arrived:
            unmatched.append(i)
        elif before is not None and number not in maker.open:
            late.append(i)
            displaced.append(before)
    return NewRewards(rewards[late], np.array(displaced), rewards[unmatched])
