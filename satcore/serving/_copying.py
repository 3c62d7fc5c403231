"""Copies a deployment from one store to another, row by row, in any format version; or deletes it.

The rows first go to a temporary file. So the source is held only briefly, the two stores are never
held at once, and memory does not grow with them.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from tempfile import TemporaryFile
from typing import IO

from satcore import _state
from satcore.serving._checking import inspect
from satcore.serving._deployment import unknown_name
from satcore.serving._ledger import rows
from satcore.serving._ledger.head import COPYING, DELETING, read_meta
from satcore.serving._ledger.rows import META
from satcore.serving._stores.protocol import (
    ERASED,
    KEYS_AT_ONCE,
    NoStoreError,
    Row,
    Store,
    StoreChangedError,
    StoreError,
    Transaction,
)

_Rows = list[tuple[str, str, Row]]

_TRIES = 5  # at a source that gives no snapshot
_BYTES_AT_ONCE = 1 << 20
_LAST = "settings", "head"  # the rows that make a deployment look whole


def holds_any(store: Store) -> bool:
    """Tell whether a store has the deployment, even a damaged one or an unfinished copy."""
    try:
        return store.read(_holds_any)
    except NoStoreError:
        return False
    except _state.StateError:
        return True


def _holds_any(store: Transaction) -> bool:
    return bool(rows.keys(store, META))


def copy(source: Store, target: Store, name: str) -> int:
    """Copy a snapshot, and return its size in bytes. If that fails, the target has no part of it.

    Only if the process is killed, or the target is lost, does a part stay. It is marked as such.
    """
    if holds_any(target):
        raise _refusal(target, name)
    if found := inspect(source, name).unmended:
        raise _state.StateError(
            f"cannot copy {source}: {found[0]}; satcore check says more, and can repair it"
        )
    with TemporaryFile() as spool:
        with _state.loading(f"the store {source}"):
            is_there = _spool_snapshot(source, spool)
        if not is_there:
            raise unknown_name(source, name)
        size, token = spool.tell(), os.urandom(8)
        try:
            if not target.transact(partial(_begin, token), sets_up=True):
                raise _refusal(target, name)
            last: _Rows = []
            for batch in _batches(spool, size):
                last += [row for row in batch if _is_last(row)]
                others = [row for row in batch if not _is_last(row)]
                target.transact(partial(_write, token, others, finishes=False))
            target.transact(partial(_write, token, last, finishes=True))
        except BaseException:
            with suppress(OSError, ValueError):
                if target.read(partial(_is_marked, token)):
                    target.erase()
            raise
    return size


def delete(store: Store) -> None:
    """Delete a deployment in short steps, and leave a mark, so that no worker restores it."""

    def begin(transaction: Transaction) -> None:
        transaction.frees_space = True
        transaction.put(ERASED, "token", os.urandom(8))
        transaction.put(META, DELETING, b"")
        transaction.delete(META, "settings")  # so that no more batches are appended

    store.transact(begin, sets_up=True)
    store.erase()


def _refusal(target: Store, name: str) -> ValueError:
    return ValueError(f"{target} already holds a deployment named {name!r}: delete that first")


def _is_last(row: tuple[str, str, Row]) -> bool:
    return row[0] in (META, rows.manifest_of(META)) and row[1] in _LAST


def _spool_snapshot(source: Store, spool: IO[bytes]) -> bool:
    for _ in range(_TRIES):
        with suppress(StoreChangedError):
            return source.read(partial(_spool, spool))
    raise StoreError(
        f"{source} gives no snapshot, and keeps changing while it is read: stop its workers, and "
        "copy again"
    )


def _spool(spool: IO[bytes], source: Transaction) -> bool:
    """Write every row, checking those that have a checksum. Say whether there is a deployment."""
    spool.seek(0)
    if (meta := read_meta(source)) is None:
        return False
    for table, key, row in source.scan():
        if table == ERASED:
            continue
        has_checksum = meta.head is not None and (table, key) != (META, "settings")
        if has_checksum and rows.verified(table, key, row.value) is None:
            if (rows.listed_by(table) or table) not in rows.TABLES:
                continue  # Its table's name is damaged, so it was found missing from its own.
            raise ValueError(rows.Damage(table, key, False, None))
        spool.write(json.dumps([table, key, row.time, len(row.value)]).encode() + b"\n" + row.value)
    return True


def _batches(spool: IO[bytes], end: int) -> Iterator[_Rows]:
    spool.seek(0)
    while (start := spool.tell()) < end:
        batch: _Rows = []
        while spool.tell() < min(end, start + _BYTES_AT_ONCE) and len(batch) < KEYS_AT_ONCE:
            table, key, time, size = json.loads(spool.readline())
            batch.append((table, key, Row(spool.read(size), time)))
        yield batch


def _begin(token: bytes, target: Transaction) -> bool:
    """Mark the deployment as being copied, unless a worker or another copy has come first."""
    if is_free := not _holds_any(target):
        target.put(META, COPYING, token)
    return is_free


def _is_marked(token: bytes, target: Transaction) -> bool:
    return target.get(META, [COPYING]) == [token]


def _write(token: bytes, batch: _Rows, target: Transaction, *, finishes: bool) -> None:
    if not _is_marked(token, target):
        raise StoreError("the unfinished copy was deleted while it was being written")
    for table, key, row in batch:
        target.put(table, key, *row)
    if finishes:
        target.delete(META, COPYING)
