"""Reads a whole deployment of any format version, and never writes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from satcore._core.serving.queue import DECISION, REWARD
from satcore.serving._ledger import replica as replicas
from satcore.serving._ledger import version1
from satcore.serving._ledger.batch import SyncBatch
from satcore.serving._ledger.clock import Reading
from satcore.serving._ledger.head import read_meta
from satcore.serving._ledger.ledger import retried
from satcore.serving._ledger.record import Recorded, Recorder
from satcore.serving._ledger.replica import OutOfDateError, Replica
from satcore.serving._ledger.rows import OPEN
from satcore.serving._ledger.scheme import Scheme
from satcore.serving._settings import Settings
from satcore.serving._stores.protocol import FOREVER, Store, Transaction


def read_only(
    store: Store, now: int, scheme_of: Callable[[Settings], Scheme]
) -> tuple[Replica, int] | None:
    """Give a deployment with the time of its last change, or None if the store has none such.

    The windows that have closed by `now` count, even if no worker was left to close them.
    """
    return retried(store, partial(_read, store, now, scheme_of))


def _read(
    store: Store, now: int, scheme_of: Callable[[Settings], Scheme]
) -> tuple[Replica, int] | None:
    meta = store.read(read_meta)
    if meta is None:
        return None
    scheme = scheme_of(meta.settings)
    if meta.head is None:
        meta = meta._replace(settings=meta.settings.with_columns(scheme.columns))
        try:
            return store.read(lambda reader: version1.read(reader, meta))
        except (ValueError, KeyError):
            latest = store.read(read_meta)
            if latest is not None and latest.head is not None:
                raise OutOfDateError from None  # a worker has migrated it meanwhile
            raise
    replica, time = replicas.load(store, None, scheme.columns, scheme.load), meta.head.time
    if (closing := store.read(partial(_close_windows, replica, scheme, now))) is not None:
        replica.apply(closing.entries, closing.head, closing.catalogue)
        time = closing.head.time
    for accumulator in scheme.accumulators:
        accumulator.load_rest(store, replica)
    return replica, time


def _close_windows(
    replica: Replica, scheme: Scheme, now: int, store: Transaction
) -> Recorded | None:
    """Work out the sync that would close the windows that are due, without committing it.

    It gives None if none is due, or if a worker has synced meanwhile and so closes them itself.
    """

    def is_overtaken() -> bool:
        meta = read_meta(store)
        return meta is None or meta.head is None or meta.head.token != replica.token

    meta, window = read_meta(store), replica.settings.window
    due = store.timed(OPEN, now - window)
    if meta is None or meta.head is None or not due or is_overtaken():
        return None
    time = max(meta.head.time, max(due.values()) + window)
    nothing = SyncBatch(0, np.zeros(0, DECISION), np.zeros(0, REWARD), {})
    reading = Reading(time, FOREVER, compared=False)
    recorder = Recorder(store, meta.head, replica, replica.settings, scheme, nothing, reading)
    try:
        recorded = recorder.record(meta.head.retention)
    except ValueError:
        if is_overtaken():  # the rows only seemed damaged, as they differed in age
            return None
        raise
    finally:
        store.discard_changes()
    return None if is_overtaken() else recorded
