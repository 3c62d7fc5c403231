"""From the forms that a target policy may take to its probability of each logged row."""

import math
from collections.abc import Mapping
from reprlib import repr as brief
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from satcore import _checks as check
from satcore._stats.families import Floats
from satcore.bandits._policy import ArmT, Policy
from satcore.contextual._policy import ContextualPolicy
from satcore.logs._log import Log, refuse_unseen

Chances: TypeAlias = Mapping[ArmT, float] | Policy[ArmT]
Target: TypeAlias = Chances[ArmT] | ContextualPolicy[ArmT] | Mapping[str, Chances[ArmT]] | ArrayLike

_FLOAT_ERROR = 1e-6  # a few steps of a float32
_ALWAYS_ROUNDING = 0.002  # a sum this close to 1 is accepted, however it was typed
_NEVER_ROUNDING = 0.05  # an uneven split this far from 1 is refused, however many arms it has
_NEGLIGIBLE = 1e-9


def resolve(log: Log[int | str], target: object) -> tuple[Floats, Floats | None]:
    """Give the target's probability of each row, in an array that the caller may overwrite.

    It also gives the table by segment and arm, unless the target has only each row's probability.
    """
    if not isinstance(target, Mapping | Policy):
        if isinstance(target, str) or not hasattr(target, "__len__"):
            raise TypeError(f"target must be a mapping, a policy or an array, not {brief(target)}")
        by_row = check.reals("target", np.asarray(target), 1, 0, 1 + _FLOAT_ERROR)
        np.minimum(by_row, 1, out=by_row)
        if len(by_row) != len(log):
            joined = "" if log.source_rows is None else "; index it with log.source_rows"
            raise ValueError(f"target has {len(by_row):,} rows, and the log {len(log):,}{joined}")
        return by_row, None
    if isinstance(target, Policy) or not any(
        isinstance(each, Mapping | Policy) for each in target.values()
    ):
        chances = _chances(log, target, "the target")
        return chances[log.arm_indices], np.tile(chances, (len(log.segments), 1))
    for segment in log.segments:
        if segment not in target:
            hint = ": name the log's segment column" if log.segment_indices is None else ""
            raise ValueError(f"the target has nothing for the log's segment {segment!r}{hint}")
    table = np.array(
        [_chances(log, target[name], f"the target for {name!r}") for name in log.segments]
    )
    return at_rows(log, table), table


def at_rows(log: Log[int | str], table: Floats) -> Floats:
    """Each row's entry in a table by segment and arm."""
    segments = 0 if log.segment_indices is None else log.segment_indices
    entries: Floats = table[segments, log.arm_indices]
    return entries


def refuse_own_select(policy: Policy[Any] | ContextualPolicy[Any], name: str) -> None:
    """Refuse a subclass that chooses in its own way, since its rule's chances are not its own."""
    owner = next(each for each in type(policy).__mro__ if "select" in vars(each))
    if not owner.__module__.startswith("satcore."):
        raise TypeError(
            f"{name} has its own select, so its probabilities are not known: give an array of "
            "each row's probability, or replay it"
        )


def _chances(log: Log[int | str], target: object, name: str) -> Floats:
    if isinstance(target, Policy):
        if type(target).probabilities is Policy.probabilities:
            refuse_own_select(target, name)
        target = target.probabilities()
    if not isinstance(target, Mapping):
        raise TypeError(f"{name} must be a mapping or a policy, not {brief(target)}")
    given = {
        arm: check.real(f"in {name}, the probability of {arm!r}", chance, 0, 1 + _FLOAT_ERROR)
        for arm, chance in target.items()
    }
    total = math.fsum(given.values())
    omits_an_arm = any(arm not in given for arm in log.arms)
    if not _is_rounded_split([chance for chance in given.values() if chance], omits_an_arm):
        raise ValueError(f"the probabilities of {name} add up to {total:.6g}, not to 1")
    refuse_unseen(log, name, [arm for arm, chance in given.items() if chance > _NEGLIGIBLE])
    return np.array([given.get(arm, 0.0) / total for arm in log.arms])


def _is_rounded_split(chances: list[float], omits_an_arm: bool) -> bool:
    """Whether these positive probabilities add up to 1, but for the rounding of their last place.

    A shortfall as large as one of them is not rounding if the target omits one of the log's arms:
    that arm was probably forgotten.
    """
    shortfall = 1 - math.fsum(chances)
    miss = abs(shortfall)
    if miss <= _ALWAYS_ROUNDING + _FLOAT_ERROR:
        return True
    if not chances or (omits_an_arm and shortfall > min(chances) - _FLOAT_ERROR):
        return False
    places = _decimal_places(chances)
    if_rounded = len(chances) * 10.0**-places / 2
    if len(set(chances)) == 1 and miss <= if_rounded + _FLOAT_ERROR:
        return True
    # From three places on, digits may also have been cut off, as in six times 0.166.
    allowed = if_rounded if places == 2 else 2 * if_rounded
    return miss < min(allowed, _NEVER_ROUNDING) - _FLOAT_ERROR


def _decimal_places(chances: list[float]) -> int:
    """The places to which they were typed. At least two count, so that 0.5 and 0.4 is a mistake."""
    for places in range(2, 9):
        if np.allclose(np.round(chances, places), chances, rtol=_FLOAT_ERROR, atol=0):
            return places
    return 9
