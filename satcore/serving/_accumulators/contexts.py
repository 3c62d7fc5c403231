"""Holds each contextual decision's input in the store, until a model has learned from it.

The inputs wait in blocks of one worker's consecutive decisions. Once a block's windows have closed,
it is learned. It then stays for a few minutes more, with its sites, since a click that came in time
may still be on its way from another worker.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from satcore.serving._ledger import rows
from satcore.serving._ledger.rows import CONTEXTS, LEARNED, Records
from satcore.serving._ledger.windows import OPEN_DECISION, SLICES, fields_in_format_2
from satcore.serving._stores.protocol import FOREVER, Transaction

# What a decision was learned with. An exposure of 0 means that it was not.
OUTCOME = np.dtype(
    [("reward", "<f8"), ("exposure", "<f8"), ("precision", "<f8"), ("moment", "<f8")]
)

_MOST_NUMBERS_IN_BLOCK = 1 << 15
_SHORTEST_STAY, _LONGEST_STAY = 10_000_000, 300_000_000  # a few syncs, and five minutes


class Block(NamedTuple):
    """Some decisions with their inputs.

    Attributes:
        worker: The one that made them.
        start: The number of the first.
        entry: The one that opened them.
        decisions: As open ones.
        inputs: A row for each.
        outcomes: A record for each, once they have been learned.
        half_lives: By segment, how far its model had decayed by then.
    """

    worker: int
    start: int
    entry: int
    decisions: Records
    inputs: NDArray[np.float64]
    outcomes: Records
    half_lives: Mapping[int, float]

    @property
    def end(self) -> int:
        return self.start + len(self.decisions)

    @property
    def key(self) -> str:
        return f"{self.worker:x}:{self.start:x}:{self.end:x}"

    @property
    def latest(self) -> int:
        return int(self.decisions["time"].max())

    def encode(self) -> bytes:
        header = {
            "fields": rows.field_names(self.decisions),
            "entry": self.entry,
            "width": self.inputs.shape[1],
            "half_lives": list(self.half_lives.items()),
        }
        return rows.pack(header, self.inputs, self.decisions, self.outcomes)

    @classmethod
    def decode(cls, key: str, contents: bytes) -> Self:
        (worker, start, end), (header, data) = _span(key), rows.unpack(contents)
        inputs = np.frombuffer(data, "<f8", (end - start) * header["width"])
        fields = header.get("fields") or fields_in_format_2(OPEN_DECISION)
        last = inputs.nbytes + (end - start) * sum(OPEN_DECISION[name].itemsize for name in fields)
        decisions = rows.records_in(data[inputs.nbytes : last], fields, OPEN_DECISION)
        outcomes = np.frombuffer(data[last:], OUTCOME)
        inputs, half_lives = inputs.reshape(end - start, -1), dict(header["half_lives"])
        return cls(worker, start, header["entry"], decisions, inputs, outcomes, half_lives)


class Contexts:
    """The blocks, in one transaction. Its times mean what they do for `Windows`."""

    def __init__(self, store: Transaction, window: int, now: int, latest: int) -> None:
        self._store, self._window, self._now, self._latest = store, window, now, latest
        self._due, self._slice = now - window, window // SLICES + 1

    def open_and_take_due(
        self,
        worker: int,
        entry: int,
        numbers: NDArray[np.int64],
        decisions: Records,
        inputs: NDArray[np.float64],
    ) -> list[Block]:
        """Store a worker's new decisions, and take out every block whose windows have closed."""
        due = self._read(CONTEXTS, list(self._store.timed(CONTEXTS, self._due, self._latest)))
        for block in due:
            self._store.delete(CONTEXTS, block.key)
        most = _MOST_NUMBERS_IN_BLOCK // max(inputs.shape[1], 8)
        labels = numbers - np.arange(len(numbers)), decisions["time"] // self._slice
        for first, end in rows.runs(*labels):
            # None is learned before `Windows` closes it, or its late reward would go unnoticed.
            latest = int(decisions["time"][first:end].max())
            for start in range(first, end, most):
                own = slice(start, min(start + most, end))
                parts = decisions[own], inputs[own], np.zeros(0, OUTCOME)
                block = Block(worker, int(numbers[start]), entry, *parts, {})
                if latest <= self._due:
                    due.append(block)
                else:
                    rows.put(self._store, CONTEXTS, block.key, block.encode(), latest)
        return due

    def learned_with(self, late: Records) -> tuple[list[Block], int]:
        """Give the learned blocks that have these rewards' decisions, and count those gone.

        A decision whose block has not been learned yet is neither.
        """
        if not len(late):
            return [], 0
        waiting = self._store.timed(CONTEXTS, int(late["time"].max()) + self._slice)
        learned = self._store.timed(LEARNED, FOREVER)
        workers, is_found, keys = set(late["worker"].tolist()), np.zeros(len(late), bool), []
        for key in (*waiting, *learned):
            worker, start, end = _span(key)
            if worker in workers and (held := holds(late, worker, start, end)).any():
                is_found |= held
                keys += [key] * (key in learned)
        return self._read(LEARNED, keys), int(np.count_nonzero(~is_found))

    def keep_learned(self, blocks: list[Block]) -> None:
        """Store the blocks just learned, and delete those that have stayed long enough."""
        stay = min(max(self._window, _SHORTEST_STAY), _LONGEST_STAY)
        for key in self._store.timed(LEARNED, self._now - stay, self._latest + self._window):
            self._store.delete(LEARNED, key)
        for block in blocks:  # one that a wrong clock closed early stays until its true end
            closed_at = max(self._now, min(block.latest, self._latest) + self._window)
            rows.put(self._store, LEARNED, block.key, block.encode(), closed_at)

    def _read(self, table: str, keys: list[str]) -> list[Block]:
        found = rows.require(self._store, table, keys)
        return [Block.decode(key, contents) for key, contents in zip(keys, found, strict=True)]


def holds(rewards: Records, worker: int, start: int, end: int) -> NDArray[np.bool_]:
    """Tell which rewards are for a worker's decisions from `start` up to `end`."""
    numbers = rewards["number"]
    return np.asarray((rewards["worker"] == worker) & (numbers >= start) & (numbers < end))


def _span(key: str) -> tuple[int, int, int]:
    worker, start, end = (int(part, 16) for part in key.split(":"))
    return worker, start, end
