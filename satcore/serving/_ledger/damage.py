"""Mends the rows that are damaged or missing, and keeps a record of what that has lost.

A row is replaced by the stand-in that its manifest has, or else dropped. The record stays until
`satcore check --repair` has shown it.
"""

import json
from collections.abc import Collection, Iterator

import numpy as np

from satcore.serving._ledger import rows
from satcore.serving._ledger.head import Head, read_meta, write_head
from satcore.serving._ledger.journal import BLANK_ENTRY, Description, Page
from satcore.serving._ledger.rows import (
    DELETED,
    EARLIEST,
    JOURNAL,
    LOSSES,
    META,
    MODELS,
    NUMBERS,
    PAGES,
    Damage,
    Loss,
    Place,
)
from satcore.serving._ledger.scheme import Scheme
from satcore.serving._stores.protocol import NEVER, OutOfDateError, Transaction

COPIED = PAGES, JOURNAL, MODELS  # Workers have copies of these, which must be made anew.


def mend(scheme: Scheme, places: Collection[Place], store: Transaction) -> list[Damage]:
    """Mend those of these rows that are still damaged, and list them."""
    meta = read_meta(store)
    if meta is None or (head := meta.head) is None:
        raise OutOfDateError
    places = sorted({*places, *store.damage})
    found = [each for place in places if (each := _mend_row(store, head, *place)) is not None]
    for accumulator in scheme.accumulators:
        found += accumulator.mend(store, places)
    for each in found:
        rows.put(store, LOSSES, f"{rows.new_token():x}", json.dumps(each).encode())
    if found:
        head.damaged += len(found)
        head.repairs += any(each.table in COPIED for each in found)
        write_head(store, head)
    store.frees_space = True
    return found


def recorded(store: Transaction) -> Iterator[tuple[str, Damage]]:
    """Give the damage that has been mended, each with the key of its record."""
    keys = rows.keys(store, LOSSES)
    for key, contents in zip(keys, rows.get(store, LOSSES, keys), strict=True):
        if contents is not None:
            table, row, is_missing, loss = json.loads(contents)
            yield key, Damage(table, row, is_missing, loss and Loss(*loss))


def _mend_row(store: Transaction, head: Head, table: str, key: str) -> Damage | None:
    if not key:
        return _forget_table(store, table)
    (value,) = store.get(table, [key])
    if (listed := rows.listed_by(table)) is not None:
        return _mend_manifest(store, listed, key, value)
    (manifest,) = store.get(rows.manifest_of(table), [key])
    loss, stand_in = rows.read_manifest(table, key, manifest)
    if (table, key) == (META, "settings"):
        if stand_in in (None, value):
            return None
        store.put(META, key, stand_in or b"")
        return Damage(table, key, value is None, loss)
    if rows.verified(table, key, value) is not None:
        return None
    stand_in = stand_in or _blank(head, table, key)
    if value is None and manifest is None and stand_in is None:
        return None
    if stand_in is None:
        rows.delete(store, table, key)
    else:
        time = max(head.time, head.next_purge) if table in (NUMBERS, EARLIEST, DELETED) else None
        rows.put(store, table, key, stand_in, time, Loss(), stand_in)
    return Damage(table, key, value is None, loss)


def _blank(head: Head, table: str, key: str) -> bytes | None:
    """Give a stand-in for a row that loading needs, and that has no manifest."""
    if table == JOURNAL and key in (f"{n:x}" for n in range(head.first, head.last + 1)):
        return BLANK_ENTRY
    if table == PAGES and key.endswith(":0") and rows.is_number(key.removesuffix(":0")):
        description = Description(None, None, (), True, head.last + 1, NEVER, None)
        return Page(head.last, description, np.zeros(0, np.uint32), np.zeros((0, 0))).encode()
    return None


def _mend_manifest(store: Transaction, table: str, key: str, value: bytes | None) -> Damage | None:
    manifest = rows.manifest_of(table)
    if value is None or rows.verified(manifest, key, value) is not None:
        return None
    store.delete(manifest, key)
    if table == META and (row := store.get(META, [key])[0]) is not None:
        contents = row if key == "settings" else rows.verified(META, key, row)
        if contents is not None:
            store.put(manifest, key, *rows.with_manifest(META, key, contents)[manifest])
    return Damage(manifest, key, False, Loss())


def _forget_table(store: Transaction, table: str) -> Damage | None:
    """If the table's manifest is still there, each of its rows is reported by itself."""
    if table not in store.lost_tables():
        return None
    store.delete(table, "")
    is_told = rows.listed_by(table) is not None or store.keys(rows.manifest_of(table))
    return Damage(table, "", True, Loss() if is_told else None)
