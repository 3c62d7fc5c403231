"""Keeps the contextual decisions that have just been learned, with their inputs and sites.

They stay for a few minutes, since a click that came in time may still be on its way from another
worker. A row's key has the ranges of its workers and times, so such a click finds it unread.

For the same reason, a change is not believed at first. The decisions that show it are *suspects*:
they are learned without the detector, and learned anew with it once their clicks have had time.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from satcore.serving._ledger import rows
from satcore.serving._ledger.blocks import OPEN_DECISION, Block, fields_in_format_2
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.rows import LEARNED, Records
from satcore.serving._ledger.windows import span_of_a_block
from satcore.serving._stores.protocol import FOREVER, KEYS_AT_ONCE, NEVER

# What a decision was learned with. An exposure of 0 means that it was not.
OUTCOME = np.dtype(
    [("reward", "<f8"), ("exposure", "<f8"), ("precision", "<f8"), ("moment", "<f8")]
)

_SHORTEST_STAY, _LONGEST_STAY = 10_000_000, 300_000_000  # a few syncs, and five minutes
CLICKS_DUE = _SHORTEST_STAY  # the time after which suspects are judged


class Learned(NamedTuple):
    """Some decisions, with a record of what each was learned with.

    `half_lives` has, by segment, how far its model had decayed by then. Suspects have the time
    at which they are `judged_at`, which ends their row's key.
    """

    block: Block
    outcomes: Records
    half_lives: Mapping[int, float]
    judged_at: int = NEVER

    def encode(self) -> bytes:
        return self.block.encode(self.outcomes, half_lives=list(self.half_lives.items()))

    @classmethod
    def decode(cls, key: str, contents: bytes) -> Self:
        if Block.is_encoded(contents):
            block, header, rest = Block.decode(contents)
        else:  # Format version 2 had a row for one worker's consecutive decisions.
            (worker, start, end), (header, data) = _numbers_in(key), rows.unpack(contents)
            inputs = np.frombuffer(data, "<f8", (end - start) * header["width"])
            fields = fields_in_format_2(OPEN_DECISION)
            last = inputs.nbytes + (end - start) * sum(OPEN_DECISION[n].itemsize for n in fields)
            decisions = rows.records_in(data[inputs.nbytes : last], fields, OPEN_DECISION)
            inputs, rest = inputs.reshape(end - start, -1), data[last:]
            block = Block.of_worker(worker, start, header["entry"], decisions, inputs)
        outcomes, half_lives = np.frombuffer(rest, OUTCOME), dict(header["half_lives"])
        block.decisions["reward"] = outcomes["reward"] if len(outcomes) else 0
        return cls(block, outcomes, half_lives, _judged_at(key))


class Contexts:
    """The learned decisions, in one transaction. It reads about `most` of them."""

    def __init__(self, draft: Draft, most: int) -> None:
        self._draft, self._store, self._most = draft, draft.store, most
        self._window = draft.settings.window
        self._stay = min(max(self._window, _SHORTEST_STAY), _LONGEST_STAY)

    def in_rows(self, blocks: list[Block]) -> list[Block]:
        """Cut the decisions that are due into blocks that suit a row, by their workers."""
        if not blocks:
            return []
        whole = Block.joined(blocks)
        whole = whole.at(np.lexsort((whole.decisions["number"], whole.decisions["worker"])))
        return list(whole.in_rows(span_of_a_block(self._window), self._most))

    def take_back(self, late: Records) -> tuple[list[Learned], NDArray[np.bool_]]:
        """Take out the rows that have these late rewards' decisions, and give those the rewards.

        It also tells which of the late rewards are in none of those rows.
        """
        found, left = [], self._most
        decisions = late[["worker", "number"]].tolist()
        waiting = {decision: place for place, decision in enumerate(decisions)}
        listed = self._store.timed(LEARNED, FOREVER) if len(late) else {}
        for key in sorted(listed.keys() - self._store.deleted.get(LEARNED, ())):
            if left <= 0 or not waiting:
                break
            if not may_hold(key, late).any() or not (
                contents := rows.get(self._store, LEARNED, [key])[0]
            ):
                continue
            learned = Learned.decode(key, contents)
            own, left = learned.block.decisions, left - len(learned.block.decisions)
            places = np.array(
                [waiting.pop(each, -1) for each in own[["worker", "number"]].tolist()]
            )
            if (places >= 0).any():
                own["reward"][places >= 0] = late["reward"][places[places >= 0]]
                rows.delete(self._store, LEARNED, key)
                found.append(learned)
        is_gone = np.zeros(len(late), bool)
        is_gone[list(waiting.values())] = True
        return found, is_gone

    def expire(self) -> list[Learned]:
        """Take out the rows that have stayed long enough, and give those of suspects."""
        store, draft, suspects, left = self._store, self._draft, [], self._most
        too_late = min(draft.latest + self._window, FOREVER)
        for key in store.timed(LEARNED, draft.now - self._stay, too_late, KEYS_AT_ONCE):
            if _judged_at(key) != NEVER and key not in store.deleted.get(LEARNED, ()):
                if left <= 0:
                    continue
                for contents in filter(None, rows.get(store, LEARNED, [key])):
                    suspects.append(Learned.decode(key, contents)._replace(judged_at=draft.now))
                    left -= len(suspects[-1].outcomes)
            rows.delete(store, LEARNED, key)
        return suspects

    def keep(self, learned: list[Learned]) -> None:
        """Store the decisions that have just been learned."""
        draft = self._draft
        for place, each in enumerate(learned):
            workers, times = (each.block.decisions[name] for name in ("worker", "time"))
            numbers = workers.min(), workers.max(), times.min(), times.max(), draft.entry, place
            key = ":".join(f"{number:x}" for number in numbers)
            # A block that a wrong clock closed early stays until its true end.
            closed_at = max(draft.now, min(int(times.max()), draft.latest) + self._window)
            if each.judged_at != NEVER:
                key, closed_at = f"{key}?{each.judged_at:x}", each.judged_at - self._stay
            rows.put(self._store, LEARNED, key, each.encode(), closed_at)


def may_hold(key: str, late: Records) -> NDArray[np.bool_]:
    """Tell which of the rewards are for decisions within the ranges of a row's key."""
    try:
        first, *bounds = _numbers_in(key)
    except ValueError:
        return np.zeros(len(late), bool)  # The key is damaged, and the row will soon be deleted.
    workers, column = late["worker"], late["time" if len(bounds) > 2 else "number"]
    last, start, end = bounds[:3] if len(bounds) > 2 else (first, *bounds)
    return np.asarray((workers >= first) & (workers <= last) & (column >= start) & (column <= end))


def _judged_at(key: str) -> int:
    _, mark, time = key.partition("?")
    return int(time, 16) if mark and rows.is_number(time.removeprefix("-")) else NEVER


def _numbers_in(key: str) -> list[int]:
    return [int(part, 16) for part in key.partition("?")[0].split(":")]
