"""Decides whether a sync folds, or only appends its batch to the inbox and reads.

While a deployment has few workers, every sync folds if it can, and so sees its own work at once.
Once it is *crowded*, a worker folds only if nobody has since its own last sync. That makes about
one fold in each period, however many workers there are, and needs no leader and no timer.
"""

from collections.abc import Collection
from enum import IntEnum

from satcore.serving._ledger.clock import tolerance
from satcore.serving._ledger.head import Head
from satcore.serving._ledger.replica import CROWD, Replica

LATELY = 10_000_000  # A CROWD of workers within this time makes a deployment crowded for as long.


class Effort(IntEnum):
    """How much a sync does for the other workers."""

    LEAST = 0  # It is on a request or at the exit, so it leaves any backlog to them.
    USUAL = 1
    MOST = 2  # It was called for. If it brings nothing, it is after their work, and so folds that.


def note_workers(head: Head, replica: Replica, in_the_inbox: Collection[int]) -> None:
    """Let a fold's head tell whether the deployment is crowded."""
    recent = {worker for worker, time in replica.writers.items() if head.time - time < LATELY}
    if len(recent.union(in_the_inbox)) >= CROWD:
        head.crowded_until = head.time + LATELY


def is_crowded(head: Head, now: int, window: int) -> bool:
    """A head from the future was written by a wrong clock, which must not do all the folding."""
    return head.time - tolerance(window) <= now < head.crowded_until
