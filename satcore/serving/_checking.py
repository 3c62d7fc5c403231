"""Verifies a whole deployment, and repairs it. Both can run beside its workers."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from satcore.serving._columns import Columns, Layout
from satcore.serving._deployment import unknown_name
from satcore.serving._kinds import scheme_of
from satcore.serving._ledger import damage, founding, rows, windows
from satcore.serving._ledger.batch import SyncBatch
from satcore.serving._ledger.catalogue import ALL_ARMS
from satcore.serving._ledger.clock import Reading
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.edits import Edit
from satcore.serving._ledger.head import Meta, read_meta, write_head
from satcore.serving._ledger.journal import Changes, add_up
from satcore.serving._ledger.link import retried
from satcore.serving._ledger.reading import read_only
from satcore.serving._ledger.record import Recorder
from satcore.serving._ledger.replica import Replica, load
from satcore.serving._ledger.rows import (
    JOURNAL,
    LOSSES,
    META,
    MODELS,
    OPEN,
    PAGES,
    Damage,
    DamageError,
    Place,
)
from satcore.serving._ledger.scheme import Scheme
from satcore.serving._stores.protocol import (
    FOREVER,
    KEYS_AT_ONCE,
    NEVER,
    OutOfDateError,
    Store,
    Transaction,
)

T = TypeVar("T")

_ROWS_AT_ONCE = 20  # that are read, of which some are large


class Findings(NamedTuple):
    """What is wrong with a deployment.

    Attributes:
        unmended: The damage that is still there.
        mended: That which has been mended since the last repair, by the key of its record.
        replica: The deployment, without what is damaged.
    """

    unmended: list[Damage]
    mended: dict[str, Damage]
    replica: Replica


def inspect(store: Store, name: str) -> Findings:
    """Read every row, and load the deployment as a worker would. It writes nothing."""
    if (loaded := read_only(store, None, scheme_of)) is None:
        raise unknown_name(store, name)
    return retried(store, partial(_inspect, store, loaded[0]))


def _inspect(store: Store, replica: Replica) -> Findings:
    if (meta := store.read(read_meta)) is None:
        raise OutOfDateError
    if meta.head is None:  # Format version 1 has no checksums, so loading it is the whole check.
        return Findings([], {}, replica)
    places = set(replica.damage)
    for table in rows.TABLES:
        keys = store.read(partial(rows.keys, table=table))
        for some in _in_groups(keys, _ROWS_AT_ONCE):
            places |= store.read(partial(_verify, table, some))
        if table == MODELS:  # An arm's row has no manifest, but its model knows how many there are.
            places |= {(MODELS, f"{key.partition(':')[0]}:0") for key in keys}
    find = partial(_confirmed, scheme_of(meta.settings))
    found = [
        each for some in _in_groups(sorted(places)) for each in store.read(partial(find, some))
    ]
    mended = store.read(lambda reader: dict(damage.recorded(reader)))
    return Findings(list(dict.fromkeys(found)), mended, replica)


def _confirmed(scheme: Scheme, places: Sequence[Place], store: Transaction) -> list[Damage]:
    """List what mending would find. Rows that differ in age can seem damaged."""
    found = damage.mend(scheme, places, store)
    if found and store.is_outdated():
        raise OutOfDateError
    return found


def _verify(table: str, keys: Sequence[str], store: Transaction) -> set[Place]:
    rows.get(store, table, [key for key in keys if (table, key) != (META, "settings")])
    manifest = rows.manifest_of(table)
    listed = zip(keys, store.get(manifest, keys), strict=True)
    found = {
        (manifest, k) for k, value in listed if value and not rows.verified(manifest, k, value)
    }
    return store.damage | found | ({(META, "settings")} if table == META else set())


def repair(store: Store, findings: Findings) -> dict[str, Damage]:
    """Mend what was found, and give all that has been mended, by the key of its record.

    Each step is a transaction that leaves the deployment whole, so it may be interrupted.
    """
    return retried(store, partial(_repair, store, [each[:2] for each in findings.unmended]))


def _repair(store: Store, places: list[Place]) -> dict[str, Damage]:
    scheme = scheme_of(store.transact(_upgrade, sets_up=True).settings)
    for some in _in_groups(places):
        store.transact(partial(damage.mend, scheme, some))
    mended = store.read(lambda reader: dict(damage.recorded(reader)))
    if any(each.table in (PAGES, JOURNAL, OPEN) for each in mended.values()):
        store.transact(partial(_recount, scheme, load(store, None, scheme.columns, scheme.load)))
    return mended


def forget(store: Store, keys: Sequence[str]) -> None:
    """Delete these records of damage, once they have been shown."""

    def delete(some: Sequence[str], transaction: Transaction) -> None:
        if (meta := read_meta(transaction)) is not None and meta.head is not None:
            meta.head.damaged = len(set(rows.keys(transaction, LOSSES)).difference(some))
            write_head(transaction, meta.head)
            for key in some:
                rows.delete(transaction, LOSSES, key)

    for some in _in_groups(keys):
        store.transact(partial(delete, some))


def _upgrade(store: Transaction) -> Meta:
    """Migrate the deployment if it needs that, since mending writes today's format."""
    if (meta := read_meta(store)) is None:
        raise OutOfDateError
    if not meta.is_current:
        founding.upgrade(store, meta, scheme_of(meta.settings).columns, time.time_ns() // 1000)
    return meta


def _recount(scheme: Scheme, replica: Replica, store: Transaction) -> None:
    store.hold()
    if (meta := read_meta(store)) is None or meta.head is None:
        raise OutOfDateError
    replica.apply(*replica.read_news(store, meta.head))
    batch = SyncBatch(0, meta.head.retention, repairs=[CountOpenDecisions(replica)])
    reading = Reading(meta.head.time, FOREVER, compared=False)
    # It takes no batch and closes no window, as only a worker has all that needs.
    Recorder(store, replica, replica.settings, scheme, batch, reading).record(0, NEVER)
    DamageError.raise_any(store)


@dataclass(frozen=True)
class CountOpenDecisions(Edit):
    """Makes each arm's number of open decisions that of the blocks, after either has lost some."""

    replica: Replica

    def apply(self, draft: Draft) -> None:
        narrow, parts = Layout([Columns(("count", "sum"))], None), []
        for key, stats in self.replica.segments.items():
            ids, figures = stats.rows()
            counted = narrow.rows(len(ids), {"open": -figures[:, draft.layout["open"]]}, NEVER)
            parts.append(Changes(np.full(len(ids), key, np.uint64), ids, counted))
        for some in _in_groups(draft.store.keys(OPEN), _ROWS_AT_ONCE):
            found = zip(some, rows.get(draft.store, OPEN, some), strict=True)
            for waiting in (windows.decode(key, each).decisions for key, each in found if each):
                waiting = waiting[
                    waiting["entry"] >= draft.created_and_deleted(waiting["segment"])[0]
                ]
                figures = narrow.rows(len(waiting), {"open": waiting["weight"]}, NEVER)
                is_arm = waiting["arm"] != ALL_ARMS
                parts += [
                    Changes(waiting["segment"], np.zeros(len(waiting), np.uint32), figures),
                    Changes(waiting["segment"][is_arm], waiting["arm"][is_arm], figures[is_arm]),
                ]
            parts = [add_up(narrow, *parts)] if parts else []
        for whole in [add_up(narrow, *parts)] if parts else []:
            differs = whole.figures.any(axis=1)
            if draft.catalogue.arms:  # A removed arm has no row.
                differs &= np.isin(whole.ids, [ALL_ARMS, *draft.catalogue.records["id"]])
            counts = {"open": whole.figures[differs, narrow["open"]]}
            laid_out = draft.layout.rows(int(differs.sum()), counts, NEVER)
            changes = Changes(whole.segments[differs], whole.ids[differs], laid_out)
            draft.warm_starts.setdefault(ALL_ARMS, []).append(changes)


def _in_groups(items: Sequence[T], size: int = KEYS_AT_ONCE) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
