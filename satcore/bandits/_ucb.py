"""Policies built on upper confidence bounds."""

from typing import Literal, TypeAlias, get_args

from satcore import _checks as check
from satcore._core.rules.divergence import (
    BernoulliSatUCBKernel,
    BernoulliSatUCBPlusKernel,
    KLUCBKernel,
)
from satcore._core.rules.ucb import SatUCBKernel, SatUCBPlusKernel, SatUCLKernel, UCB1Kernel
from satcore._core.rules.uncertain import UncertainUCBKernel
from satcore._resumable import register
from satcore._seeding import Seed
from satcore._stats.families import BERNOULLI
from satcore.bandits._policy import Arms, ArmT, Policy
from satcore.bandits._rule import RuleSpec, ServedForm
from satcore.bandits._thresholds import fixed_threshold

Exploit: TypeAlias = Literal["fraction", "ucb", "mean"]


def _sat_ucb_options(
    threshold: float, exploit: Exploit, family: str | None, scale: float | None
) -> dict[str, object]:
    """Check the options. Each form of the rule keeps only those that it uses."""
    level = fixed_threshold(threshold)
    check.one_of("exploit", exploit, get_args(Exploit))
    if family is None:
        scale = 1.0 if scale is None else check.positive("scale", scale)
        return {"threshold": level, "exploit": exploit, "scale": scale}
    if check.text("family", family) != BERNOULLI.name:
        raise ValueError(
            f"family must be 'bernoulli' or None, not {family!r}: for rewards outside [0, 1], "
            "leave it out and give their scale"
        )
    if scale is not None:
        raise ValueError(
            "with family='bernoulli' the width of a bound follows from the arm's mean, so there is "
            "no scale: leave out one of the two"
        )
    if exploit != "fraction":
        raise ValueError(
            f"exploit={exploit!r} is a variant of the papers' rule, and family='bernoulli' always "
            "plays the strongest evidence: leave out one of the two"
        )
    BERNOULLI.require_threshold(level, "no family, and give their scale")
    return {"threshold": level, "family": BERNOULLI.name}


def _served_sat_ucb(rule: RuleSpec) -> ServedForm:
    """With a family, untried arms wait while a satisfying arm is under its cap."""
    return ServedForm(rule.new_kernel, weighs_untried=rule.family is not None)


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
        family: "bernoulli" is for rewards and a threshold in [0, 1], and takes no `exploit` or
            `scale`. Its bounds come from the Bernoulli divergence kl, and are far narrower on click
            rates. Of the arms whose mean reaches S it plays the largest n kl(mean, S), even before
            untried arms. A bound reaches S while n kl(mean, S) <= ln t, and if none does it plays
            the largest q with n kl(mean, q) <= ln(t / n). See `bounds.bernoulli_sat_ucb`.
        scale: The rewards' sub-Gaussian constant, by default the paper's 1.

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
        family: Literal["bernoulli"] | None = None,
        scale: float | None = None,
        seed: Seed = None,
    ) -> None:
        kernel = SatUCBKernel if family is None else BernoulliSatUCBKernel
        self._set_up(kernel, arms, seed, **_sat_ucb_options(threshold, exploit, family, scale))

    _served = staticmethod(_served_sat_ucb)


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
        family: "bernoulli" gives the rule of `SatUCB` with that family, but for one case: of the
            arms whose bound alone reaches the threshold S, it plays the least n kl(mean, S). This
            form does have bounded satisficing regret, by `bounds.bernoulli_sat_ucb_plus`.
        scale: The rewards' sub-Gaussian constant, by default the paper's 1.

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
        family: Literal["bernoulli"] | None = None,
        scale: float | None = None,
        seed: Seed = None,
    ) -> None:
        kernel = SatUCBPlusKernel if family is None else BernoulliSatUCBPlusKernel
        self._set_up(kernel, arms, seed, **_sat_ucb_options(threshold, exploit, family, scale))

    _served = staticmethod(_served_sat_ucb)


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


@register
class KLUCB(Policy[ArmT]):
    """Plays the largest q with n kl(mean, q) <= ln t. A baseline, which never stops exploring.

    Garivier and Cappé 2011, without the term in ln ln t. Untried arms come first. kl is the
    Bernoulli divergence, so on click rates its bounds are far narrower than those of `UCB1`.

    Args:
        family: Only "bernoulli", for rewards in [0, 1].

    >>> policy = KLUCB(["a", "b"], seed=0)
    >>> policy.update_totals(["a", "b"], counts=[10_000, 1_000], sums=[300, 5])
    >>> policy.select()
    'a'
    """

    _SATISFICES = False

    def __init__(
        self, arms: Arms[ArmT], *, family: Literal["bernoulli"] = "bernoulli", seed: Seed = None
    ) -> None:
        if check.text("family", family) != BERNOULLI.name:
            raise ValueError(
                f"KLUCB is for rewards in [0, 1], not for family={family!r}: use UCB1 or Thompson"
            )
        self._set_up(KLUCBKernel, arms, seed, family=BERNOULLI.name)
