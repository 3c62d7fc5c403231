"""A worker's life in each process: its first load, its background thread and its last sync."""

import atexit
import multiprocessing.util
import os
import threading
import time
import weakref
from contextlib import suppress
from typing import Any

from satcore._core.serving.worker import WorkerCore
from satcore.serving._ledger.crowding import Effort
from satcore.serving._stores.protocol import StoreError
from satcore.serving._switching import SYNC_THREAD
from satcore.serving._syncer import Syncer, logger

FIRST_WAIT = 3.0  # the seconds for which a worker's first answer waits for the store
LAST_WAIT = 5.0  # those for which an exiting process does, for all its workers together


class Lifecycle:
    """Nothing is opened or started until the worker is first used in a process.

    So a server may fork it, and a race may take it as a template. `pause` is the seconds between
    background syncs, or None. `owner` is the public object, which this does not keep alive.
    """

    def __init__(
        self, owner: object, core: WorkerCore[Any], syncer: Syncer, pause: float | None
    ) -> None:
        self._core, self._syncer, self.pause = core, syncer, pause
        self._threads: dict[int, _Background] = {}  # by worker: a fork leaves the parent's dead
        self._flushed = False
        core.on_first_use = self._load_before_answering
        weakref.finalize(owner, self._abandon).atexit = False

    def start(self) -> "_Background | None":
        """Start this process's thread, unless it has one or needs none, and give it."""
        state, is_private = self._syncer.state, self._syncer.ledger.store.salt is not None
        with state.edit_lock:
            worker = state.queue.worker
            if worker not in self._threads and not self._core.closed:
                self._syncer.publish_metrics()
                if self.pause is not None or not is_private:
                    self._threads[worker] = _Background(self._syncer, self.pause, is_private)
            return self._threads.get(worker)

    def load(self) -> None:
        """Have the worker try the store once in this process, and wait a few seconds for that."""
        state, store = self._syncer.state, self._syncer.ledger.store
        if self._core.closed or not self._core.awaits_first_use:
            return
        thread = self.start()
        if not state.has_tried.is_set() and store.salt is not None:
            self._syncer.sync(Effort.MOST)  # a store in memory is never away
        elif not state.has_tried.is_set() and thread is not None:
            state.has_tried.wait(thread.sync_at_once() + FIRST_WAIT - time.monotonic())

    def _load_before_answering(self) -> None:
        """Load, and refuse to serve a deployment in which this worker's decisions cannot count."""
        self.load()
        state = self._syncer.state
        if (error := state.mismatch) is not None:
            raise type(error)(*error.args)
        with state.edit_lock:
            is_first, self._core.awaits_first_use = self._core.awaits_first_use, False
        if is_first and state.syncs == state.failures:
            logger.warning(
                "this worker has not loaded from %s, so it serves without what the others have "
                "learned and changed; its work is queued until the store answers",
                self._syncer.ledger.store,
            )

    def stop_if_unused(self) -> None:
        """Stop the thread that an edit has started, so that a template's edits reach no store."""
        state = self._syncer.state
        with state.edit_lock:
            is_used = state.has_tried.is_set() or not self._core.awaits_first_use
            thread = None if is_used else self._threads.pop(state.queue.worker, None)
        if thread is not None:
            thread.stop()

    def close(self) -> None:
        """Stop serving, and sync until nothing is queued. If that raises, call it again."""
        state = self._syncer.state
        with state.edit_lock:
            self._core.closed = True
        try:
            with state.sync_lock:
                if not self._flushed:
                    self._syncer.sync(Effort.USUAL)
                    self._flushed = True
                self._syncer.flush()
            # After a failure the thread stays, so that the work can still be carried at exit.
            if (thread := self._threads.get(state.queue.worker)) is not None:
                thread.stop()
        finally:
            with state.sync_lock:
                self._syncer.ledger.store.close()
        self._syncer.retire()

    def _abandon(self) -> None:
        """Let the thread end, now that the program has dropped the worker without closing it."""
        self._core.on_first_use = None
        for thread in list(self._threads.values()):
            thread.abandon()


