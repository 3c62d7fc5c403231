"""Policies built on upper confidence bounds."""

from typing import Literal, TypeAlias, get_args

from satcore import _checks as check
from satcore._core.rules.ucb import SatUCBKernel, SatUCBPlusKernel, SatUCLKernel, UCB1Kernel
from satcore._core.rules.uncertain import UncertainUCBKernel
from satcore._resumable import register
from satcore._seeding import Seed
from satcore.bandits._policy import Arms, ArmT, Policy
from satcore.bandits._rule import RuleSpec, ServedForm
from satcore.bandits._thresholds import fixed_threshold

Exploit: TypeAlias = Literal["fraction", "ucb", "mean"]


def _sat_ucb_options(threshold: float, exploit: Exploit, scale: float) -> dict[str, object]:
    return {
        "threshold": fixed_threshold(threshold),
        "exploit": check.one_of("exploit", exploit, get_args(Exploit)),
        "scale": check.positive("scale", scale),
    }


@register
class SatUCB(Policy[ArmT]):
    """Plays an arm whose mean reaches the threshold, or else one whose upper bound does.

    Michel, Hajiabolhassan and Ortner 2023. Untried arms come first. If no mean reaches the
    threshold it draws uniformly among the arms whose bound does, and if there is none it plays the
    largest bound. Its satisficing regret is bounded when some arm is above the threshold, and its
    regret is logarithmic when none is.

    Args:
        exploit: Which of the arms that reach the threshold S to play: the largest
            sqrt(n) (mean - S) ("fraction"), upper bound ("ucb") or mean ("mean").
        scale: The rewards' sub-Gaussian constant. 1 is the paper's; 0.5 suits rewards in [0, 1].

    >>> policy = SatUCB(["a", "b"], threshold=0.5, seed=0)
    >>> policy.update_totals(["a", "b"], counts=[100, 2], sums=[70, 2])
    >>> policy.select()
    'a'
    """

    def __init__(
        self,
        arms: Arms[ArmT],
        threshold: float,
        *,
        exploit: Exploit = "fraction",
        scale: float = 1.0,
        seed: Seed = None,
    ) -> None:
        self._set_up(SatUCBKernel, arms, seed, **_sat_ucb_options(threshold, exploit, scale))


@register
class SatUCBPlus(Policy[ArmT]):
    """Plays the arm with the largest share of its confidence interval above the threshold.

    Michel 2024, Algorithm 3. Untried arms come first. If no interval reaches the threshold, it
    plays the largest upper bound. It tends to beat `SatUCB`, but the report's proof of bounded
    satisficing regret has an error, and holds only for `SatUCB`.

    Args:
        exploit: "fraction" is the rule above. "ucb" and "mean" are the report's variants: the
            largest upper bound or mean among the arms whose mean reaches the threshold, and the
            largest upper bound if there is none.
        scale: The rewards' sub-Gaussian constant. 1 is the paper's; 0.5 suits rewards in [0, 1].

    >>> policy = SatUCBPlus(["a", "b"], threshold=0.8, seed=0)
    >>> policy.update_totals(["a", "b"], counts=[100, 2], sums=[70, 1])
    >>> policy.select()
    'b'
    """

    def __init__(
        self,
        arms: Arms[ArmT],
        threshold: float,
        *,
        exploit: Exploit = "fraction",
        scale: float = 1.0,
        seed: Seed = None,
    ) -> None:
        self._set_up(SatUCBPlusKernel, arms, seed, **_sat_ucb_options(threshold, exploit, scale))


@register
class SatUCL(Policy[ArmT]):
    """Plays a uniform arm whose upper credible limit reaches the threshold, or else the largest.

    Reverdy et al. 2017, with a flat prior. This is a reconstruction that was not checked against
    the paper, so no published bound is claimed for it. Untried arms come first. An arm's limit is
    mean + scale Phi^-1(1 - 1 / (sqrt(2 pi e) t)) / sqrt(n).

    Args:
        scale: The rewards' standard deviation. 0.5 suits rewards in [0, 1].

    >>> policy = SatUCL(["a", "b", "c"], threshold=0.8, seed=0)
    >>> policy.update_totals(["a", "b", "c"], counts=[100, 100, 2], sums=[90, 10, 0])
    >>> policy.probabilities()
    {'a': 0.5, 'b': 0.0, 'c': 0.5}
    """

    def __init__(
        self, arms: Arms[ArmT], threshold: float, *, scale: float = 1.0, seed: Seed = None
    ) -> None:
        self._set_up(
            SatUCLKernel,
            arms,
            seed,
            threshold=fixed_threshold(threshold),
            scale=check.positive("scale", scale),
        )


@register
class UncertainUCB(Policy[ArmT]):
    """UCB with a clock that stops while it plays arms that are clearly above the threshold.

    Rouyer, Ortner and Auer 2024, Algorithm 1. Untried arms come first. It plays the largest
    mean + scale sqrt(c1 (ln n + ln n0) / n). An update adds 1 to n0 if its arm was untried, or had
    a mean below threshold + scale sqrt(c2 ln(n) / n). A row of `update_totals` adds its whole count
    if its arm was untried, or is below that level afterwards.

    Args:
        c1: Widens the bounds. The paper's proof, for two arms, needs at least 4.
        c2: Sets how clearly an arm must be above the threshold. The proof needs at least 6.
        scale: The rewards' sub-Gaussian constant. 1 is the paper's; 0.5 suits rewards in [0, 1].

    >>> policy = UncertainUCB(["a", "b"], threshold=0.5, seed=0)
    >>> policy.update_totals(["a", "b"], counts=[500, 500], sums=[100, 450])
    >>> policy.select()
    'b'
    """

    def __init__(
        self,
        arms: Arms[ArmT],
        threshold: float,
        *,
        c1: float = 4.0,
        c2: float = 6.0,
        scale: float = 1.0,
        seed: Seed = None,
    ) -> None:
        self._set_up(
            UncertainUCBKernel,
            arms,
            seed,
            threshold=fixed_threshold(threshold),
            c1=check.positive("c1", c1),
            c2=check.positive("c2", c2),
            scale=check.positive("scale", scale),
        )

    @staticmethod
    def _served(rule: RuleSpec) -> ServedForm:
        """Its clock is inferred from all the tallies."""
        return ServedForm(rule.new_kernel, updates_in_place=False)


@register
class UCB1(Policy[ArmT]):
    """Plays the largest upper confidence bound. A baseline, which never stops exploring.

    Auer, Cesa-Bianchi and Fischer 2002. Untried arms come first.

    Args:
        confidence: "classic" adds scale sqrt(2 ln(t) / n) to each mean. "asymptotic" puts
            1 + t (ln t)**2 in the place of t, as `SatUCB` does.
        scale: The rewards' sub-Gaussian constant. 1 is the paper's; 0.5 suits rewards in [0, 1].

    >>> policy = UCB1(["a", "b"], seed=0)
    >>> policy.update_totals(["a", "b"], counts=[100, 2], sums=[90, 0])
    >>> policy.select()
    'b'
    """

    _SATISFICES = False

    def __init__(
        self,
        arms: Arms[ArmT],
        *,
        confidence: Literal["classic", "asymptotic"] = "classic",
        scale: float = 1.0,
        seed: Seed = None,
    ) -> None:
        self._set_up(
            UCB1Kernel,
            arms,
            seed,
            confidence=check.one_of("confidence", confidence, ("classic", "asymptotic")),
            scale=check.positive("scale", scale),
        )
