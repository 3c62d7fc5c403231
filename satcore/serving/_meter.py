"""What a worker publishes for the metrics, and what the workers of one server come to together."""

import logging
import math
import threading
from collections.abc import Mapping, Sequence

import numpy as np

from satcore._core.serving.queue import COUNTER_NAMES, WorkQueue
from satcore.serving._board import Board, board_for
from satcore.serving._ledger.head import Head
from satcore.serving._reports import Health

# The queue keeps the first figures up to date at every request. A sync writes the others.
_QUEUED = "queued_decisions", "queued_rewards"
_OF_SYNCS = "lost_decisions", "lost_rewards", "syncs", "seconds_syncing", "failures"
_OF_DEPLOYMENT = "founded", "closed", "gains", "losses", "changes"  # as its head has them
_NAMES = *COUNTER_NAMES, *_OF_SYNCS, *_OF_DEPLOYMENT, "damaged", "synced_at", "clock_offset"


class Meter:
    """One process's seat on its server's board. `subject` is None for a store in memory."""

    def __init__(self, queue: WorkQueue, subject: Sequence[str] | None, now: float) -> None:
        self._queue, self._lock, self._board = queue, threading.Lock(), Board(len(_NAMES))
        try:
            if subject is not None:
                self._board = board_for(subject, len(_NAMES))
        except OSError as error:  # a request must not fail for the sake of the metrics
            logging.getLogger("satcore.serving").error(
                "the metrics cover only this process, until TMPDIR names a usable folder: %s", error
            )
        self._own, self._has_left = self._board.own, False
        self._earlier = dict(zip(_NAMES, self._own.tolist(), strict=True))  # of the seat's last
        self._write({"synced_at": now, "clock_offset": 0})
        queue.count_in(self._own[: len(COUNTER_NAMES)])

    def publish(self, health: Health, syncs: tuple[int, float, int], head: Head | None) -> None:
        """Write this worker's figures. `syncs` has their number, their seconds and the failures.

        `head` is None until a sync of this process has succeeded.
        """
        own = health.lost_decisions, health.lost_rewards, *syncs
        figures = dict(zip(_OF_SYNCS, own, strict=True), clock_offset=health.clock_offset)
        if head is not None and health.last_sync is not None:
            figures["synced_at"] = health.last_sync
            figures |= {name: getattr(head, name) for name in (*_OF_DEPLOYMENT, "damaged")}
        self._write(figures)

    def _write(self, figures: Mapping[str, float]) -> None:
        with self._lock:
            for name, value in figures.items() if not self._has_left else ():
                earlier = self._earlier[name] if name in _OF_SYNCS else 0
                self._own[_NAMES.index(name)] = earlier + value

    def leave(self) -> None:
        """Hand the seat on to a later worker."""
        with self._lock:
            if not self._has_left:
                self._has_left = True
                self._queue.count_in(np.zeros(len(COUNTER_NAMES)))
                self._board.leave()

    def of_server(self) -> dict[str, float]:
        """Give the figures of all the server's workers together.

        The counters add up, with those of the workers that have ended. The deployment's are the
        latest that any worker has seen, and are left out until one has. `synced_at` and
        `clock_offset` are the worst among the living workers.
        """
        with self._lock:
            seats = self._board.read()
        every = dict(zip(_NAMES, seats.figures.T, strict=True))
        living = dict(zip(_NAMES, seats.figures[seats.is_taken].T, strict=True))
        found = {name: every[name].sum() for name in (*COUNTER_NAMES, *_OF_SYNCS)}
        found |= {name: living[name].sum() for name in _QUEUED}
        if founded := every["founded"].max(initial=0):
            # A deployment that was started afresh counts from 0 again.
            found |= {n: every[n][every["founded"] == founded].max() for n in _OF_DEPLOYMENT}
        found["damaged"] = living["damaged"].max(initial=0)
        found["synced_at"] = living["synced_at"].min(initial=math.inf)
        found["clock_offset"] = max(living["clock_offset"], key=abs, default=0.0)
        return {name: float(value) for name, value in found.items()}