class _Background:
    """A thread that syncs after each pause or when asked, and once more when the process exits.

    It runs that last sync itself, since a closing interpreter starts no thread, and the exit must
    not wait for a silent store for longer than `LAST_WAIT`.
    """

    def __init__(self, syncer: Syncer, pause: float | None, is_private: bool) -> None:
        self._syncer, self._is_private = syncer, is_private
        self._pause = None if pause is None else min(pause, threading.TIMEOUT_MAX)
        self._wake, self._asked_at = threading.Event(), float("inf")
        self._is_stopped = self._is_abandoned = self._is_exiting = False
        self.process = os.getpid()
        self._thread = threading.Thread(target=self._run, name=SYNC_THREAD, daemon=True)
        with suppress(RuntimeError):  # the interpreter is closing
            self._thread.start()
            _register(self)

    def sync_at_once(self) -> float:
        """Ask for the first sync, and give the time at which that was first done."""
        if self._asked_at == float("inf"):
            self._asked_at = time.monotonic()
            self._wake.set()
        return self._asked_at

    def _run(self) -> None:
        try:
            while self._take_turn():
                pass
        finally:
            _running.discard(self)

    def _take_turn(self) -> bool:
        """Wait, and sync. Return whether the thread goes on."""
        if self._wake.wait(self._pause):
            self._wake.clear()
        is_exiting, is_abandoned = self._is_exiting, self._is_abandoned
        if self._is_stopped or (self._is_private and (is_exiting or is_abandoned)):
            return False
        if is_abandoned and not is_exiting and self._pause is None:
            return self._syncer.has_work()  # which waits for the exit, as no other sync is wanted
        if is_exiting or is_abandoned:
            error = self._try_to_sync(is_last=True)
            return not is_exiting and isinstance(error, StoreError)
        self._try_to_sync(is_last=False)
        return True

    def _try_to_sync(self, *, is_last: bool) -> Exception | None:
        try:
            if is_last:
                self._syncer.flush()
                self._syncer.retire()
                with self._syncer.state.sync_lock:
                    self._syncer.ledger.store.close()
            else:
                self._syncer.sync(Effort.USUAL)
        except Exception as error:
            unforeseen = not isinstance(error, OSError | ValueError)
            outcome = "" if self._is_exiting else ", and will be retried"
            logger.warning("a sync failed%s: %s", outcome, error, exc_info=unforeseen)
            return error
        return None

    def stop(self) -> None:
        self._is_stopped = True
        self._end()
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join()

    def abandon(self) -> None:
        """End once the queued work has reached the store."""
        self._is_abandoned = True
        self._end()

    def _end(self) -> None:
        if self.process == os.getpid():  # another's lock may have been held at the fork
            self._wake.set()

    def begin_exit(self) -> None:
        self._is_exiting = self._syncer.state.is_leaving = True
        self._end()

    def await_exit(self, deadline: float) -> None:
        self._thread.join(max(deadline - time.monotonic(), 0))
        if not self._is_private and self._syncer.has_work():
            health = self._syncer.health()
            logger.error(
                "the process exits without reaching %s: %d decisions, %d rewards and %d changes "
                "are lost",
                self._syncer.ledger.store,
                *(health.queued_decisions, health.queued_rewards, len(self._syncer.edits)),
            )


_running: set[_Background] = set()
_hooked: set[int] = set()  # the children of multiprocessing that have their hook


def _register(thread: _Background) -> None:
    """Have a thread sync at exit. A child of multiprocessing skips atexit, and has other hooks."""
    _running.add(thread)
    if multiprocessing.parent_process() is not None and thread.process not in _hooked:
        _hooked.add(thread.process)
        multiprocessing.util.Finalize(None, _sync_at_exit, exitpriority=0)


@atexit.register
def _sync_at_exit() -> None:
    threads = [thread for thread in _running.copy() if thread.process == os.getpid()]
    deadline = time.monotonic() + LAST_WAIT
    _running.difference_update(threads)
    for thread in threads:
        thread.begin_exit()
    for thread in threads:
        thread.await_exit(deadline)
