"""The policy that serves the cheapest traffic that is good enough."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, SupportsFloat

from satcore import _checks as check
from satcore._core.routing.kernel import CheapestKernel
from satcore._core.routing.plain import PlainRouterCore
from satcore._core.values import arm_label
from satcore._memory import TooLargeError
from satcore._resumable import register
from satcore._seeding import Role, Seed, private_stream
from satcore._stats.families import FamilyName, family_named
from satcore._stats.metrics import COST
from satcore.bandits._alternatives import names_alternatives
from satcore.bandits._limits import Limits, limits_option, metrics_of
from satcore.bandits._policy import ArmT, Policy
from satcore.bandits._prices import checked_prices
from satcore.bandits._promise import CheapestStatus, assess_promise
from satcore.bandits._rule import RuleSpec
from satcore.bandits._thresholds import (
    AboveControl,
    RelativeThreshold,
    WithinBest,
    checked_threshold,
)

__all__ = ["MOST_FEATURES", "Cheapest", "CheapestStatus", "checked_costs"]

MOST_FEATURES = 256
# The arms, times the metrics, times the numbers that a plan works through for each. A plan cannot
# be interrupted, and takes about a second at this size.
_MOST_WORK = 2e9
_DEAREST = 1e100

checked_costs = partial(checked_prices, "cost", _DEAREST)


@register
class Cheapest(PlainRouterCore[ArmT], Policy[ArmT]):
    """Mixes the arms so that the traffic's mean reward reaches the threshold, at the least cost.

    The threshold is kept on average, and not for each request: a cheap arm that falls short gets as
    much traffic as better arms make up for. It notices when an arm gets worse or recovers. Only
    some requests need a grade, but those must be a fair sample. It has no proof.

    Each choice of `select` or `select_many` counts as a request, so one without a grade needs no
    `update`. An update counts as a request only if every such choice has had its own. The arms of
    a `slate` count once they are updated, since they may be fallbacks that never serve.

    `update_totals` teaches it about the arms, but does not count towards the promise. Costs that
    you `record` correct the stated ones, and may be in another unit. An arm without recorded costs
    has its stated cost scaled as the other arms' are.

    Args:
        costs: What a request costs on each arm, in any unit. Costs may be equal, or 0.
        threshold: A mean reward, or a `WithinBest`. With a `WithinBest`, a falling share of the
            money goes into finding the best arm.
        family: "bernoulli" for rewards in [0, 1], "gaussian" or "revenue". None needs a scale.
        budget: The most that a request may cost on average. It wins over the threshold.
        limits: An `AtMost` or `AtLeast` for the traffic's mean of each metric that `record` is
            given, by its name. They win over the threshold and the budget. There can be eight.

    >>> router = Cheapest({"small": 0.03, "large": 15.0}, 0.9, seed=0)
    >>> for _ in range(2000):
    ...     arm = router.select()
    ...     router.update(arm, 0.8 if arm == "small" else 1.0)
    >>> status = router.status()
    >>> status.promise, status.shares.round(1)
    ('kept', array([0.5, 0.5]))
    """

    _HAS_DEFAULTS = False
    _TAKES_RELATIVE = True

    @names_alternatives(features="use ContextualCheapest, or serve a segment for each category")
    def __init__(
        self,
        costs: Mapping[ArmT, float],
        threshold: float | WithinBest,
        *,
        family: FamilyName = "bernoulli",
        budget: float | None = None,
        limits: Limits | None = None,
        seed: Seed = None,
    ) -> None:
        self._route(costs, checked_options(threshold, family, budget, limits), 1, seed)

    def _route(self, costs: object, options: Mapping[str, Any], width: int, seed: Seed) -> None:
        """Take the place of __init__, for contexts of that width."""
        checked, rule = checked_costs(costs), routing_rule(options, width)
        if not checked:
            raise ValueError("a policy needs at least one arm, but costs is empty")
        require_room(rule, len(checked))
        self._start(rule.make_kernel(), list(checked), private_stream(seed, Role.POLICY), None)
        self._rule = rule
        self._set_costs(self.arms, checked.values())

    if TYPE_CHECKING:

        def update(self, arm: ArmT, reward: SupportsFloat | None) -> None:
            """Give the reward of one request of an arm, or None if it has no grade."""

        def update_many(
            self, arms: Iterable[ArmT], rewards: Iterable[SupportsFloat | None]
        ) -> None:
            """Take requests as `update` would. Ctrl-C keeps the rows that have been learned."""

    @property
    def threshold(self) -> float | None:
        """The mean reward that is good enough now. A `WithinBest` is NaN until the first grade."""
        rule = self._rule.threshold
        return self.status().threshold if isinstance(rule, RelativeThreshold) else rule

    @property
    def costs(self) -> dict[ArmT, float]:
        """A copy of the arms' stated costs."""
        arms, statistics = self._snapshot()
        return dict(
            zip(arms, self._accounts(statistics).column(-1, "basis")[1:].tolist(), strict=True)
        )

    def set_costs(self, costs: Mapping[ArmT, float]) -> None:
        """Change some arms' stated costs. What was recorded of their old costs is forgotten."""
        checked: dict[Any, float] = checked_costs(costs)
        self._set_costs(checked, checked.values())

    def add_arm(self, arm: ArmT, cost: float | None = None) -> None:
        """Add an untried arm at the end. It needs its cost."""
        (checked,) = checked_costs({arm_label(arm): cost}).values()
        require_room(self._rule, len(self.arms) + 1)
        self._add_arm(arm, checked)

    def status(self, confidence: float = 0.95) -> CheapestStatus[ArmT]:
        """Report the promise, the mix and the cost, without drawing a random number."""
        arms, statistics = self._snapshot()
        return assess_promise(arms, self._accounts(statistics), check.confidence(confidence))


def routing_rule(options: Mapping[str, Any], width: int) -> RuleSpec:
    return RuleSpec(Cheapest.__name__, options, CheapestKernel, width)


def checked_options(
    threshold: object, family: object, budget: object, limits: object
) -> dict[str, Any]:
    level, kind, own = checked_threshold(threshold), family_named(family), limits_option(limits)
    if isinstance(level, AboveControl):
        raise TypeError(
            "the cheapest traffic needs a number or a WithinBest for its threshold: for an "
            "AboveControl, give the control's known mean as the number, or use SatThompson"
        )
    kind.require_threshold(level)
    if COST.name in own.get("limits", {}):
        raise ValueError(f"a limit cannot be named {COST.name!r}: give budget for that")
    most = None if budget is None else check.positive("budget", budget, _DEAREST)
    return {"threshold": level, "family": kind.name, "budget": most, **own}


def require_room(rule: RuleSpec, arms: int) -> None:
    """Refuse arms and features for which a plan would take too long, or too much memory."""
    width, entries = rule.width, arms * len(metrics_of(rule.options))
    if width - 1 > MOST_FEATURES:
        raise TooLargeError(
            f"a context has {width - 1:,} numbers, with one for each category, and the limit is "
            f"{MOST_FEATURES}: group rare categories, or take an embedding's principal components"
        )
    searches = 1 if entries == 2 * arms else 60  # over all the prices
    sampled = 1 if width == 1 else min(max(4096 // arms, 48), 256)
    work = entries * (width**3 + sampled * (width**2 / 2 + 400 * searches))
    what = f"a plan for {arms:,} arms" + f" and a context of length {width - 1:,}" * (width > 1)
    if work > _MOST_WORK:
        raise TooLargeError(f"{what} would take too long: use fewer arms, features or limits")
    check.fits_in_memory(what, 16 * entries * (2 * width**2 + 2 * sampled + 40))
