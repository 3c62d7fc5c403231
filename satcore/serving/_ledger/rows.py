"""The store's tables, and how a row is written: its contents, and then their checksum.

Each table has a *manifest*, another table with the same keys. So a missing row shows. The manifest
also says what losing the row would cost, and may have a *stand-in* for it: a copy of a small row
that nothing can do without, or the header of one with figures.
"""

import json
import os
import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from satcore._state import Body
from satcore.serving._stores import protocol
from satcore.serving._stores.protocol import FOREVER, Row, Transaction
from satcore.serving._switching import give_way, giving_way

Records: TypeAlias = NDArray[np.void]
Place: TypeAlias = tuple[str, str]  # a row's table and key

META = protocol.META  # the settings, the head and the catalogue
PAGES = "pages"  # the statistics, as of some entry of the journal
JOURNAL = "journal"  # what each recent fold changed in them
INBOX = "inbox"  # the batches that wait for a fold
OPEN = "open"  # the decisions whose window is open
NUMBERS = "numbers"  # which of each worker's decisions have arrived, and which are open
EARLIEST = "earliest"  # each decision's earliest reward
SHARES = "shares"  # those that the users of tests were drawn by
MODELS = "models"  # the sums of the contextual models
CONTEXTS = "contexts"  # the closed contextual decisions that are yet to be learned
LEARNED = "learned"  # the contextual decisions that have just been learned
HISTORY = "history"  # each segment's shares and mean over time
DELETED = "deleted"  # when segments were deleted
ARCHIVE = "archive"  # the figures of the finished tests that nobody views...
OUTCOMES = "outcomes"  # ...and their shipped arms
LOSSES = "losses"  # the damage that has been mended

TABLES = (
    *(META, PAGES, JOURNAL, INBOX, OPEN, NUMBERS, EARLIEST, SHARES, MODELS, CONTEXTS, LEARNED),
    *(HISTORY, DELETED, ARCHIVE, OUTCOMES, LOSSES),
)
_COPIED = {META, NUMBERS, DELETED, OUTCOMES, LOSSES}  # whose rows stand in for themselves
_QUEUES = {INBOX, OPEN}  # whose manifests have the rows' times too, since those are found by time
_MANIFEST = "manifest-"


class Loss(NamedTuple):
    """The most decisions that go with a row, and the most other decisions whose rewards do."""

    decisions: int = 0
    rewards: int = 0


class Damage(NamedTuple):
    """The key is "" for a whole table. The loss is None if nothing tells it."""

    table: str
    key: str
    is_missing: bool
    loss: Loss | None

    def __str__(self) -> str:
        subject = f"the row {self.key!r} of" if self.key else "the table"
        fault = "is missing" if self.is_missing else "does not match its checksum"
        return f"{subject} {self.table!r} {fault}"


class DamageError(ValueError):
    """These rows must be mended before the work can be done."""

    def __init__(self, places: Collection[Place]) -> None:
        super().__init__("the row {1!r} of {0!r} is damaged or missing".format(*min(places)))
        self.places = places

    @classmethod
    def raise_any(cls, store: Transaction) -> None:
        if store.damage:
            raise cls(store.damage)


def manifest_of(table: str) -> str:
    return _MANIFEST + table


def listed_by(table: str) -> str | None:
    """Give the table that this is the manifest of, or None if it is no manifest."""
    return table.removeprefix(_MANIFEST) if table.startswith(_MANIFEST) else None


def _checksum(table: str, key: str, contents: bytes | memoryview) -> bytes:
    """It covers the row's place too, so that a row under the wrong key is damaged."""
    return zlib.crc32(contents, zlib.crc32(f"{table}/{key}".encode())).to_bytes(4, "little")


def verified(table: str, key: str, value: bytes | None) -> bytes | None:
    """Give a row's contents, or None if it is missing or damaged."""
    if value is None:
        return None
    contents = value[:-4]
    return contents if value[-4:] == _checksum(table, key, contents) else None


def read_manifest(table: str, key: str, value: bytes | None) -> tuple[Loss | None, bytes | None]:
    """Give the loss and the stand-in of a row, from what its manifest has under that key."""
    if (contents := verified(manifest_of(table), key, value)) is None:
        return None, None
    line, _, stand_in = contents.partition(b"\n")
    return Loss(*map(int, line.split())), stand_in or None


def get(store: Transaction, table: str, keys: Sequence[str]) -> list[bytes | None]:
    """Give the rows' contents, with None for one that does not exist.

    A damaged or missing row is noted in `store.damage`, and gives its stand-in or None.
    """
    give_way()
    values = store.get(table, keys)
    found = [verified(table, key, value) for key, value in zip(keys, values, strict=True)]
    doubtful = [i for i, contents in enumerate(found) if contents is None]
    listed = store.get(manifest_of(table), [keys[i] for i in doubtful])
    for i, manifest in zip(doubtful, listed, strict=True):
        if values[i] is not None or manifest is not None:
            # It is read again, since another worker may have written it between the two reads.
            found[i] = verified(table, keys[i], *store.get(table, [keys[i]]))
            if found[i] is None:
                store.damage.add((table, keys[i]))
                found[i] = read_manifest(table, keys[i], manifest)[1]
    return found


