"""Closed decisions on their way into the models, and the record of how each was learned."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.learning import learn_rows
from satcore._stats.families import Floats
from satcore.serving._accumulators.contexts import OUTCOME, Learned
from satcore.serving._accumulators.models import SegmentModel
from satcore.serving._ledger import rows
from satcore.serving._ledger.blocks import Block
from satcore.serving._stores.protocol import NEVER


class Lesson:
    """Some blocks of those sizes, joined.

    Attributes:
        starts: The place of each block's first decision, and then the number of decisions.
        positions: Each decision's arm in its model, or -1 if it teaches nothing.
        judged_at: When each suspect is to be judged, and NEVER for the other decisions.
    """

    def __init__(
        self, whole: Block, sizes: Sequence[int], positions: NDArray[np.int32], exposures: Floats
    ) -> None:
        self.starts: list[int] = np.cumsum([0, *sizes]).tolist()
        self.positions, self.judged_at = positions, np.full(len(positions), NEVER)
        self._whole, self._outcomes = whole, np.zeros(len(positions), OUTCOME)
        self._outcomes["reward"], self._outcomes["exposure"] = whole.decisions["reward"], exposures
        self._half_lives: dict[int, float] = {}

    def by_segment(self) -> Iterator[tuple[int, NDArray[np.intp]]]:
        """Give each segment's key, and its decisions' places in the order of their times."""
        segments = self._whole.decisions["segment"]
        order = np.lexsort((self._whole.decisions["time"], segments))
        order = order[self.positions[order] >= 0]
        for start, end in rows.runs(segments[order]):
            yield int(segments[order[start]]), order[start:end]

    def teach(
        self, key: int, segment: SegmentModel, own: NDArray[np.intp], is_watched: NDArray[np.bool_]
    ) -> None:
        """Have a segment's model learn from the decisions at these places."""
        outcomes, inputs = self._outcomes, self._whole.inputs[own]
        observed = self.positions[own], inputs, outcomes["reward"][own], outcomes["exposure"][own]
        sites = learn_rows(segment.model, *observed, is_watched.view(np.uint8))
        outcomes["precision"][own], outcomes["moment"][own] = sites.T
        self._half_lives[key] = segment.half_lives

    def learned(self) -> list[Learned]:
        """Give the blocks with their outcomes. Suspects get blocks of their own."""
        found = []
        for start, end in pairwise(self.starts):
            times = self.judged_at[start:end]
            for time in np.unique(times).tolist():
                block = self._whole.at(places := start + np.flatnonzero(times == time))
                keys = self._half_lives.keys() & block.decisions["segment"].tolist()
                half_lives = {key: self._half_lives[key] for key in keys}
                found.append(Learned(block, self._outcomes[places], half_lives, time))
        return found
