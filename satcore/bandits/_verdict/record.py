"""The verdict as users hold it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from satcore._notebook import frame
from satcore.bandits._status import ArmT_co
from satcore.bandits._verdict.findings import Comparison, Findings, Outcome

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


@dataclass(frozen=True, eq=False)
class Verdict(Findings[ArmT_co]):
    """What a test has shown so far. `str` says it in sentences.

    Attributes:
        leader: The arm with the best posterior mean, or None before the first click or sale.
        done: Advice that choosing the leader risks little: `chance_within_slack` has reached
            `confidence`, and it has had enough views for 20 clicks or sales. While the control has
            had fewer, an unproven leader needs a higher chance. That is no proof.
        chance_best: Each arm's posterior probability of having the best mean.
        expected_loss: The reward for each view that shipping the leader is expected to cost,
            against the best arm. It is NaN without a leader.
        lift: The leader's lift over the control. It is 0 if the control leads.
        lift_interval: The confidence interval of the leader's lift.
        beats_control: Whether the leader is proven better than the control.
        control: The arm that the others are compared with.
        slack: The share of the best arm's mean by which the leader may miss it.
        confidence: The confidence level of `done`, and of all the comparisons together.
        chance_within_slack: The posterior probability that the leader is within `slack` of the
            best arm.
        family: "bernoulli" or "revenue".
        counts: Each arm's views.
        means: Each arm's mean reward, or NaN if it has no view. In a live test, and where a file's
            split changed, it is what the arm would have earned with the same traffic at all times.
        intervals: Each arm's confidence interval, which does not allow for repeated reading.
        shipped: The arm that a finished test shows, or else None.
        comparisons: Each arm but the control, against the control.
        lower_is_better: Whether the best mean is the lowest.
        fixed_horizon: Whether the comparisons hold for one reading only.
        split_fits: Whether the counts fit the planned split, or None where no split is known.
            A live test gives None instead of False, and widens its intervals.
        period: The column within whose periods the arms were compared, or None.
        user: The column whose rows counted as one unit for each user, or None.
        broken_limits: The arms of a live test whose means are past any limits, with the names of
            those. The leader and the advice leave these arms out.
    """

    def __str__(self) -> str:
        from satcore.bandits._verdict.words import paragraphs

        return " ".join(paragraphs(self))

    def __setstate__(self, state: Mapping[str, object]) -> None:
        """Open a pickle. One from 0.2.0 has compared only its leader with the control."""
        vars(self).update({"broken_limits": {}, **state})
        if "comparisons" not in state:
            own = {}
            if self.leader not in (None, self.control):
                outcome: Outcome = "better" if self.beats_control else "unproven"
                own[self.leader] = Comparison(self.lift, self.lift_interval, outcome)
            vars(self)["comparisons"] = own

    def plot(self) -> "Figure":
        """Draw each arm's mean, lift and chance of being best. Needs `satcore[plot]`."""
        from satcore.bandits._verdict.plot import draw

        return draw(self)

    def to_frame(self) -> "DataFrame":
        """Give a pandas frame with a row for each arm. The control's outcome is "control"."""
        arms, unknown = list(self.counts), Comparison(math.nan, (math.nan, math.nan), "unproven")
        against = [self.comparisons.get(arm, unknown) for arm in arms]
        outcomes = zip(arms, against, strict=True)
        return frame(
            {
                "arm": arms,
                "count": [self.counts[arm] for arm in arms],
                "mean": [self.means[arm] for arm in arms],
                "mean_low": [self.intervals[arm][0] for arm in arms],
                "mean_high": [self.intervals[arm][1] for arm in arms],
                "lift": [each.lift for each in against],
                "lift_low": [each.interval[0] for each in against],
                "lift_high": [each.interval[1] for each in against],
                "outcome": ["control" if a == self.control else c.outcome for a, c in outcomes],
                "chance_best": [self.chance_best[arm] for arm in arms],
            }
        )
