"""Lets requests have the GIL soon while a sync runs in another thread.

A thread that wakes up waits for Python's switch interval, by default 5 ms, before it asks the
running one to stop. So that interval is short for as long as a sync lasts.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SHORT = 2**-12  # seconds, or about 0.24 ms

_usual: list[float] = []  # the program's own interval, while it has been shortened


@contextmanager
def yielding_soon() -> Iterator[None]:
    if threading.active_count() > 1 and (interval := sys.getswitchinterval()) > _SHORT:
        _usual[:] = [interval]
        sys.setswitchinterval(_SHORT)
    try:
        yield
    finally:
        # If the program has set another interval meanwhile, that stands.
        for interval in _usual[:]:
            if abs(sys.getswitchinterval() - _SHORT) < 2e-6:
                sys.setswitchinterval(interval)
        _usual.clear()
