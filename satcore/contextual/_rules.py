"""The contextual rules. `ContextualPolicy` describes the options that they share."""

from collections.abc import Mapping

from satcore import _checks as check
from satcore._resumable import register
from satcore._seeding import Seed
from satcore._stats.families import FamilyName, family_named
from satcore.bandits._alternatives import names_alternatives
from satcore.bandits._policy import Arms, ArmT
from satcore.bandits._thresholds import Threshold, checked_threshold
from satcore.contextual._columns import Context
from satcore.contextual._features import Features
from satcore.contextual._policy import ContextualPolicy


@register
class ContextualSatThompson(ContextualPolicy[ArmT]):
    """Plays the best predicted arm if that reaches the threshold in this context, and else samples.

    To sample, it draws each arm's score from the upper part of its posterior, and plays the
    largest. A request whose best prediction reaches the threshold explores nothing, and is cheaper.
    The rule has no proven regret bound.

    The threshold is a number, a `WithinBest` or an `AboveControl`. The last two follow the arms'
    predictions for each context, and the best arm must clear them by the same margin as in a plain
    policy. `ContextualPolicy` describes the other options.

    >>> policy = ContextualSatThompson(["coat", "hat"], 0.3, features=1, seed=0)
    >>> arms = ["coat", "coat", "hat", "hat"] * 20
    >>> policy.update_many([[-1], [1]] * 40, arms, [1, 0, 0, 1] * 20)
    >>> policy.select([-1]), policy.select([1])
    ('coat', 'hat')
    """

    @names_alternatives()
    def __init__(
        self,
        arms: Arms[ArmT],
        threshold: Threshold,
        *,
        features: Features | int,
        items: Mapping[ArmT, Context] | None = None,
        item_features: Features | int | None = None,
        pair_features: int = 0,
        values: Mapping[ArmT, float] | None = None,
        family: FamilyName = "bernoulli",
        prior_variance: float | None = None,
        detect_changes: bool = True,
        seed: Seed = None,
    ) -> None:
        level = checked_level(threshold, family, values is not None)
        model = features, items, item_features, pair_features, values, family, prior_variance
        self._set_up(arms, {"threshold": level}, *model, detect_changes, seed)


@register
class ContextualThompson(ContextualPolicy[ArmT]):
    """Draws each arm's score from its posterior, independently, and plays the largest. A baseline.

    Chapelle and Li 2011. `ContextualPolicy` describes the options.

    >>> round(ContextualThompson(["a", "b"], features=2).probabilities([0.5, 1.0])["a"], 3)
    0.5
    """

    @names_alternatives()
    def __init__(
        self,
        arms: Arms[ArmT],
        *,
        features: Features | int,
        items: Mapping[ArmT, Context] | None = None,
        item_features: Features | int | None = None,
        pair_features: int = 0,
        values: Mapping[ArmT, float] | None = None,
        family: FamilyName = "bernoulli",
        prior_variance: float | None = None,
        detect_changes: bool = True,
        seed: Seed = None,
    ) -> None:
        model = features, items, item_features, pair_features, values, family, prior_variance
        self._set_up(arms, {}, *model, detect_changes, seed)


@register
class LinUCB(ContextualPolicy[ArmT]):
    """Plays the largest mean score plus `alpha` standard deviations. A baseline.

    With `family="gaussian"`, `prior_variance=1` and `detect_changes=False` it is the rule of Li,
    Chu, Langford and Schapire 2010, with a constant among the features. With the default model, an
    `alpha` of 1 gives up on arms too soon. `ContextualPolicy` describes the other options.

    >>> policy = LinUCB(["a", "b"], features=1, family="gaussian", prior_variance=1)
    >>> policy.update([1.0], "a", 0.0)
    >>> policy.select([1.0])
    'b'
    """

    @names_alternatives()
    def __init__(
        self,
        arms: Arms[ArmT],
        *,
        features: Features | int,
        alpha: float = 2.0,
        items: Mapping[ArmT, Context] | None = None,
        item_features: Features | int | None = None,
        pair_features: int = 0,
        values: Mapping[ArmT, float] | None = None,
        family: FamilyName = "bernoulli",
        prior_variance: float | None = None,
        detect_changes: bool = True,
        seed: Seed = None,
    ) -> None:
        model = features, items, item_features, pair_features, values, family, prior_variance
        self._set_up(
            arms, {"alpha": check.real("alpha", alpha, 0, 1e6)}, *model, detect_changes, seed
        )


def checked_level(threshold: object, family: object, has_values: bool) -> Threshold:
    """Check a threshold. With values it is an amount, like that of revenue."""
    level, own = checked_threshold(threshold), family_named(family)
    if has_values and own.is_rate:
        return check.real("threshold", level, 0) if isinstance(level, float) else level
    may_be_worth = own.is_rate and isinstance(level, float) and level > 0
    own.require_threshold(level, "values=, " * may_be_worth + "{families}")
    return level
