"""Keeps a worker's time in step with the other workers', whatever its own clock says.

The entries that a worker reads were written between its last sync and this one. One that is dated
outside that span shows by how much the two clocks differ. The worker follows the median of the
clocks, its own included. Of two middle ones it takes the earlier, since going back loses no reward.
"""

from collections.abc import Callable, Mapping
from statistics import median_low
from typing import NamedTuple

from satcore.serving._stores.protocol import FOREVER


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
    """

    now: int
    latest: int
    compared: bool


class FleetClock:
    """`read` gives the worker's time, and `shift` corrects it by some microseconds."""

    def __init__(self, read: Callable[[], int], shift: Callable[[int], None], window: int) -> None:
        self.read, self._shift, self._window = read, shift, window
        self._last: int | None = None
        self._steady_since = 0
        self._skews: dict[int, tuple[int, int]] = {}  # by worker: its lead, and when that was seen

    def compare(self, times: Mapping[int, int]) -> Reading:
        """Correct the time, given that of each other worker that has synced since the last call."""
        now, last, slack = self.read(), self._last, tolerance(self._window)
        if last is None or now < last - slack:
            self._steady_since = now
        if last is not None:
            early, late = sorted((last, now))
            for worker, time in times.items():
                self._skews[worker] = time - min(max(time, early), late), now
            recent = self._skews.items()
            self._skews = {w: each for w, each in recent if abs(now - each[1]) <= self._window}
            shift = median_low([0, *(skew for skew, _ in self._skews.values())])
            if abs(shift) > slack:
                self._shift(shift)
                self._steady_since = now = now + shift
                self._skews = {w: (s - shift, seen + shift) for w, (s, seen) in self._skews.items()}
        self._last = now
        is_steady = now - self._steady_since >= self._window
        latest = now + self._window + slack if is_steady else FOREVER
        return Reading(now, latest, last is not None)
