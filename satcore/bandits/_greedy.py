"""Policies that exploit the largest empirical mean."""

from collections.abc import Callable
from typing import Literal, TypeAlias

from satcore import _checks as check
from satcore._core.rules.greedy import (
    CallablePotentialKernel,
    EpsilonGreedyKernel,
    PotentialSatKernel,
    SimpleSatKernel,
)
from satcore._resumable import register
from satcore._seeding import Seed
from satcore.bandits._policy import Arms, ArmT, Policy
from satcore.bandits._rule import RuleSpec, ServedForm
from satcore.bandits._thresholds import fixed_threshold

Potential: TypeAlias = Literal["square", "exponential"] | Callable[[float], float]


def checked_potential(
    potential: Potential, temperature: float | None
) -> tuple[str | Callable[[float], float], float | None]:
    named = ("square", "exponential")
    psi = potential if callable(potential) else check.one_of("potential", potential, named)
    if psi == "exponential" and temperature is None:
        raise ValueError("the exponential potential needs a temperature")
    if psi != "exponential" and temperature is not None:
        raise ValueError("temperature applies only to potential='exponential'")
    return psi, None if temperature is None else check.positive("temperature", temperature)


@register
class SimpleSat(Policy[ArmT]):
    """Plays the best mean if it reaches the threshold, and a uniform arm if not.

    Michel 2024, Algorithm 1. Untried arms come first. Its satisficing regret is bounded when some
    arm is above the threshold; when none is, it explores uniformly for ever.

    >>> policy = SimpleSat(["a", "b"], threshold=0.5, seed=0)
    >>> policy.update_many(["a", "b"], [0.0, 1.0])
    >>> policy.select()
    'b'
    """

    def __init__(self, arms: Arms[ArmT], threshold: float, *, seed: Seed = None) -> None:
        self._set_up(SimpleSatKernel, arms, seed, threshold=fixed_threshold(threshold))


@register
class PotentialSat(Policy[ArmT]):
    """Plays the best mean if it reaches the threshold, and if not favours arms that come close.

    Michel 2024, Algorithm 2. Untried arms come first. An arm that is x short of the threshold is
    drawn with weight 1 / psi(x).

    Args:
        potential: psi. "square" is x**2, and "exponential" is exp(x / temperature). A function of
            x is for research: it takes the GIL, and `save` refuses it.
        temperature: Required with "exponential", and refused with the others.

    >>> policy = PotentialSat(["a", "b"], threshold=1.0, seed=0)
    >>> policy.update_many(["a", "b"], [0.0, 0.5])
    >>> policy.probabilities()
    {'a': 0.2, 'b': 0.8}
    """

    def __init__(
        self,
        arms: Arms[ArmT],
        threshold: float,
        *,
        potential: Potential = "square",
        temperature: float | None = None,
        seed: Seed = None,
    ) -> None:
        psi, temperature = checked_potential(potential, temperature)
        self._set_up(
            CallablePotentialKernel if callable(psi) else PotentialSatKernel,
            arms,
            seed,
            threshold=fixed_threshold(threshold),
            potential=psi,
            temperature=temperature,
        )


@register
class EpsilonGreedy(Policy[ArmT]):
    """Plays a uniform arm with probability epsilon, and the best mean otherwise.

    A baseline, from Michel 2024, section 2.4. Untried arms come first.

    Args:
        epsilon: By default min(1, K / (10 t)), where K is the number of arms and t is 1 plus their
            observations, both whether eligible or not.

    >>> policy = EpsilonGreedy(["a", "b"], epsilon=0.5, seed=0)
    >>> policy.update_many(["a", "b"], [0.0, 1.0])
    >>> policy.probabilities()
    {'a': 0.25, 'b': 0.75}
    """

    _SATISFICES = False

    def __init__(
        self, arms: Arms[ArmT], *, epsilon: float | None = None, seed: Seed = None
    ) -> None:
        chance = None if epsilon is None else check.real("epsilon", epsilon, 0, 1)
        self._set_up(EpsilonGreedyKernel, arms, seed, epsilon=chance)

    @staticmethod
    def _served(rule: RuleSpec) -> ServedForm:
        return ServedForm(rule.new_kernel, updates_in_place=rule.options["epsilon"] is not None)
