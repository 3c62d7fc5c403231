"""The rewards that a worker has carried to the store, and whose decisions have not arrived."""

from collections.abc import Collection, Mapping

import numpy as np

from satcore.serving._ledger.numbers import Ranges
from satcore.serving._ledger.rows import Records

_WAITING = np.dtype([("number", "<i8"), ("time", "<i8"), ("is_lost", "?")])


class UnmatchedRewards:
    """A reward is lost once its window has closed without its decision.

    It stops being lost if the decision still arrives within the retention, since it then counts.
    """

    def __init__(self, window: int, retention: int) -> None:
        self._window, self._retention = window, retention
        self._waiting: dict[int, Records] = {}  # by the worker that made their decisions
        self.lost = 0

    @property
    def workers(self) -> Collection[int]:
        return list(self._waiting)

    def update(self, arrived: Mapping[int, Ranges], new: Records, now: int) -> None:
        """Take in what a part of a sync has found."""
        for worker, numbers in arrived.items():
            waiting = self._waiting[worker]
            matched = numbers.holds(waiting["number"])
            self.lost -= int(np.count_nonzero(waiting["is_lost"][matched]))
            self._waiting[worker] = waiting[~matched]
            if matched.all():
                del self._waiting[worker]
        for worker in set(new["worker"].tolist()):
            self._add(worker, new[new["worker"] == worker], now)

    def count_lost(self, settled: int) -> int:
        """Give the number that are newly lost, now that the store has all from before that time."""
        newly_lost = 0
        for worker, waiting in list(self._waiting.items()):
            due = ~waiting["is_lost"] & (waiting["time"] <= settled - self._window)
            waiting["is_lost"] |= due
            newly_lost += int(np.count_nonzero(due))
            self._waiting[worker] = waiting[
                waiting["time"] > settled - self._window - self._retention
            ]
            if not len(self._waiting[worker]):
                del self._waiting[worker]
        self.lost += newly_lost
        return newly_lost

    def _add(self, worker: int, rewards: Records, now: int) -> None:
        added = np.zeros(len(rewards), _WAITING)
        added["number"], added["time"] = rewards["number"], np.minimum(rewards["time"], now)
        both = np.append(self._waiting.get(worker, added[:0]), added)
        self._waiting[worker] = both[np.unique(both["number"], return_index=True)[1]]
