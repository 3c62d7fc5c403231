"""Lets requests have the GIL soon while a sync runs in another thread.

A thread that wakes up waits for Python's switch interval, by default 5 ms, before it asks the
running one to stop. So that interval is short for as long as a sync lasts.

That is not enough. NumPy lets go of the GIL for a microsecond at a time, which is too short for a
waiting thread to take it, and yet starts its interval anew. So a sync also sleeps now and then.
"""

import math
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

SYNC_THREAD = "satcore-sync"
_SHORT = 2**-13  # seconds, or about 0.12 ms
_SLEEP = 2e-5  # seconds, which the operating system rounds up
_WORK_FOR_A_SLEEP = 4  # A sync works that many times as long as its shortest sleep has taken.

_usual: list[float] = []  # the program's own interval, while it has been shortened


class _Pace(threading.local):
    next_sleep = shortest_sleep = math.inf


_pace = _Pace()


@contextmanager
def yielding_soon() -> Iterator[None]:
    """Do nothing unless another thread could make a request."""
    own = threading.current_thread()
    if all(each is own or each.name == SYNC_THREAD for each in threading.enumerate()):
        yield
        return
    if (interval := sys.getswitchinterval()) > _SHORT:
        _usual[:] = [interval]
        sys.setswitchinterval(_SHORT)
    try:
        _pace.next_sleep = time.perf_counter() + _SHORT
        yield
    finally:
        _pace.next_sleep = math.inf
        # If the program has set another interval meanwhile, that stands.
        for interval in _usual[:]:
            if abs(sys.getswitchinterval() - _SHORT) < 2e-6:
                sys.setswitchinterval(interval)
        _usual.clear()


def give_way() -> None:
    """Sleep for a moment, if this thread's sync has not done so for a while."""
    if (start := time.perf_counter()) > _pace.next_sleep:
        time.sleep(_SLEEP)
        end = time.perf_counter()
        _pace.shortest_sleep = min(_pace.shortest_sleep, end - start)
        _pace.next_sleep = end + _WORK_FOR_A_SLEEP * _pace.shortest_sleep


def giving_way(items: Iterable[T]) -> Iterator[T]:
    for each in items:
        give_way()
        yield each
