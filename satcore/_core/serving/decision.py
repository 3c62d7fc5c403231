"""What a request gets back."""

from dataclasses import dataclass
from typing import Generic, TypeVar

ArmT_co = TypeVar("ArmT_co", bound=int | str, covariant=True)


class NoEligibleArm(ValueError):
    """`among` and `exclude` leave no arm of the catalogue."""


@dataclass(frozen=True, slots=True)
class Decision(Generic[ArmT_co]):
    """One arm to show.

    Attributes:
        arm: The arm.
        propensity: The probability with which it was drawn, given any earlier slots.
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

    def to_row(self) -> dict[str, str | int | float | bool]:
        """Give the fields by name, as a row of a log that `logs.read` can join to its clicks."""
        return {
            "time": self.time,
            "segment": self.segment,
            "arm": self.arm,
            "propensity": self.propensity,
            "position": self.position,
            "restricted": self.restricted,
            "ticket": self.ticket,
        }
