"""From the forms that a target policy may take to its probability of each logged row."""

import math
from collections.abc import Mapping
from reprlib import repr as brief
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore import _checks as check
from satcore.bandits._policy import ArmT, Policy
from satcore.logs._log import Log, refuse_unseen

Chances: TypeAlias = Mapping[ArmT, float] | Policy[ArmT]
Target: TypeAlias = Chances[ArmT] | Mapping[str, Chances[ArmT]] | ArrayLike

_ROUNDING = 0.002  # by which typed probabilities may miss a sum of 1
_NEGLIGIBLE = 1e-9


class Resolved(NamedTuple):
    by_row: NDArray[np.float64]  # the caller's own to overwrite
    table: NDArray[np.float64] | None  # by segment and arm, unless only `by_row` was given


def resolve(log: Log[int | str], target: object) -> Resolved:
    if not isinstance(target, Mapping | Policy):
        if isinstance(target, str) or not hasattr(target, "__len__"):
            raise TypeError(f"target must be a mapping, a policy or an array, not {brief(target)}")
        by_row = check.reals("target", np.asarray(target), 1, 0, 1)
        if len(by_row) != len(log):
            joined = "; index it with log.source_rows" * (log.source_rows is not None)
            raise ValueError(f"target has {len(by_row):,} rows, and the log {len(log):,}{joined}")
        return Resolved(by_row, None)
    if isinstance(target, Policy) or not any(
        isinstance(each, Mapping | Policy) for each in target.values()
    ):
        chances = _chances(log, target, "the target")
        return Resolved(chances[log.arm_indices], np.tile(chances, (len(log.segments), 1)))
    for segment in log.segments:
        if segment not in target:
            hint = ": name the log's segment column" * (log.segment_indices is None)
            raise ValueError(f"the target has nothing for the log's segment {segment!r}{hint}")
    table = np.array(
        [_chances(log, target[name], f"the target for {name!r}") for name in log.segments]
    )
    return Resolved(at_rows(log, table), table)


def at_rows(log: Log[int | str], table: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each row's entry in a table by segment and arm."""
    segments = 0 if log.segment_indices is None else log.segment_indices
    entries: NDArray[np.float64] = table[segments, log.arm_indices]
    return entries


def _chances(log: Log[int | str], target: object, name: str) -> NDArray[np.float64]:
    if isinstance(target, Policy):
        target = target.probabilities()
    if not isinstance(target, Mapping):
        raise TypeError(f"{name} must be a mapping or a policy, not {brief(target)}")
    given = {
        arm: check.real(f"in {name}, the probability of {arm!r}", chance, 0, 1)
        for arm, chance in target.items()
    }
    total = math.fsum(given.values())
    if abs(total - 1) > _ROUNDING:
        raise ValueError(f"the probabilities of {name} add up to {total:.6g}, not to 1")
    refuse_unseen(log, name, [arm for arm, chance in given.items() if chance > _NEGLIGIBLE])
    return np.array([given.get(arm, 0.0) / total for arm in log.arms])
