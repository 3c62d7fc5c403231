"""How much each slot of a slate is seen, from a log."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import overload

from satcore import _checks as check
from satcore import _text
from satcore.logs._log import Log, require_log
from satcore.logs._slots import fit_slots


@dataclass(frozen=True, repr=False)
class PositionEffects(Sequence[float]):
    """Each slot's chance of being seen, relative to the first. It serves as `position_weights`.

    Attributes:
        positions: The slots, as the log numbers them.
        weights: Each one's weight. The first is 1.
        intervals: Their confidence intervals.
    """

    positions: tuple[int, ...]
    weights: tuple[float, ...]
    intervals: tuple[tuple[float, float], ...]

    @overload
    def __getitem__(self, index: int) -> float: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[float]: ...
    def __getitem__(self, index: int | slice) -> float | Sequence[float]:
        return self.weights[index]

    def __len__(self) -> int:
        return len(self.weights)

    def __repr__(self) -> str:
        rows = [
            (str(position), f"{weight:.3f}", f"{low:.3f} to {high:.3f}")
            for position, weight, (low, high) in zip(
                self.positions, self.weights, self.intervals, strict=True
            )
        ]
        return _text.table([("Position", "Weight", "Interval"), *rows])


def position_effects(log: Log[int | str], *, confidence: float = 0.95) -> PositionEffects:
    """Estimate how much each slot is seen, by comparing each arm with itself in other slots.

    A policy puts its best arms first, so raw rates by slot overstate the first. This fits a mean
    reward that is the slot's weight times that of the arm in its segment. If the log has features,
    it allows for those too, which it must where a contextual policy filled the slots.
    """
    confidence = check.confidence(confidence)
    require_log(log)
    return PositionEffects(*fit_slots(log, log.segment_indices, confidence))
