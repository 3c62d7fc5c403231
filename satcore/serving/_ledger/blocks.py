"""Decisions as rows hold them: those of any workers together, with any inputs."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from satcore._state import Body
from satcore._stats.families import Floats
from satcore.serving._ledger import rows
from satcore.serving._ledger.rewards import EarliestRewards, pages_between
from satcore.serving._ledger.rows import Records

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
        ("number", "<i8"),
    ]
)
# Consecutive decisions of one worker, which one entry has opened.
_RUN = np.dtype([("worker", "<u8"), ("start", "<i8"), ("entry", "<i8"), ("size", "<i8")])
_BYTES = np.dtype((np.void, OPEN_DECISION.itemsize))
_STORED_PART = np.dtype({"names": ["open"], "formats": [_BYTES], "itemsize": OBSERVATION.itemsize})

_MOST_DECISIONS, _MOST_INPUTS = 4096, 1 << 15  # in a row


def observations(decisions: Records, rewards: object, weight: int) -> Records:
    """Turn open decisions into observations."""
    joined = np.zeros(len(decisions), OBSERVATION)
    joined.view(_STORED_PART)["open"] = decisions.view(_BYTES)
    joined["reward"], joined["weight"] = rewards, weight
    return joined


def fields_in_format_2(dtype: np.dtype[np.void]) -> list[str]:
    return [name for name in dtype.names or () if name not in ("bucket", "visits", "number")]


class Block(NamedTuple):
    """Observations, and a row of inputs for each. That has no column without a context."""

    decisions: Records
    inputs: Floats

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> Self:
        """Concatenate at least one block. Their inputs must be equally wide."""
        decisions = rows.joined([block.decisions for block in blocks], OBSERVATION)
        return cls(decisions, np.concatenate([block.inputs for block in blocks]))

    @classmethod
    def of_worker(
        cls, worker: int, start: int, entry: int, decisions: Records, inputs: Floats
    ) -> Self:
        """Make a block of one worker's consecutive open decisions, as format version 2 had them."""
        joined = observations(decisions, 0, 1)
        joined["worker"], joined["entry"] = worker, entry
        joined["number"] = start + np.arange(len(joined))
        return cls(joined, inputs)

    def at(self, places: NDArray[np.intp]) -> "Block":
        return Block(self.decisions.take(places), self.inputs.take(places, axis=0))

    def in_rows(self, length: int, most: int) -> Iterator["Block"]:
        """Cut it into blocks that suit a row: each lies within one span of time of that length."""
        spans = self.decisions["time"] // length
        whole = self if (spans[1:] >= spans[:-1]).all() else self.at(spans.argsort(kind="stable"))
        size = min(most, _MOST_DECISIONS, max(_MOST_INPUTS // max(self.inputs.shape[1], 1), 1))
        for first, end in rows.runs(whole.decisions["time"] // length):
            for start in range(first, end, size):
                own = slice(start, min(start + size, end))
                yield Block(whole.decisions[own], whole.inputs[own])

    def runs(self) -> Records:
        workers, numbers, entries = (self.decisions[name] for name in ("worker", "number", "entry"))
        bounds = rows.bounds(workers, numbers - np.arange(len(numbers)), entries)
        runs, starts = np.empty(len(bounds) - 1, _RUN), bounds[:-1]
        runs["worker"], runs["start"] = workers[starts], numbers[starts]
        runs["entry"], runs["size"] = entries[starts], bounds[1:] - starts
        return runs

    def add_rewards(self, earliest: EarliestRewards) -> list[tuple[int, int, int]]:
        """Give each decision its earliest reward, and list each run's worker, start and end."""
        return self.look_up(earliest, self.decisions["reward"])

    def look_up(self, earliest: EarliestRewards, values: Floats) -> list[tuple[int, int, int]]:
        """Do the same for any metric, whose values go into that array."""
        spans = [(worker, start, start + size) for worker, start, _, size in self.runs().tolist()]
        earliest.fetch(page for span in spans for page in pages_between(*span))
        values[:], place = earliest.absent, 0
        for worker, start, end in spans:
            for number, value in earliest.between(worker, start, end).items():
                values[place + number - start] = value
            place += end - start
        return spans

    def encode(self, *more: NDArray[Any], **header: object) -> bytes:
        """A row names its decisions' fields, so that a later release can add one."""
        runs, stored = self.runs(), self.decisions.view(_STORED_PART)["open"]
        own = {"runs": len(runs), "width": self.inputs.shape[1], "fields": OPEN_DECISION.names}
        return rows.pack(own | header, runs, self.inputs, stored, *more)

    @staticmethod
    def is_encoded(contents: bytes) -> bool:
        return contents.startswith(b'{"runs"')

    @classmethod
    def decode(cls, contents: bytes) -> tuple[Self, Body, memoryview]:
        """Give the block, its header, and what follows it."""
        header, data = rows.unpack(contents)
        runs = np.frombuffer(data, _RUN, header["runs"])
        sizes, fields = runs["size"], header["fields"]
        size = int(sizes.sum())
        inputs = np.frombuffer(data, "<f8", size * header["width"], runs.nbytes)
        start = runs.nbytes + inputs.nbytes
        end = start + size * sum(OPEN_DECISION[name].itemsize for name in fields)
        joined = observations(rows.records_in(data[start:end], fields, OPEN_DECISION), 0, 1)
        if len(joined) != size:
            raise ValueError("a block lacks some of its decisions")
        joined["worker"], joined["entry"] = (
            runs["worker"].repeat(sizes),
            runs["entry"].repeat(sizes),
        )
        joined["number"] = (runs["start"] - sizes.cumsum() + sizes).repeat(sizes) + np.arange(size)
        return cls(joined, inputs.reshape(size, header["width"])), header, data[end:]
