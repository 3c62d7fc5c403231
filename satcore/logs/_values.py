"""The values by which a log's rewards are multiplied, so that a result is in a policy's unit."""

from collections.abc import Iterable, Mapping
from typing import Literal, TypeAlias

import numpy as np

from satcore import _checks as check
from satcore._stats.families import Floats
from satcore.bandits._policy import ArmT
from satcore.contextual._policy import ContextualPolicy
from satcore.contextual._spec import checked_values
from satcore.logs._log import Log

Values: TypeAlias = Mapping[ArmT, float] | Literal["auto"] | None


def values_for(policy: object, values: object) -> dict[int | str, float] | None:
    """Read the option `values`, whose "auto" stands for the policy's own, if it has any."""
    if isinstance(values, str):
        check.one_of("values, if it is no mapping or None,", values, ["auto"])
        return policy.values if isinstance(policy, ContextualPolicy) else None
    return None if values is None else checked_values(values)


def require_values(
    values: Mapping[int | str, float], subject: str, played: Iterable[int | str]
) -> None:
    for arm in played:
        if arm not in values:
            raise ValueError(f"{subject} plays {arm!r}, whose value is missing")


def values_by_row(log: Log[int | str], values: Mapping[int | str, float]) -> Floats:
    """Give the value of each row's arm, or 0 if that has none."""
    return np.array([values.get(arm, 0) for arm in log.arms], np.float64)[log.arm_indices]
