"""Policies that sample from a posterior."""

from typing import Literal, TypeAlias, get_args

from satcore import _checks as check
from satcore._core.rules.thompson import SatThompsonKernel, ThompsonKernel
from satcore._resumable import register
from satcore._seeding import Seed
from satcore.bandits._policy import Arms, ArmT, Policy

Family: TypeAlias = Literal["bernoulli", "gaussian"]

DEFAULT_PATIENCE = 4.0
_STRONGEST_BETA_PRIOR = 1e15  # as many observations as a policy can hold


def _model(family: Family, prior: tuple[float, float] | None, scale: float) -> dict[str, object]:
    name = check.one_of("family", family, get_args(Family))
    if prior is None:
        prior = (1.0, 1.0) if name == "bernoulli" else (0.0, 1.0)
    try:
        first, second = prior
    except (TypeError, ValueError) as error:
        pair = "(alpha, beta)" if name == "bernoulli" else "(mean, std)"
        raise type(error)(f"prior must be a pair {pair}, not {prior!r}") from None
    if name == "bernoulli":
        first = check.positive("the prior's alpha", first, _STRONGEST_BETA_PRIOR)
        second = check.positive("the prior's beta", second, _STRONGEST_BETA_PRIOR)
    else:
        first = check.real("the prior's mean", first)
        second = check.positive("the prior's std", second)
    return {"family": name, "prior": (first, second), "scale": check.positive("scale", scale)}


@register
class SatThompson(Policy[ArmT]):
    """Follows the evidence that an arm reaches the threshold, and samples when there is none.

    An arm's evidence is n KL(mean, threshold), negated if the mean is below the threshold. It plays
    the first of these that exists: the strongest evidence among arms whose mean reaches the
    threshold; an untried arm; the strongest evidence, if it is at least `-patience`; a `Thompson`
    draw. So it need not try every arm, and it wastes little if the threshold is out of reach. It
    has no proof.

    Args:
        family: "bernoulli" for rewards and a threshold in [0, 1], or "gaussian".
        patience: How much evidence against every arm it takes to turn to Thompson draws. A
            `Recommender` turns at once.
        prior: As for `Thompson`. It affects only the draws.
        scale: The standard deviation of Gaussian rewards.

    >>> policy = SatThompson(["a", "b", "c"], threshold=0.02, seed=0)
    >>> policy.update_totals(["b"], counts=[1000], sums=[35])
    >>> policy.select()
    'b'
    """

    def __init__(
        self,
        arms: Arms[ArmT],
        threshold: float,
        *,
        family: Family = "bernoulli",
        patience: float = DEFAULT_PATIENCE,
        prior: tuple[float, float] | None = None,
        scale: float = 1.0,
        seed: Seed = None,
    ) -> None:
        threshold = check.real("threshold", threshold)
        model = _model(family, prior, scale)
        if family == "bernoulli" and not 0 <= threshold <= 1:
            raise ValueError(
                f"a Bernoulli policy's threshold must lie in [0, 1], not {threshold}; "
                "for other rewards use family='gaussian'"
            )
        patience = check.real("patience", patience, 0)
        self._set_up(SatThompsonKernel, arms, seed, threshold=threshold, patience=patience, **model)


@register
class Thompson(Policy[ArmT]):
    """Draws a mean for each arm from its posterior, and plays the largest. A baseline.

    Thompson 1933.

    Args:
        family: "bernoulli" for rewards in [0, 1], where a reward r adds r to alpha and 1 - r to
            beta; or "gaussian".
        prior: (alpha, beta), by default (1, 1); or (mean, std), by default (0, 1).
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
        family: Family = "bernoulli",
        prior: tuple[float, float] | None = None,
        scale: float = 1.0,
        seed: Seed = None,
    ) -> None:
        self._set_up(ThompsonKernel, arms, seed, **_model(family, prior, scale))
