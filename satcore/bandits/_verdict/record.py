"""The verdict as users hold it, and its words."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic

from satcore._text import printable
from satcore.bandits._status import ArmT_co

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Verdict(Generic[ArmT_co]):
    """What a test has shown so far. `str` says it in sentences.

    Attributes:
        leader: The arm with the largest posterior mean, or None before the first click or sale.
        done: Advice that the test can stop: `chance_within_slack` has reached `confidence`.
        chance_best: Each arm's posterior probability of having the best mean.
        expected_loss: The reward for each view that shipping the leader is expected to cost,
            against the best arm. It is NaN without a leader.
        lift: The leader's mean over the control's, less 1. It is 0 if the control leads, infinite
            if the control has earned nothing, and NaN if there is nothing to compare.
        lift_interval: (low, high) for the true lift. It holds however often it is read.
        beats_control: Proof that the leader is better than the control: that interval is above 0.
        control: The arm that the leader is compared with.
        slack: The share by which the leader may fall short of the best arm.
        confidence: That of the advice and of the proof.
        chance_within_slack: The posterior probability that the leader falls short by no more.
        family: "bernoulli" or "revenue".
        counts: Each arm's views.
        means: Each arm's mean reward, or NaN if it has no view. In a live test it is what the arm
            would have earned with the same traffic at all times.
        intervals: Each arm's credible interval, which does not allow for repeated reading.
        shipped: The arm that a finished test shows, or else None.
    """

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

    def __str__(self) -> str:
        ending = [] if self.shipped is None else [f"The test has ended with {_name(self.shipped)}."]
        views = sum(self.counts.values())
        if self.leader is not None:
            return " ".join([*ending, self._lead(self.leader), self._advice(), self._proof()])
        success = "sale" if self.family == "revenue" else "click"
        cause = f"there has been no {success} in {_views(views)}" if views else "it has no data"
        return " ".join([*ending, f"There is no verdict{'' if ending else ' yet'}: {cause}."])

    def plot(self) -> "Figure":
        """Draw the arms' means and their chances of being best. Needs `satcore[plot]`."""
        from satcore.bandits._verdict.plot import draw

        return draw(self)

    def _lead(self, leader: int | str) -> str:
        (mean, views) = next((self.means[a], self.counts[a]) for a in self.means if a == leader)
        rate = f"{mean:.3g} a view" if self.family == "revenue" else f"a rate of {mean:.2%}"
        return f"{_name(leader)} leads, with {rate} over {_views(views)}."

    def _advice(self) -> str:
        chance = (
            f"the chance that it is within {100 * self.slack:g}% of the best arm is "
            f"{_chance(self.chance_within_slack)}"
        )
        if self.done:
            return f"{'You can stop' if self.shipped is None else 'It is a safe choice'}: {chance}."
        advice = "Keep testing" if self.shipped is None else "That is not certain"
        return f"{advice}: {chance}, short of {100 * self.confidence:g}%."

    def _proof(self) -> str:
        control, (low, high) = f"the control, {_name(self.control)}", self.lift_interval
        if self.leader == self.control:
            return "It is the control: no other arm has done better."
        if math.isnan(self.lift):
            return f"It cannot be compared with {control}, which has had no views."
        span = f"between {low:+.0%} and {high:+.0%}" if high < 100 else f"{low:+.0%} or more"
        estimate = f"about {self.lift:+.0%}" if math.isfinite(self.lift) else "too large to tell"
        if self.beats_control:
            return (
                f"It beats {control}, with {100 * self.confidence:g}% confidence: the lift is "
                f"{estimate}, and is {span}."
            )
        return (
            f"It is not proven to beat {control}: the lift is {estimate}, but may be {span}."
            if low > -1 or high < 100
            else f"There is too little data to compare it with {control}."
        )


def _name(arm: object) -> str:
    return f'"{printable(arm)}"' if isinstance(arm, str) else f"arm {arm}"


def _views(count: float) -> str:
    return f"{count:,.0f} view{'' if round(count) == 1 else 's'}"


def rounded_chance(chance: float) -> str:
    """Give a chance for a table or a plot, which never reads as certain."""
    return ">99%" if chance > 0.99 else "<1%" if chance < 0.01 else f"{chance:.0%}"


def _chance(chance: float) -> str:
    """Round down, so that a chance that falls short never reads as if it did not."""
    return "over 99%" if chance > 0.99 else f"{math.floor(100 * chance)}%"
