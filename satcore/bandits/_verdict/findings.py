"""The figures of a verdict, from which its words and its plot are made."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeAlias

from satcore.bandits._status import ArmT_co

Outcome: TypeAlias = Literal["better", "worse", "unproven"]


@dataclass(frozen=True)
class Comparison:
    """One arm against the control.

    Attributes:
        lift: The arm's mean divided by the control's mean, minus 1. Where lower is better, a better
            arm has a negative lift. The lift is infinite if only the control has earned nothing,
            and NaN if there is nothing to compare.
        interval: (low, high) for the true lift. All the arms' intervals hold together and, unless
            the horizon is fixed, however often they are read.
        outcome: "better" or "worse" if that interval leaves out 0, and otherwise "unproven".
    """

    lift: float
    interval: tuple[float, float]
    outcome: Outcome


class Basis(NamedTuple):
    """What the words of a verdict say of the data that it rests on."""

    is_from_rows: bool
    planned_shares: tuple[float, ...] | None
    split_has_changed: bool
    all_arms_met: bool  # each was shown in the same period as some other
    worth_of_a_view: float  # in independent views
    is_live: bool = False


@dataclass(frozen=True, eq=False)
class Findings(Generic[ArmT_co]):
    """The fields of a `Verdict`, whose docstring explains them."""

    leader: ArmT_co | None
    done: bool
    chance_best: Mapping[ArmT_co, float]
    expected_loss: float
    lift: float
    lift_interval: tuple[float, float]
    beats_control: bool
    control: ArmT_co
    slack: float
    confidence: float
    chance_within_slack: float
    family: str
    counts: Mapping[ArmT_co, float] = field(repr=False)
    means: Mapping[ArmT_co, float] = field(repr=False)
    intervals: Mapping[ArmT_co, tuple[float, float]] = field(repr=False)
    shipped: ArmT_co | None = None
    comparisons: Mapping[ArmT_co, Comparison] = field(default_factory=dict)
    lower_is_better: bool = False
    fixed_horizon: bool = False
    split_fits: bool | None = None
    period: str | None = None
    user: str | None = None
    _basis: Basis | None = field(default=None, repr=False)
    broken_limits: Mapping[ArmT_co, tuple[str, ...]] = field(default_factory=dict)
    _doubts_limits: bool = field(default=False, repr=False)  # whether the leader may break one


AnyVerdict: TypeAlias = Findings[Any]
