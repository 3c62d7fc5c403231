"""How a row is written: an optional line of JSON, then fixed-size little-endian records."""

import json
import os
from collections.abc import Iterator
from hashlib import blake2s
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from satcore._state import Body
from satcore._text import utf8

Records: TypeAlias = NDArray[np.void]


def key_of(name: int | str) -> int:
    """The 64 bits that stand for an arm or a segment, in tickets and rows."""
    text = b"s" + utf8(name) if isinstance(name, str) else b"i%x" % name
    return int.from_bytes(blake2s(text, digest_size=8).digest(), "little")


def new_token() -> int:
    """Marks one state of a row. A counter would repeat itself if the store lost its last writes."""
    return int.from_bytes(os.urandom(8), "little")


def pack(header: Body, records: Records) -> bytes:
    return json.dumps(header).encode() + b"\n" + records.tobytes()


def unpack(value: bytes, dtype: np.dtype[np.void]) -> tuple[Body, Records]:
    end = value.index(b"\n")
    return json.loads(value[:end]), np.frombuffer(value[end + 1 :], dtype)


def joined(first: Records, second: Records) -> Records:
    """Faster than numpy.concatenate, which copies field by field."""
    return np.frombuffer(first.tobytes() + second.tobytes(), first.dtype)


def grouped(records: Records, labels: NDArray[Any]) -> Iterator[tuple[int, Records]]:
    """Each label, and its records in their order."""
    if not len(records):
        return
    if (labels[1:] < labels[:-1]).any():
        order = labels.argsort(kind="stable")
        records, labels = records.take(order), labels.take(order)
    starts = (np.flatnonzero(labels[1:] != labels[:-1]) + 1).tolist()
    for start, end in pairwise([0, *starts, len(records)]):
        yield int(labels[start]), records[start:end]
