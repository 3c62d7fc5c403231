"""The specification of a rule: all that a policy is besides its arms, statistics and stream."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from satcore._core.selection.kernel import Kernel
from satcore.bandits._thresholds import AboveControl, Threshold, control_position


@dataclass(frozen=True)
class RuleSpec:
    """A built-in rule with its options. It can be pickled, and so sent to another process.

    Attributes:
        name: The rule's name in the registry, which is that of its policy class.
        options: The constructor's keywords, checked and in plain form.
        kernel_type: The compiled rule, which takes the options as keywords.
    """

    name: str
    options: Mapping[str, Any]
    kernel_type: Callable[..., Kernel]

    @property
    def threshold(self) -> Threshold | None:
        """The mean reward that is good enough or the rule for it, or None for a baseline."""
        return self.options.get("threshold")

    @property
    def family(self) -> str | None:
        """The family of the rewards, or None if the rule assumes none."""
        return self.options.get("family")

    @property
    def bernoulli(self) -> bool:
        """Whether the rule accepts only rewards in [0, 1]."""
        return self.family == "bernoulli"

    @property
    def revenue(self) -> bool:
        """Whether the rule accepts only rewards of 0 or more, and needs their amounts."""
        return self.family == "revenue"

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

    def make_kernel(self) -> Kernel:
        options = dict(self.options)
        options.pop("detect_changes", None)
        kernel = self.kernel_type(**options)
        if self.detects_changes:
            kernel.detect_changes(self.threshold, options["family"], options.get("scale", 1.0))
        return kernel