def require(store: Transaction, table: str, keys: Sequence[str]) -> list[bytes]:
    """Give the contents of rows without which nothing can go on."""
    found = []
    for key, contents in zip(keys, get(store, table, keys), strict=True):
        if contents is None:
            raise ValueError(f"the row {key!r} of {table!r} is damaged or missing")
        found.append(contents)
    return found


def keys(store: Transaction, table: str) -> list[str]:
    """List the keys that a table has, or should have."""
    return list(dict.fromkeys([*store.keys(table), *store.keys(manifest_of(table))]))


def timed(
    store: Transaction, table: str, until: int, after: int = FOREVER, most: int = FOREVER
) -> dict[str, int]:
    """Do as `Transaction.timed` does, for the rows that a queue has or should have."""
    return store.timed([table, manifest_of(table)], until, after, most)


def rows_for(decisions: int) -> int:
    """Give the most rows that a transaction takes from a queue, if it may take these decisions."""
    return max(decisions // 20, 100)


def with_manifest(
    table: str,
    key: str,
    contents: bytes,
    time: int | None = None,
    loss: tuple[int, int] = (0, 0),
    stand_in: bytes = b"",
) -> dict[str, Row]:
    """Give a row, and what its manifest has of it, by table."""
    manifest, listed = manifest_of(table), b"%d %d\n" % loss
    listed += contents if table in _COPIED else stand_in
    return {
        table: Row(sealed(table, key, contents), time),
        manifest: Row(sealed(manifest, key, listed), time if table in _QUEUES else None),
    }


def sealed(table: str, key: str, contents: bytes) -> bytes:
    return contents + _checksum(table, key, contents)


def put(
    store: Transaction,
    table: str,
    key: str,
    contents: bytes,
    time: int | None = None,
    loss: tuple[int, int] = (0, 0),
    stand_in: bytes = b"",
) -> None:
    give_way()
    for name, row in with_manifest(table, key, contents, time, loss, stand_in).items():
        store.written[name][key] = row


def delete(store: Transaction, table: str, key: str) -> None:
    store.delete(table, key)
    store.delete(manifest_of(table), key)


def is_number(text: str) -> bool:
    """Tell whether a part of a key is a number, as it is unless the key is damaged."""
    return re.fullmatch("[0-9a-f]{1,16}", text) is not None


def pack(header: Body, *arrays: NDArray[Any]) -> bytes:
    """A line of JSON, and then arrays. The line is padded, so that the arrays are aligned."""
    line = json.dumps(header, separators=(",", ":")).encode()
    padding = b" " * (-(len(line) + 1) % 8)
    return b"".join([line, padding, b"\n", *(array.tobytes() for array in arrays)])


def header_of(contents: bytes) -> bytes:
    return contents[: contents.index(b"\n") + 1]


def unpack(contents: bytes) -> tuple[Body, memoryview]:
    end = contents.index(b"\n")
    return json.loads(contents[:end]), memoryview(contents)[end + 1 :]


def field_names(records: Records) -> list[str]:
    return list(records.dtype.names or ())


def records_in(data: memoryview, fields: Sequence[str], dtype: np.dtype[np.void]) -> Records:
    """Read records that were stored with those of today's fields. Any other field is 0."""
    if tuple(fields) == dtype.names:
        return np.frombuffer(data, dtype)
    stored = np.frombuffer(data, [(name, dtype[name]) for name in fields])
    records = np.zeros(len(stored), dtype)
    for name in fields:
        records[name] = stored[name]
    return records


def new_token() -> int:
    """Marks one state of a row. A counter would repeat itself if the store lost its last writes."""
    return int.from_bytes(os.urandom(6), "little")


def joined(parts: Sequence[Records], dtype: np.dtype[np.void]) -> Records:
    """Concatenate records. It is faster than numpy.concatenate, which copies field by field."""
    return np.frombuffer(bytearray().join(part.tobytes() for part in parts), dtype)


def bounds(*labels: NDArray[Any]) -> NDArray[np.intp]:
    """Give the start of each run of entries in which none of the labels changes, and the end."""
    is_bound = np.ones(len(labels[0]) + 1, bool)
    is_bound[1:-1] = reduce(or_, [each[1:] != each[:-1] for each in labels])
    return is_bound.nonzero()[0]


def runs(*labels: NDArray[Any]) -> Iterator[tuple[int, int]]:
    """Give the start and the end of each such run."""
    return giving_way(pairwise(bounds(*labels).tolist()))


def grouped(keys: NDArray[np.uint64]) -> tuple[NDArray[np.uint64], NDArray[np.intp]]:
    """Give the distinct keys in order, and each key's place among them. One key is found fast."""
    if len(keys) and (keys == keys[0]).all():
        return keys[:1], np.zeros(len(keys), np.intp)
    return np.unique(keys, return_inverse=True)
