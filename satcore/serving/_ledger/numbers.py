"""Which of each worker's decisions have reached the store, and which of them are still open.

A worker numbers its decisions in order, so both sets are a few ranges.
"""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from satcore.serving._ledger import rows
from satcore.serving._ledger.rows import NUMBERS
from satcore.serving._stores.protocol import NEVER, Transaction


@dataclass
class Ranges:
    """A set of integers. Its bounds ascend: a start, the end that is left out, the next start..."""

    bounds: list[int] = field(default_factory=list)

    def __contains__(self, number: int) -> bool:
        return bisect_right(self.bounds, number) % 2 == 1

    def holds(self, numbers: NDArray[np.int64]) -> NDArray[np.bool_]:
        places = np.array(self.bounds, np.int64).searchsorted(numbers, "right")
        inside: NDArray[np.bool_] = places % 2 == 1
        return inside

    def add(self, start: int, end: int) -> None:
        self._set(start, end, inside=True)

    def remove(self, start: int, end: int) -> None:
        self._set(start, end, inside=False)

    def _set(self, start: int, end: int, *, inside: bool) -> None:
        """Drop the bounds from start to end, and put one at each side on which the set changes."""
        left, right = bisect_left(self.bounds, start), bisect_right(self.bounds, end)
        inside_before, inside_after = left % 2 == 1, right % 2 == 1
        bounds = []
        if inside_before != inside:
            bounds.append(start)
        if inside_after != inside:
            bounds.append(end)
        self.bounds[left:right] = bounds


@dataclass
class WorkerNumbers:
    """One worker's row.

    Attributes:
        arrived: The decisions that have reached the store.
        open: Those of them that wait for their window to close.
        edits: How many of its edits, such as `add_arms`, have been made.
        latest: The latest time of its decisions.
        entry: The last entry of the journal that changed this row.
    """

    arrived: Ranges = field(default_factory=Ranges)
    open: Ranges = field(default_factory=Ranges)
    edits: int = 0
    latest: int = NEVER
    entry: int = 0


class Numbers:
    """The workers' rows that one transaction reads and changes."""

    def __init__(self, store: Transaction) -> None:
        self._store = store
        self._rows: dict[int, WorkerNumbers] = {}
        self._changed: set[int] = set()

    def fetch(self, workers: Iterable[int]) -> None:
        """Read the rows of these workers together, which saves a round trip for each."""
        unread = list(set(workers) - self._rows.keys())
        found = rows.get(self._store, NUMBERS, [f"{worker:x}" for worker in unread])
        for worker, contents in zip(unread, found, strict=True):
            self._rows[worker] = WorkerNumbers()
            if contents is not None:
                arrived, open, *rest = json.loads(contents)
                self._rows[worker] = WorkerNumbers(Ranges(arrived), Ranges(open), *rest)

    def of(self, worker: int) -> WorkerNumbers:
        if worker not in self._rows:
            self.fetch([worker])
        return self._rows[worker]

    def to_change(self, worker: int) -> WorkerNumbers:
        self._changed.add(worker)
        return self.of(worker)

    def write(self, entry: int, time: int) -> None:
        """Write the changed rows. Their retention counts from `time`, or from a later decision."""
        for worker in self._changed:
            row = self._rows[worker]
            fields = row.arrived.bounds, row.open.bounds, row.edits, row.latest, entry
            contents = json.dumps(fields).encode()
            rows.put(self._store, NUMBERS, f"{worker:x}", contents, max(time, row.latest))
