"""Keeps closed decisions from the models for as long as their rewards seem yet to be loaded.

That is so while a deployment has closed many decisions and has never had a reward, and while one
that waits for loads misses a load. The totals can take such decisions for misses, and be corrected.
A model cannot, since it needs each reward's context. So the decisions wait here with their inputs,
for at most the retention.

Format version 2 kept the inputs of its open decisions in the same table.
"""

import numpy as np
from numpy.typing import NDArray

from satcore.serving._accumulators.contexts import OUTCOME, Learned, may_hold
from satcore.serving._ledger import rows
from satcore.serving._ledger.blocks import Block
from satcore.serving._ledger.draft import Draft
from satcore.serving._ledger.rewards import EarliestRewards
from satcore.serving._ledger.rows import CONTEXTS, Records
from satcore.serving._ledger.windows import take_blocks
from satcore.serving._stores.protocol import FOREVER, KEYS_AT_ONCE, NEVER

_FEW_MISSES = 100  # which are believed without any reward, and mislead a model little if false


class Postponed:
    """The postponed decisions, in one transaction. It reads about `most` of them."""

    def __init__(self, draft: Draft, most: int) -> None:
        self._draft, self._most = draft, most
        self._ended = draft.now - draft.settings.window
        self._times = draft.store.timed(CONTEXTS, self._ended, most=KEYS_AT_ONCE)
        self._is_behind = len(self._times) == KEYS_AT_ONCE

    def has(self, late: Records) -> NDArray[np.bool_]:
        """Tell which late rewards are for decisions as recent as those that wait here."""
        found = np.asarray(late["time"] >= min(self._times.values(), default=FOREVER))
        for key in (key for key in self._times if ":" in key):  # Format 2 has the latest time.
            found |= may_hold(key, late)
        return found

    def take_due(self, earliest: EarliestRewards) -> list[Block]:
        """Take out the oldest decisions that may be learned now, with their rewards."""
        due = self._due()
        keys = [key for key, time in self._times.items() if time <= due]
        found, read = take_blocks(self._draft.store, CONTEXTS, keys, self._most, _decode)
        blocks = [block for _, block in found]
        for block in blocks:
            block.add_rewards(earliest)
        if read < len(keys) or read == KEYS_AT_ONCE:
            self._draft.backlog_from = self._times[keys[read - 1]]
        self._is_behind |= read < len(self._times)
        return blocks

    def pass_on(self, closed: list[Block]) -> list[Block]:
        """Postpone the blocks that must wait, and give the others.

        All wait behind any earlier ones, since a change is detected in the order of time.
        """
        draft, due, passed = self._draft, NEVER if self._is_behind else self._due(), []
        for place, block in enumerate(closed):
            if due < (time := int(block.decisions["time"].min())) <= self._ended:
                contents = Learned(block, np.zeros(0, OUTCOME), {}).encode()
                rows.put(draft.store, CONTEXTS, f"{draft.entry:x}-{place}", contents, time)
            else:
                passed.append(block)
        return passed

    def _due(self) -> int:
        """Give the time up to which the decisions are learned, with whatever rewards they have."""
        head = self._draft.head
        # A deployment that was migrated has no lineage, and its rewards have always come live.
        is_silent = head.rewarded_through == NEVER and head.closed > _FEW_MISSES and head.lineage
        if not (head.wait or is_silent):
            return self._ended
        loaded = min(head.rewarded_through, self._ended - head.wait)
        return max(loaded, self._ended - head.retention)


def _decode(key: str, contents: bytes) -> Block:
    return Learned.decode(key, contents).block
