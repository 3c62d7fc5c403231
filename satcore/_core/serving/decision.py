"""What a request gets back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Generic, TypeVar

from satcore._core.contextual.encoding import plain_value

ArmT_co = TypeVar("ArmT_co", bound=int | str, covariant=True)

IGNORE_MISSING = "ignore_missing"  # a column of the log


class NoEligibleArm(ValueError):
    """`among` and `exclude` leave no arm of the catalogue."""


def no_eligible_arm(example: int | str, among: Sequence[int | str] | None) -> NoEligibleArm:
    """Make the error, for a catalogue that has this arm."""
    message = "no arm is eligible: among and exclude leave none of the catalogue"
    if among and type(among[0]) is not type(example):
        message += f", whose arms are of type {type(example).__name__}"
    return NoEligibleArm(message)


@dataclass(frozen=True, slots=True)
class Decision(Generic[ArmT_co]):
    """One arm to show.

    Attributes:
        arm: The arm.
        propensity: The probability with which it was drawn, given the slots filled before it.
        ticket: A URL-safe string, to hand to `Recommender.reward`.
        segment: The segment that it was drawn for.
        position: Its slot in a slate, from 0.
        time: When it was drawn, in seconds on the Recommender's clock.
        restricted: Whether eligibility or an earlier slot ruled out any arm.
    """

    arm: ArmT_co
    propensity: float
    ticket: str
    segment: str
    position: int
    time: float
    restricted: bool

    def to_row(self) -> dict[str, str | int | float | bool | None]:
        """Give the fields by name, as a row of a log that `logs.read` can join to its clicks.

        A contextual decision also gives each feature, and its pair features as pair0 and so on. A
        feature that is named like a field, such as "time", becomes "context_time". With
        `missing="ignore"` the row also has "ignore_missing", so that the join does the same.
        """
        return {
            "time": self.time,
            "segment": self.segment,
            "arm": self.arm,
            "propensity": self.propensity,
            "position": self.position,
            "restricted": self.restricted,
            "ticket": self.ticket,
        }


@dataclass(frozen=True, slots=True)
class ContextualDecision(Decision[ArmT_co]):
    """A decision that also holds what it was made for, so that `to_row` can log that."""

    _names: Sequence[str] = field(repr=False, compare=False)
    _context: Mapping[str, object] | Sequence[object] = field(repr=False, compare=False)
    _pair: Sequence[float] = field(repr=False, compare=False)

    def to_row(self) -> dict[str, str | int | float | bool | None]:
        given = self._context
        values = map(given.get, self._names) if isinstance(given, Mapping) else given
        row = Decision.to_row(self)
        row.update(zip(map(column_of, self._names), map(plain_value, values), strict=True))
        row.update((f"pair{i}", value) for i, value in enumerate(self._pair))
        return row


class SampledDecision(Decision[ArmT_co]):
    """A decision that counts only if it gets a reward."""

    __slots__ = ()

    def to_row(self) -> dict[str, str | int | float | bool | None]:
        return {**super().to_row(), IGNORE_MISSING: True}


class SampledContextualDecision(SampledDecision[ArmT_co], ContextualDecision[ArmT_co]):
    __slots__ = ()


def decision_type(has_context: bool, ignores_missing: bool) -> type[Decision[int | str]]:
    if has_context:
        return SampledContextualDecision if ignores_missing else ContextualDecision
    return SampledDecision if ignores_missing else Decision


_TAKEN = {"reward", IGNORE_MISSING, *(each.name for each in fields(Decision))}


def column_of(feature: str) -> str:
    """Name a feature's column in a log. Readers ignore case, so that does not tell names apart."""
    name = feature.strip().lower()
    is_taken = name in _TAKEN or (name.startswith("pair") and name[4:].isdecimal())
    return f"context_{feature}" if is_taken else feature
