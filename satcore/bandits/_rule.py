"""The specification of a rule: all that a policy is besides its arms, statistics and stream."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from satcore._core.selection.kernel import Kernel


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
    def threshold(self) -> float | None:
        """The mean reward that is good enough, or None for a baseline."""
        return self.options.get("threshold")

    @property
    def family(self) -> str | None:
        """The family of the rewards, or None if the rule assumes none."""
        return self.options.get("family")

    @property
    def bernoulli(self) -> bool:
        """Whether the rule accepts only rewards in [0, 1]."""
        return self.family == "bernoulli"

    def with_threshold(self, threshold: float) -> Self:
        return replace(self, options={**self.options, "threshold": threshold})

    def make_kernel(self) -> Kernel:
        return self.kernel_type(**self.options)
