"""The specification of a rule: all that a policy is besides its arms, statistics and stream."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from satcore._core.models.metric_sums import MetricSums
from satcore._core.selection.kernel import Kernel
from satcore._resumable import Resumable, rule_named
from satcore._state import Body
from satcore._stats.families import ANY, GAUSSIAN, REVENUE, Family, families_for
from satcore._stats.metrics import COST, REWARD, Metric
from satcore.bandits._limits import metrics_of, weighs_costs
from satcore.bandits._thresholds import (
    AboveControl,
    Threshold,
    WithinBest,
    control_of,
    control_position,
)

# The options of a rule with a family that `Kernel.assume` reads, in place of the constructor.
_ASSUMED = "family", "prior", "scale", "detect_changes", "lower_is_better", "limits"
_GAUSSIAN_NEEDS = ". Gaussian rewards also need their scale, and a prior unless they are near 0"


class ServedForm(NamedTuple):
    """How a rule is served, by the steps in `_core/serving/live_rule.pyx`.

    Attributes:
        new_kernel: Makes the kernel that picks among the arms under their caps.
        tries_untried: Whether untried arms come before that pick.
        weighs_untried: Whether they do so only while the kernel prefers them.
        updates_in_place: Whether the kernel can take in one arm's new tally. If not, it is made
            anew whenever a tally changes.
        learns_prior: Whether the kernel is to adopt the tallies again after each such change, with
            a sample of the tried arms to fit its prior to.
    """

    new_kernel: Callable[[], Kernel]
    tries_untried: bool = True
    weighs_untried: bool = False
    updates_in_place: bool = True
    learns_prior: bool = False


@dataclass(frozen=True)
class RuleSpec:
    """A built-in rule with its options. It can be pickled, and so sent to another process.

    Attributes:
        name: The rule's name in the registry, which is that of its policy class.
        options: The constructor's keywords, checked and in plain form.
        kernel_type: The compiled rule, which takes its own options as keywords.
        width: The numbers in a context, with its leading 1. Only a rule with costs can have more.
    """

    name: str
    options: Mapping[str, Any]
    kernel_type: Callable[..., Kernel]
    width: int = 1

    @property
    def threshold(self) -> Threshold | None:
        """The mean reward that is good enough or the rule for it, or None for a baseline."""
        return self.options.get("threshold")

    @property
    def family(self) -> str | None:
        """The family of the rewards, or None if the rule assumes none."""
        return self.options.get("family")

    @property
    def metric(self) -> Metric:
        """The reward, with its family as an object."""
        return Metric.of_rule(self.options)

    @property
    def detects_changes(self) -> bool:
        """Whether the rule forgets an arm's past once its mean has changed."""
        return bool(self.options.get("detect_changes"))

    def control_extras(self, arms: Sequence[int | str]) -> dict[str, float]:
        """Give the control's position among the arms, as a kernel's extras hold it."""
        if not isinstance(self.threshold, AboveControl):
            return {}
        return {"control": control_position(self.threshold.control, arms)}

    def with_threshold(self, threshold: Threshold) -> Self:
        return replace(self, options={**self.options, "threshold": threshold})

    def for_other_rewards(self, lowest: float) -> str:
        """Advise on rewards that the rule refuses, and that are at least `lowest`.

        The rule's own class is tried with each family, so that it takes whatever is advised.
        """
        if self._can_have(GAUSSIAN):
            families = families_for(lowest, may_be_revenue=self._can_have(REVENUE))
            return f"give it {families}" + _GAUSSIAN_NEEDS * ("prior" in self.options)
        if self._can_have(ANY):
            return "leave family out, and give their spread as scale"
        other = "Thompson" if self.threshold is None else "SatThompson"
        return f"use {other} with {families_for(lowest)}{_GAUSSIAN_NEEDS}"

    def _can_have(self, family: Family) -> bool:
        options = {name: each for name, each in self.options.items() if name != "family"}
        options |= {} if family is ANY else {"family": family.name}
        try:
            return rule_of(rule_named(Resumable, self.name), options).metric.family is family
        except (TypeError, ValueError):
            return False

    def new_kernel(self) -> Kernel:
        """Make the kernel from its own options. It assumes nothing of the rewards yet."""
        if weighs_costs(self.options):
            return self.kernel_type(new_sums(self.options, self.width), slack_of(self.options))
        assumed = () if self.family is None else _ASSUMED
        return self.kernel_type(**{k: v for k, v in self.options.items() if k not in assumed})

    def make_kernel(self) -> Kernel:
        kernel = self.new_kernel()
        kernel.assume(self.options)
        if metrics_of(self.options):
            kernel.keep_metrics(new_sums(self.options, self.width), places_of(self.options))
        return kernel


def rule_of(constructor: Callable[..., Any], options: Body) -> RuleSpec:
    """Give the rule that a policy's class makes of the options, after its own checks.

    The one arm is given as a mapping, which serves both as arms and as their costs.
    """
    control = control_of(options.get("threshold"))
    rule: RuleSpec = constructor({0 if control is None else control: 0}, **options)._rule
    return rule


def slack_of(options: Body) -> float:
    """Give the slack of a rule's `WithinBest`, or 0 for any other threshold."""
    threshold = options["threshold"]
    return threshold.slack if isinstance(threshold, WithinBest) else 0.0


def places_of(options: Body) -> dict[str, int]:
    """Give the place of each metric that a caller may record, by its name."""
    return {each.name: i for i, each in enumerate(metrics_of(options)) if each.name != REWARD}


def new_sums(options: Body, width: int) -> MetricSums:
    """Make empty sums for a rule's metrics. A relative threshold's slack stands for its level."""
    levels = {name: limit.level for name, limit in options.get("limits", {}).items()}
    if has_costs := weighs_costs(options):
        levels[REWARD] = -slack_of(options) or options["threshold"]
        levels[COST.name] = options["budget"] or 0
    described: list[Body] = [
        {
            "family": each.family.name,
            "lower_is_better": each.lower_is_better,
            "level": levels[each.name],
            "is_cost": has_costs and each is COST,
        }
        for each in metrics_of(options)
    ]
    return MetricSums(described, width, options.get("detect_changes", True))
