"""A worker's background thread, through forks, and its closing."""

import threading
import weakref
from collections.abc import Callable

from satcore._core.serving.worker import WorkerCore
from satcore.serving._syncer import Syncer, logger


class Lifecycle:
    """`pause` is the seconds between background syncs, or None for no thread."""

    def __init__(self, core: WorkerCore, syncer: Syncer, pause: float | None) -> None:
        self._core, self._syncer, self.pause = core, syncer, pause
        self._threads: dict[int, _Background] = {}  # by worker: a fork leaves the parent's dead
        self._flushed = False
        self._start_thread(at_once=False)
        # A forked child that never serves needs no thread. The core must not keep this alive.
        start = weakref.WeakMethod(self._start_thread)
        core.on_first_use = lambda: None if (method := start()) is None else method(at_once=True)

    def _start_thread(self, *, at_once: bool) -> None:
        state = self._syncer.state
        with state.edit_lock:
            worker = state.queue.worker
            if self.pause is not None and worker not in self._threads and not self._core.closed:
                self._threads[worker] = _Background(self._syncer.sync, self.pause, at_once=at_once)

    def pause_until_used(self) -> None:
        """Stop the background thread, until a request, an edit or a sync starts it again."""
        state = self._syncer.state
        with state.edit_lock:
            thread = self._threads.pop(state.queue.worker, None)
            self._core.awaits_first_use |= thread is not None
        if thread is not None:
            thread.stop()

    def close(self) -> None:
        """Stop serving, and sync until nothing is queued. If that raises, call it again."""
        state = self._syncer.state
        with state.edit_lock:
            self._core.closed = True
        if (thread := self._threads.get(state.queue.worker)) is not None:
            thread.stop()
        with state.sync_lock:
            try:
                while not self._flushed or self._syncer.has_work():
                    self._syncer.sync()
                    self._flushed = True
            finally:
                self._syncer.ledger.store.close()


class _Background:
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
