"""The ledger's second step: hold each decision until its window closes, and join it to its reward.

Open decisions wait in blocks, each under the time of its earliest. A transaction takes the oldest
blocks that have decisions due, up to a limit, and puts back those decisions that are not.
"""

from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np

from satcore.serving._ledger import rows
from satcore.serving._ledger.blocks import OBSERVATION, OPEN_DECISION, Block, fields_in_format_2
from satcore.serving._ledger.numbers import Numbers
from satcore.serving._ledger.rewards import EarliestRewards
from satcore.serving._ledger.rows import OPEN, Loss, Records, rows_for
from satcore.serving._stores.protocol import FOREVER, Transaction

NO_SEGMENT = 0  # the key under which a decision waits that will not count
_DEFERRED = "deferred:"
_ROWS_AT_ONCE = 8  # that are read in the first round trip


def span_of_a_block(window: int) -> int:
    """Give the time that one block may span. It is rewritten at every sync while it is part due."""
    return max(window // 64, 10_000_000)


def defer(store: Transaction, name: str, waiting: Records) -> None:
    """Hold observations that are joined already, until their windows close."""
    contents = rows.pack({"fields": rows.field_names(waiting)}, waiting)
    corrected = int(np.count_nonzero(waiting["weight"] < 0))
    loss = Loss(max(len(waiting) - 2 * corrected, 0), corrected)
    rows.put(store, OPEN, _DEFERRED + name, contents, int(waiting["time"].min()), loss)


def decode(key: str, contents: bytes) -> Block:
    """Read a row of any format version."""
    if Block.is_encoded(contents):
        return Block.decode(contents)[0]
    if contents.startswith(b'{"fields"'):
        header, data = rows.unpack(contents)
        decisions = rows.records_in(data, header["fields"], OBSERVATION)
    elif key.startswith(_DEFERRED):
        fields = fields_in_format_2(OBSERVATION)
        decisions = rows.records_in(memoryview(contents), fields, OBSERVATION)
    else:
        worker, start = (int(part, 16) for part in key.split(":"))
        entry, fields = int.from_bytes(contents[:8], "little"), fields_in_format_2(OPEN_DECISION)
        decisions = rows.records_in(memoryview(contents)[8:], fields, OPEN_DECISION)
        return Block.of_worker(worker, start, entry, decisions, np.zeros((len(decisions), 0)))
    return Block(decisions, np.zeros((len(decisions), 0)))


def take_blocks(
    store: Transaction,
    table: str,
    keys: Sequence[str],
    most: int,
    decode: Callable[[str, bytes], Block],
) -> tuple[list[tuple[str, Block]], int]:
    """Take rows out of a table in turn, until they have `most` decisions.

    It gives their keys and blocks, and the number of keys that it has used, with those of any lost
    rows. Each round trip reads about as many rows as still seem to be needed.
    """
    found, size, taken, read = [], _ROWS_AT_ONCE, 0, 0
    while read < len(keys) and taken < most:
        some = keys[read : read + size]
        for key, contents in zip(some, rows.get(store, table, some), strict=True):
            if taken < most:
                rows.delete(store, table, key)
                read += 1
                if contents is not None:
                    found.append((key, block := decode(key, contents)))
                    taken += len(block.decisions)
        size = min(2 * size, (most - taken) * read // (taken + 1) + 1)
    return found, read


class Windows:
    """The open decisions, in one transaction.

    Decisions made by `due` close now. So do those dated after `latest`, which a wrong clock made.
    It reads about `most` of them. If that leaves some, `left_from` is the time of the oldest.
    The windows of those made by `ended` have ended, which is later if the deployment has a wait.
    """

    def __init__(
        self,
        store: Transaction,
        entry: int,
        window: int,
        due: int,
        ended: int,
        latest: int,
        most: int,
    ) -> None:
        self._store, self._entry, self._span = store, entry, span_of_a_block(window)
        self._due, self._ended, self._latest, self._most = due, ended, latest, most
        self._rows_written, self.left_from = 0, FOREVER

    def advance(
        self, opened: Block, corrections: Records, numbers: Numbers, earliest: EarliestRewards
    ) -> tuple[list[Block], Records]:
        """Open these decisions. Give the blocks that close, and all the observations that do.

        A correction waits if a wrong clock, or a migration, closed its decision before its time.
        """
        blocks, parts = [], [self._release(str(self._entry), corrections)]
        for key, block in self._take_oldest():
            if key.startswith(_DEFERRED):
                parts.append(self._release(key.removeprefix(_DEFERRED), block.decisions))
            else:
                blocks.append(block)
        # Only the blocks of format version 2 differ in width, as they have no inputs.
        alike = groupby(blocks, lambda block: block.inputs.shape[1])
        due = [self._keep_open(Block.joined([*own]), self._due, self._latest) for _, own in alike]
        # New decisions wait for any older ones, since a change is detected in the order of time.
        due.append(self._keep_open(opened, min(self._due, self.left_from - 1), FOREVER))
        due = [block for block in due if len(block.decisions)]
        spans = [span for block in due for span in block.add_rewards(earliest)]
        numbers.fetch(worker for worker, _, _ in spans)
        for worker, start, end in spans:
            numbers.to_change(worker).open.remove(start, end)
        return due, rows.joined([*parts, *(block.decisions for block in due)], OBSERVATION)

    def _take_oldest(self) -> list[tuple[str, Block]]:
        store, most_rows = self._store, rows_for(self._most)
        times = rows.timed(store, OPEN, self._due, self._latest, most_rows + 1)
        keys = list(times)
        if len(keys) > 4 * _ROWS_AT_ONCE:
            store.hold()
        found, read = take_blocks(store, OPEN, keys[:most_rows], self._most, decode)
        if read < len(keys):
            self.left_from = min(times[keys[read]], self._due)
        return found

    def _keep_open(self, block: Block, due: int, latest: int) -> Block:
        """Store the decisions that stay open, and give the others."""
        times = block.decisions["time"]
        waits = (times > due) & (times <= latest)
        for row in block.at(waits.nonzero()[0]).in_rows(self._span, self._most):
            key, self._rows_written = (
                f"{self._entry:x}-{self._rows_written}",
                self._rows_written + 1,
            )
            time, loss = int(row.decisions["time"].min()), Loss(len(row.decisions), 0)
            rows.put(self._store, OPEN, key, row.encode(), time, loss)
        return block.at((~waits).nonzero()[0])

    def _release(self, name: str, joined: Records) -> Records:
        waits = (joined["time"] > self._ended) & (joined["time"] <= self._latest)
        if not waits.any():
            return joined
        defer(self._store, name, joined.compress(waits))
        return joined.compress(~waits)
