"""Policies that judge each arm by its own margin over the threshold."""

from functools import partial

from satcore import _checks as check
from satcore._core.rules.margins import (
    CandidateSatKernel,
    RiskSensitiveSatKernel,
    ServedCandidateSatKernel,
)
from satcore._resumable import register
from satcore._seeding import Seed
from satcore.bandits._policy import Arms, ArmT, Policy
from satcore.bandits._rule import RuleSpec, ServedForm
from satcore.bandits._thresholds import fixed_threshold


@register
class RiskSensitiveSat(Policy[ArmT]):
    """Plays the largest n (mean - threshold).

    Tamatsukuri and Takahashi 2019, as later papers of their group state it. Untried arms come
    first. Above the threshold it prefers well-tried arms, and below it little-tried ones. If the
    threshold is out of reach, its regret is linear.

    >>> policy = RiskSensitiveSat(["a", "b"], threshold=0.8, seed=0)
    >>> policy.update_totals(["a", "b"], counts=[100, 2], sums=[70, 0])
    >>> policy.select()
    'b'
    """

    def __init__(self, arms: Arms[ArmT], threshold: float, *, seed: Seed = None) -> None:
        self._set_up(RiskSensitiveSatKernel, arms, seed, threshold=fixed_threshold(threshold))


@register
class CandidateSat(Policy[ArmT]):
    """Plays a uniform arm among those that may reach the threshold, and sweeps if there is none.

    Hüyük and Tekin 2021, as their code has it. Untried arms come first. An arm is a candidate if
    mean - threshold > -scale sqrt(4 ln(n) / n). With the best mean as its threshold, this is the
    known-mean rule of Garivier et al. 2019. If the threshold is out of reach, its regret is linear.

    A sweep plays each arm once, in order, even if a candidate turns up meanwhile. Each `select`
    advances it, past any arms that are not eligible, and its position is saved.

    Args:
        scale: The rewards' sub-Gaussian constant. 1 is the paper's; 0.5 suits rewards in [0, 1].

    >>> policy = CandidateSat(["a", "b"], threshold=0.9, seed=0)
    >>> policy.update_many(["a", "b"], [0.0, 0.0])
    >>> policy.select_many(3)
    ['a', 'b', 'a']
    """

    def __init__(
        self, arms: Arms[ArmT], threshold: float, *, scale: float = 1.0, seed: Seed = None
    ) -> None:
        self._set_up(
            CandidateSatKernel,
            arms,
            seed,
            threshold=fixed_threshold(threshold),
            scale=check.positive("scale", scale),
        )

    @staticmethod
    def _served(rule: RuleSpec) -> ServedForm:
        return ServedForm(partial(ServedCandidateSatKernel, **rule.options))
