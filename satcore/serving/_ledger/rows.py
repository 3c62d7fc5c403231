"""The store's tables, and how a row is written: its contents, and then their checksum."""

import json
import os
import zlib
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from satcore._state import Body
from satcore.serving._stores.protocol import Transaction

Records: TypeAlias = NDArray[np.void]

META = "meta"  # the settings, the head and the catalogue
PAGES = "pages"  # the statistics, as of some entry of the journal
JOURNAL = "journal"  # what each recent sync changed in them
OPEN = "open"  # the decisions whose window is open
NUMBERS = "numbers"  # which of each worker's decisions have arrived, and which are open
EARLIEST = "earliest"  # each decision's earliest reward
SHARES = "shares"  # those that the users of tests were drawn by
MODELS = "models"  # the sums of the contextual models
CONTEXTS = "contexts"  # the inputs of the contextual decisions that have not been learned...
LEARNED = "learned"  # ...and of those that just have
HISTORY = "history"  # each segment's shares and mean over time
DELETED = "deleted"  # when segments were deleted
ARCHIVE = "archive"  # the figures of the finished tests that nobody views...
OUTCOMES = "outcomes"  # ...and their shipped arms


def _checksum(table: str, key: str, contents: bytes) -> bytes:
    """It covers the row's place too, so that a row under the wrong key is damaged."""
    return zlib.crc32(contents, zlib.crc32(f"{table}/{key}".encode())).to_bytes(4, "little")


def verified(table: str, key: str, value: bytes | None) -> bytes | None:
    """A row's contents, or None if it is missing. A damaged row raises ValueError."""
    if value is None:
        return None
    if not isinstance(value, bytes) or value[-4:] != _checksum(table, key, value[:-4]):
        raise ValueError(f"the row {key!r} of {table!r} does not match its checksum")
    return value[:-4]


def get(store: Transaction, table: str, keys: Sequence[str]) -> list[bytes | None]:
    values = store.get(table, keys)
    return [verified(table, key, value) for key, value in zip(keys, values, strict=True)]


def require(store: Transaction, table: str, keys: Sequence[str]) -> list[bytes]:
    """The contents of rows that must exist."""
    found = []
    for key, contents in zip(keys, get(store, table, keys), strict=True):
        if contents is None:
            raise ValueError(f"the row {key!r} of {table!r} is missing")
        found.append(contents)
    return found


def put(store: Transaction, table: str, key: str, contents: bytes, time: int | None = None) -> None:
    store.put(table, key, contents + _checksum(table, key, contents), time)


def pack(header: Body, *arrays: NDArray[Any]) -> bytes:
    """A line of JSON, and then arrays. The line is padded, so that the arrays are aligned."""
    line = json.dumps(header, separators=(",", ":")).encode()
    padding = b" " * (-(len(line) + 1) % 8)
    return b"".join([line, padding, b"\n", *(array.tobytes() for array in arrays)])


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
    return np.frombuffer(b"".join(np.ascontiguousarray(part).data for part in parts), dtype)


def runs(*labels: NDArray[Any]) -> Iterator[tuple[int, int]]:
    """The start and the end of each run of entries in which none of the labels changes."""
    if not len(labels[0]):
        return iter(())
    changes = reduce(or_, [each[1:] != each[:-1] for each in labels])
    return pairwise([0, *(changes.nonzero()[0] + 1).tolist(), len(labels[0])])


def grouped(keys: NDArray[np.uint64]) -> tuple[NDArray[np.uint64], NDArray[np.intp]]:
    """Give the distinct keys in order, and each key's place among them. One key is found fast."""
    if len(keys) and (keys == keys[0]).all():
        return keys[:1], np.zeros(len(keys), np.intp)
    return np.unique(keys, return_inverse=True)
