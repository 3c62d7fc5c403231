"""The ledger's second step: hold each decision until its window closes, and join it to its reward.

Open decisions wait in blocks of one worker's consecutive numbers. Any worker closes a block that is
wholly due, so a dead worker's decisions count too. Only its own worker closes part of one, since a
fleet would otherwise rewrite every worker's oldest block at every sync.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore.serving._ledger import rows
from satcore.serving._ledger.numbers import Numbers
from satcore.serving._ledger.rewards import EarliestRewards, pages_between
from satcore.serving._ledger.rows import OPEN, Records
from satcore.serving._stores.protocol import Transaction

# `arm` is an id, and `position` is as _core/serving/slots.pxd says. A test's decision also has the
# number of the `shares` that its user was drawn by, and that user's `bucket` and earlier `visits`.
OPEN_DECISION = np.dtype(
    [
        ("segment", "<u8"),
        ("time", "<i8"),
        ("arm", "<u4"),
        ("position", "<u4"),
        ("shares", "<u4"),
        ("bucket", "<u2"),
        ("visits", "<u2"),
    ]
)
# A decision with its reward. `entry` is the one that opened it. A correction is a pair of these,
# of which the one with a `weight` of -1 takes the old reward back.
OBSERVATION = np.dtype(
    [
        *OPEN_DECISION.descr,
        ("corrects", "<u4"),
        ("worker", "<u8"),
        ("reward", "<f8"),
        ("weight", "<f8"),
        ("entry", "<i8"),
    ]
)

NO_SEGMENT = 0  # the key under which a decision waits that will not count
SLICES = 64  # a block spans at most one such part of a window
_MOST_IN_BLOCK = 4096
_DEFERRED = "deferred"


class _Block(NamedTuple):
    worker: int
    start: int  # the number of its first decision
    entry: int
    decisions: Records

    @property
    def key(self) -> str:
        return f"{self.worker:x}:{self.start:x}"

    @property
    def end(self) -> int:
        return self.start + len(self.decisions)

    @property
    def latest(self) -> int:
        return int(self.decisions["time"].max())


def observations(decisions: Records, rewards: object, weight: int, entry: int) -> Records:
    joined = np.zeros(len(decisions), OBSERVATION)
    for field in OPEN_DECISION.names or ():
        joined[field] = decisions[field]
    joined["reward"], joined["weight"], joined["entry"] = rewards, weight, entry
    return joined


def fields_in_format_2(dtype: np.dtype[np.void]) -> list[str]:
    return [name for name in dtype.names or () if name not in ("bucket", "visits")]


def _encode(records: Records, entry: int) -> bytes:
    """A row names its records' fields, so that a later release can add one."""
    return rows.pack({"fields": rows.field_names(records), "entry": entry}, records)


def _decode(contents: bytes, dtype: np.dtype[np.void]) -> tuple[int, Records]:
    """Give a row's entry and its records. In format version 2, only a block began with an entry."""
    if contents.startswith(b'{"fields"'):
        header, data = rows.unpack(contents)
        return header["entry"], rows.records_in(data, header["fields"], dtype)
    start = 8 * (dtype == OPEN_DECISION)
    records = rows.records_in(memoryview(contents)[start:], fields_in_format_2(dtype), dtype)
    return int.from_bytes(contents[:start], "little"), records


def defer(store: Transaction, name: str, waiting: Records) -> None:
    """Hold observations that are joined already, until their windows close."""
    key = f"{_DEFERRED}:{name}"
    rows.put(store, OPEN, key, _encode(waiting, 0), int(waiting["time"].min()))


