"""Policies that sample from a posterior."""

from functools import partial

from satcore import _checks as check
from satcore._core.rules.relative import RelativeKernel
from satcore._core.rules.thompson import (
    SatThompsonKernel,
    ServedSatThompsonKernel,
    ServedThompsonKernel,
    ThompsonKernel,
)
from satcore._core.selection.kernel import Kernel
from satcore._resumable import register
from satcore._seeding import Seed
from satcore._state import Body
from satcore._stats.families import FamilyName, family_named
from satcore.bandits._alternatives import names_alternatives
from satcore.bandits._limits import Limits, limits_option
from satcore.bandits._policy import Arms, ArmT, Policy
from satcore.bandits._rule import RuleSpec, ServedForm
from satcore.bandits._thresholds import RelativeThreshold, Threshold, checked_threshold

DEFAULT_PATIENCE = 4.0


def _model(family: object, prior: tuple[float, float] | None, scale: float) -> dict[str, object]:
    kind = family_named(family)
    pair = kind.checked_prior(prior)
    return {"family": kind.name, "prior": pair, "scale": check.positive("scale", scale)}


def sat_thompson_kernel(
    threshold: Threshold, patience: float, tries_untried: bool = True
) -> Kernel:
    """Make the kernel for that kind of threshold."""
    if isinstance(threshold, RelativeThreshold):
        return RelativeKernel(threshold)
    return SatThompsonKernel(threshold, patience, tries_untried)


@register
class SatThompson(Policy[ArmT]):
    """Follows the evidence that an arm reaches the threshold, and samples when there is none.

    An arm's evidence is n KL(mean, threshold), negated if the mean is below the threshold. It plays
    the first of these that exists: the strongest evidence among arms whose mean reaches the
    threshold; an untried arm; the strongest evidence, if it is at least `-patience`; a `Thompson`
    draw. So it need not try every arm, and it wastes little if the threshold is out of reach. It
    has no proof.

    With a `WithinBest` or an `AboveControl`, it plays the leader while that reaches the threshold
    with room to spare, and otherwise makes a `Thompson` draw. It asks for more room as it learns.

    Args:
        threshold: A mean reward, a `WithinBest` or an `AboveControl`.
        family: "bernoulli" for rewards and a threshold in [0, 1], "gaussian" or "revenue".
        patience: How much evidence against every arm it takes to turn to Thompson draws. A
            `Recommender`, or a relative threshold, turns at once.
        prior: As for `Thompson`. With a number for a threshold, it affects only the draws.
        scale: The standard deviation of Gaussian rewards.
        lower_is_better: Whether the rewards are harms, such as errors or costs. A number is then
            the most that a good enough mean may be, `WithinBest(0.1)` allows 10% above the lowest
            mean, and `AboveControl(0.05)` asks for 5% below the control's. Means, bounds and the
            prior stay in the rewards' own unit, and replay and estimates report the mean harm.
        detect_changes: Whether to forget an arm's past once its mean has changed. If it no longer
            reaches the threshold, the other arms also get a new chance.
        limits: An `AtMost` or `AtLeast` for each metric that `record` is given, by its name. The
            rule picks among the arms that may keep them all, or else among those that come closest.
            An arm without values counts as keeping a limit, and one that seems to break a limit is
            tried again now and then. If every arm breaks a limit, the status has no leader. With
            limits, a choice takes time in proportion to the number of arms.

    >>> policy = SatThompson(["a", "b", "c"], threshold=0.02, seed=0)
    >>> policy.update_totals(["b"], counts=[1000], sums=[35])
    >>> policy.select()
    'b'
    """

    _TAKES_RELATIVE = True

    @names_alternatives(features="use ContextualSatThompson, or serve a segment for each category")
    def __init__(
        self,
        arms: Arms[ArmT],
        threshold: Threshold,
        *,
        family: FamilyName = "bernoulli",
        patience: float = DEFAULT_PATIENCE,
        prior: tuple[float, float] | None = None,
        scale: float = 1.0,
        lower_is_better: bool = False,
        detect_changes: bool = True,
        limits: Limits | None = None,
        seed: Seed = None,
    ) -> None:
        threshold, model = checked_threshold(threshold), _model(family, prior, scale)
        model["lower_is_better"] = check.flag("lower_is_better", lower_is_better)
        model["detect_changes"] = check.flag("detect_changes", detect_changes)
        model |= limits_option(limits)
        family_named(family).require_threshold(threshold)
        patience = check.real("patience", patience, 0)
        self._set_up(
            sat_thompson_kernel, arms, seed, threshold=threshold, patience=patience, **model
        )

    @staticmethod
    def _served(rule: RuleSpec) -> ServedForm:
        if isinstance(level := rule.threshold, float):
            return ServedForm(partial(ServedSatThompsonKernel, level), tries_untried=False)
        return ServedForm(partial(RelativeKernel, level, False), tries_untried=False)

    def _resume(self, body: Body) -> None:
        # A file without the option is from satcore 0.1.0 or 0.2.0, where it was off by default.
        super()._resume({**body, "options": {"detect_changes": False, **body["options"]}})


@register
class Thompson(Policy[ArmT]):
    """Draws a mean for each arm from its posterior, and plays the largest. A baseline.

    Thompson 1933.

    Args:
        family: "bernoulli" for rewards in [0, 1], where a reward r adds r to alpha and 1 - r to
            beta; "gaussian"; or "revenue" for rewards of 0 or more, mostly 0, in any unit.
        prior: (alpha, beta), by default (1, 1), which for revenue is of the chance of any reward;
            or for "gaussian" (mean, std), by default (0, 1).
        scale: The standard deviation of Gaussian rewards.

    >>> policy = Thompson(["a", "b"], seed=0)
    >>> policy.update("b", 1.0)
    >>> round(policy.probabilities()["b"], 2)
    0.67
    """

    _SATISFICES = False

    def __init__(
        self,
        arms: Arms[ArmT],
        *,
        family: FamilyName = "bernoulli",
        prior: tuple[float, float] | None = None,
        scale: float = 1.0,
        seed: Seed = None,
    ) -> None:
        self._set_up(ThompsonKernel, arms, seed, **_model(family, prior, scale))

    @staticmethod
    def _served(rule: RuleSpec) -> ServedForm:
        return ServedForm(ServedThompsonKernel, tries_untried=False)
