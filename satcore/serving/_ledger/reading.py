"""Reads a whole deployment of any format version, and never writes."""

from collections.abc import Callable
from functools import partial

from satcore.serving._ledger import replica as replicas
from satcore.serving._ledger import rows, version1
from satcore.serving._ledger.batch import SyncBatch
from satcore.serving._ledger.clock import Reading
from satcore.serving._ledger.head import read_meta
from satcore.serving._ledger.link import retried
from satcore.serving._ledger.record import Recorded, Recorder
from satcore.serving._ledger.replica import Replica
from satcore.serving._ledger.rows import INBOX, OPEN
from satcore.serving._ledger.scheme import Scheme
from satcore.serving._settings import Settings
from satcore.serving._stores.protocol import FOREVER, OutOfDateError, Store, Transaction


def read_only(
    store: Store, now: int | None, scheme_of: Callable[[Settings], Scheme]
) -> tuple[Replica, int] | None:
    """Give a deployment with the time of its last change, or None if the store has none such.

    The windows that have closed by now count, even if no worker was left to close them. `now` is
    for a store without a clock; with None, no window is closed. It does without any damaged rows,
    which the replica lists.
    """
    return retried(store, partial(_read, store, now, scheme_of))


def _read(
    store: Store, now: int | None, scheme_of: Callable[[Settings], Scheme]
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
    closing = None if now is None else store.read(partial(_close_windows, replica, scheme, now))
    if closing is not None:
        replica.apply(closing.entries, closing.head, closing.catalogue)
        time = closing.head.time
    for accumulator in scheme.accumulators:
        accumulator.load_rest(store, replica)
    return replica, time


def _close_windows(
    replica: Replica, scheme: Scheme, now: int, store: Transaction
) -> Recorded | None:
    """Work out the fold that would take all that waits, without committing it.

    It gives None if nothing waits, or if a worker has folded meanwhile and so does that itself.
    """

    def is_overtaken() -> bool:
        meta = read_meta(store)
        return meta is None or meta.head is None or meta.head.token != replica.token

    window, now = replica.settings.window, store.time or now
    due = replica.head.closed_by(now) - window
    waiting = rows.timed(store, OPEN, due, most=1) | rows.timed(store, INBOX, FOREVER, most=1)
    if not waiting or is_overtaken():
        return None
    nothing = SyncBatch(0, replica.head.retention)
    reading = Reading(max(now, replica.head.time), FOREVER, compared=False, is_proven=False)
    try:
        recorded = Recorder(store, replica, replica.settings, scheme, nothing, reading).record(
            FOREVER
        )
    except (ValueError, KeyError):
        if is_overtaken():  # the rows only seemed damaged, as they differed in age
            return None
        raise
    if is_overtaken():
        return None
    replica.damage |= store.damage
    return recorded