class Windows:
    """The open decisions, in one transaction.

    Decisions made by `due` close now. So do those dated after `latest`, which a wrong clock made.
    """

    def __init__(
        self, store: Transaction, numbers: Numbers, entry: int, due: int, latest: int
    ) -> None:
        self._store, self._numbers, self._entry = store, numbers, entry
        self._due, self._latest = due, latest
        self._new: dict[str, _Block] = {}

    def open(
        self, worker: int, numbers: NDArray[np.int64], decisions: Records, window: int
    ) -> None:
        """Add a worker's new decisions, which have those numbers."""
        places = np.arange(len(decisions))
        slices = decisions["time"] // (window // SLICES + 1)
        for start, end in rows.runs(numbers - places, slices, places // _MOST_IN_BLOCK):
            block = _Block(worker, int(numbers[start]), self._entry, decisions[start:end])
            self._new[block.key] = block

    def close(self, worker: int, earliest: EarliestRewards, corrections: Records) -> Records:
        """Take out what is due, as observations, and store the rest. `worker` is the one syncing.

        A correction waits if a wrong clock, or a migration, closed its decision before its time.
        """
        keys = self._store.timed(OPEN, self._due, self._latest)
        deferred = [key for key in keys if key.startswith(_DEFERRED)]
        blocks = self._read([key for key in keys if not key.startswith(_DEFERRED)])
        blocks += [self._new.pop(b.key) for b in [*self._new.values()] if b.latest <= self._due]
        self._numbers.fetch(block.worker for block in blocks)
        for block in blocks:
            self._take(block)
        blocks += self._take_own_due(worker)
        for block in self._new.values():
            contents = _encode(block.decisions, block.entry)
            rows.put(self._store, OPEN, block.key, contents, block.latest)

        earliest.fetch(p for b in blocks for p in pages_between(b.worker, b.start, b.end))
        parts = [self._release(str(self._entry), corrections), _join(blocks, earliest)]
        for key, contents in zip(deferred, rows.require(self._store, OPEN, deferred), strict=True):
            self._store.delete(OPEN, key)
            waiting = _decode(contents, OBSERVATION)[1]
            parts.append(self._release(key.partition(":")[2], waiting))
        return rows.joined(parts, OBSERVATION)

    def _read(self, keys: list[str]) -> list[_Block]:
        blocks = []
        for key, contents in zip(keys, rows.require(self._store, OPEN, keys), strict=True):
            worker, start = (int(part, 16) for part in key.split(":"))
            blocks.append(_Block(worker, start, *_decode(contents, OPEN_DECISION)))
        return blocks

    def _take(self, block: _Block) -> None:
        self._numbers.to_change(block.worker).open.remove(block.start, block.end)
        if block.entry != self._entry:
            self._store.delete(OPEN, block.key)

    def _take_own_due(self, worker: int) -> list[_Block]:
        """Split the worker's oldest block, if it starts with decisions that are due."""
        bounds = self._numbers.of(worker).open.bounds
        if not bounds:
            return []
        key = f"{worker:x}:{bounds[0]:x}"
        block = self._new[key] if key in self._new else self._read([key])[0]
        size = int((block.decisions["time"] > self._due).argmax())
        if not size:
            return []
        due = block._replace(decisions=block.decisions[:size])
        rest = block._replace(start=due.end, decisions=block.decisions[size:])
        self._new.pop(key, None)
        self._new[rest.key] = rest
        self._take(due)
        return [due]

    def _release(self, name: str, joined: Records) -> Records:
        waits = (joined["time"] > self._due) & (joined["time"] <= self._latest)
        if not waits.any():
            return joined
        defer(self._store, name, joined.compress(waits))
        return joined.compress(~waits)


def _join(blocks: list[_Block], earliest: EarliestRewards) -> Records:
    """Each decision of the blocks, with its earliest reward or 0."""
    decisions = rows.joined([block.decisions for block in blocks], OPEN_DECISION)
    joined, start = observations(decisions, 0, 1, 0), 0
    rewards, entries, workers = joined["reward"], joined["entry"], joined["worker"]
    for block in blocks:
        for number, value in earliest.between(block.worker, block.start, block.end).items():
            rewards[start + number - block.start] = value
        end = start + len(block.decisions)
        entries[start:end], workers[start:end] = block.entry, block.worker
        start = end
    return joined
