"""What is measured of a decision."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from satcore._stats.families import FAMILIES, REVENUE, Family

REWARD = "reward"  # the name of the metric that a rule's threshold is for

# A result is of the rewards themselves, or of each reward times its arm's value.
Unit: TypeAlias = Literal["reward", "reward times value"]


def unit_of(values: object) -> Unit:
    """Name the unit of a result that was measured with those values, or with None."""
    return "reward" if values is None else "reward times value"


class Metric(NamedTuple):
    """One thing that is measured of each decision.

    Attributes:
        name: It tells the metric's values and columns from those of others.
        family: That of its values.
        lower_is_better: Whether the values are harms, such as errors.
    """

    name: str
    family: Family
    lower_is_better: bool = False

    @classmethod
    def of_rule(cls, options: Mapping[str, Any]) -> Self:
        """Give the reward as a rule with these options takes it."""
        return cls(REWARD, FAMILIES[options.get("family")], options.get("lower_is_better", False))


COST = Metric("cost", REVENUE, lower_is_better=True)  # of a request, to the two cheapest policies
