"""The thread that syncs."""

import logging
import threading
import weakref
from collections.abc import Callable

logger = logging.getLogger("satcore.serving")


class Background:
    """Calls a bound method again and again, but does not keep its object alive."""

    def __init__(self, sync: Callable[[], object], seconds: float, *, at_once: bool) -> None:
        stop = self._stop = threading.Event()
        self._sync = weakref.WeakMethod(sync, lambda _: stop.set())
        self._seconds = min(seconds, threading.TIMEOUT_MAX)
        self._thread = threading.Thread(
            target=self._run, args=(at_once,), name="satcore-sync", daemon=True
        )
        self._thread.start()

    def _run(self, at_once: bool) -> None:
        while not self._stop.wait(0 if at_once else self._seconds):
            at_once = False
            self._try_to_sync()

    def _try_to_sync(self) -> None:
        try:
            if (sync := self._sync()) is not None:
                sync()
        except Exception as error:
            unforeseen = not isinstance(error, OSError | ValueError)
            logger.warning("a sync failed, and will be retried: %s", error, exc_info=unforeseen)

    def stop(self) -> None:
        self._stop.set()
        if self._thread is not threading.current_thread():
            self._thread.join()
