"""Keeps a worker's time in step with the deployment's, whatever its own clock says.

By default that is the store's clock: a server's, or the machine's own for SQLite.

A caller's `clock` may run at any pace, so only the other workers can correct it. The entries that
a worker reads were written between its last sync and this one. One that is dated outside that span
shows by how much the two clocks differ. The worker follows the median of the clocks, its own
included. Of two middle ones it takes the earlier, since going back loses no reward.
"""

import time
from collections.abc import Mapping
from statistics import median_low
from typing import Any, NamedTuple

from satcore._core.serving.worker import WorkerCore
from satcore.serving._stores.protocol import FOREVER, Transaction

_NEAR_THE_STORE = 500_000  # the microseconds by which a clock may differ from it and be left alone


def tolerance(window: int) -> int:
    """The microseconds by which clocks may differ and be left alone."""
    return max(2_000_000, window // 8)


class Reading(NamedTuple):
    """The time of one sync.

    Attributes:
        now: The deployment's time.
        latest: Any later time came from a wrong clock. It is FOREVER until this clock has stood
            for a window.
        compared: Whether this worker has had a chance to compare its clock.
        is_proven: Whether this clock may end a test, or decay a count. A caller's clock that
            starts ahead of the deployment may not, until it has been compared or has run a while.
    """

    now: int
    latest: int
    compared: bool
    is_proven: bool = True


class FleetClock:
    """Reads and corrects a core's time. `is_given` says whether its clock is the caller's."""

    def __init__(self, core: WorkerCore[Any], window: int, *, is_given: bool) -> None:
        self.read, self._core, self._window, self._is_given = core.now, core, window, is_given
        self._last: int | None = None
        self._steady_since, self._is_proven = 0, not is_given
        self._skews: dict[int, tuple[int, int]] = {}  # by worker: its lead, and when that was seen

    def follow(self, store: Transaction) -> None:
        """Take the time of the store's server, unless the clock is the caller's."""
        if self._is_given or store.time is None:
            return
        # The server read its clock at some moment since the transaction was begun.
        least, offset = store.time - self.read(), self._core.offset
        most = least + round(1e6 * (time.monotonic() - store.begun_at))
        for shift in (-offset, 0, least):
            if least - _NEAR_THE_STORE <= shift <= most + _NEAR_THE_STORE:
                if shift:
                    self._core.shift_time(shift)
                return

    def compare(self, times: Mapping[int, int], known: int) -> Reading:
        """Correct the time, given that of each other worker that has synced since the last call.

        `known` is the time that the deployment has reached.
        """
        now, last, slack = self.read(), self._last, tolerance(self._window)
        if not self._is_given:
            return Reading(now, now + self._window + slack, compared=True)
        if last is None or now < last - slack:
            self._steady_since = now
        if last is not None:
            early, late = sorted((last, now))
            for worker, theirs in times.items():
                self._skews[worker] = theirs - min(max(theirs, early), late), now
            recent = self._skews.items()
            self._skews = {w: each for w, each in recent if abs(now - each[1]) <= self._window}
            shift = median_low([0, *(skew for skew, _ in self._skews.values())])
            if abs(shift) > slack:
                self._core.shift_time(shift)
                self._steady_since = now = now + shift
                self._skews = {w: (s - shift, seen + shift) for w, (s, seen) in self._skews.items()}
        self._last = now
        is_steady = now - self._steady_since >= self._window
        latest = now + self._window + slack if is_steady else FOREVER
        self._is_proven |= (
            bool(self._skews) or now <= known + slack or now - self._steady_since > slack
        )
        return Reading(now, latest, last is not None, self._is_proven)
