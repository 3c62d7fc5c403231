"""The policy that weighs what an arm could still teach."""

from functools import partial
from typing import Literal

from satcore import _checks as check
from satcore._core.rules.gittins import GittinsKernel, RelativeGittinsKernel, ServedGittinsKernel
from satcore._core.rules.relative import RelativeKernel
from satcore._core.selection.kernel import Kernel
from satcore._resumable import register
from satcore._seeding import Seed
from satcore._stats.families import BERNOULLI, family_named
from satcore.bandits._policy import Arms, ArmT, Policy
from satcore.bandits._rule import RuleSpec, ServedForm
from satcore.bandits._thresholds import RelativeThreshold, Threshold, checked_threshold


def sat_gittins_kernel(threshold: Threshold) -> Kernel:
    """Make the kernel for that kind of threshold."""
    if isinstance(threshold, RelativeThreshold):
        return RelativeGittinsKernel(threshold)
    return GittinsKernel(threshold)


@register
class SatGittins(Policy[ArmT]):
    """Plays an arm whose mean reaches the threshold, or else the arm that is most worth a try.

    That worth is an optimistic Gittins index (Gutin and Farias 2016) of the smaller of an arm's
    mean and the threshold. Its prior is learned from the arms, so a large catalogue need not be
    tried in full. It needs no horizon, draws random numbers only to break ties, and has no proof.

    With a `WithinBest` or an `AboveControl`, it settles on a leader as `SatThompson` does, and
    until then plays the largest index of the mean itself.

    Args:
        threshold: A mean reward in [0, 1], a `WithinBest` or an `AboveControl`.
        family: Only "bernoulli", for rewards in [0, 1].
        detect_changes: Whether to forget an arm's past once its mean has changed. If it has fallen
            below the threshold, the other arms also get a new chance.

    >>> policy = SatGittins(["a", "b", "c"], threshold=0.05, seed=0)
    >>> policy.update_totals(["a", "b", "c"], counts=[5000, 100, 100], sums=[150, 0, 3])
    >>> policy.select()  # a and c have the same mean, but c may well be better than it looks
    'c'
    """

    _TAKES_RELATIVE = True

    def __init__(
        self,
        arms: Arms[ArmT],
        threshold: Threshold,
        *,
        family: Literal["bernoulli"] = "bernoulli",
        detect_changes: bool = True,
        seed: Seed = None,
    ) -> None:
        threshold = checked_threshold(threshold)
        if family_named(family) is not BERNOULLI:
            raise ValueError(
                f"SatGittins is for rewards in [0, 1]: for family={family!r}, use SatThompson"
            )
        BERNOULLI.require_threshold(threshold, "SatThompson with {families}")
        self._set_up(
            sat_gittins_kernel,
            arms,
            seed,
            threshold=threshold,
            family=BERNOULLI.name,
            detect_changes=check.flag("detect_changes", detect_changes),
        )

    @staticmethod
    def _served(rule: RuleSpec) -> ServedForm:
        """A relative threshold is served as SatThompson's."""
        if isinstance(level := rule.threshold, float):
            kernel = partial(ServedGittinsKernel, level)
            return ServedForm(kernel, weighs_untried=True, learns_prior=True)
        return ServedForm(partial(RelativeKernel, level, False), tries_untried=False)
