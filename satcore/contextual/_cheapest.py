"""The cheapest traffic that is good enough, with a context."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Self, SupportsFloat, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore import _checks as check
from satcore._core.routing.contextual import RouterCore
from satcore._core.stream import Stream
from satcore._resumable import register
from satcore._seeding import Seed
from satcore._state import Body
from satcore._stats.families import FamilyName
from satcore.bandits._accounts import Accounts
from satcore.bandits._alternatives import names_alternatives
from satcore.bandits._cheapest import (
    MOST_FEATURES,
    Cheapest,
    checked_options,
    require_room,
    routing_rule,
)
from satcore.bandits._limits import Limits
from satcore.bandits._policy import ArmT
from satcore.bandits._promise import CheapestStatus
from satcore.bandits._status import Change
from satcore.bandits._thresholds import WithinBest, decode_options
from satcore.bandits._totals import Totals, statistics_of
from satcore.contextual._batches import Choices, Table, checked_shares
from satcore.contextual._columns import Contexts
from satcore.contextual._features import Encoded, Features, checked_features
from satcore.contextual._policy import ContextualPolicy
from satcore.contextual._spec import ContextualSpec


@register
class ContextualCheapest(RouterCore[ArmT], ContextualPolicy[ArmT]):
    """Sends easy requests to cheap arms, under one promise for all the traffic.

    It is `Cheapest`, with its options and members, but with the context first. Each arm's reward
    and cost are linear in the features, and what one arm shows of a context counts for the others
    too. Some contexts get worse answers on purpose, where better ones cost most. Costs that you
    `record` also show which contexts are expensive. It has no proof.

    Args:
        features: From `Features.from_sample`, or a number n for n numbers in any units. They may
            come to 256 numbers, with one for each category and 32 for an embedding. A category that
            the sample lacked is treated as "other".

    >>> tasks = Features.from_sample([{"task": "chat"}, {"task": "proof"}])
    >>> router = ContextualCheapest({"small": 0.03, "large": 15.0}, 0.85, features=tasks, seed=0)
    >>> for task in ["chat", "proof"] * 1000:
    ...     arm = router.select({"task": task})
    ...     is_lost = (task, arm) == ("proof", "small")
    ...     router.update({"task": task}, arm, 0.2 if is_lost else 0.9)
    >>> router.select({"task": "chat"}), router.status().promise
    ('small', 'kept')
    """

    @names_alternatives()
    def __init__(
        self,
        costs: Mapping[ArmT, float],
        threshold: float | WithinBest,
        *,
        features: Features | int,
        family: FamilyName = "bernoulli",
        budget: float | None = None,
        limits: Limits | None = None,
        seed: Seed = None,
    ) -> None:
        options = checked_options(threshold, family, budget, limits)
        described, plain = checked_features("features", features), Cheapest.__new__(Cheapest)
        if described.width > MOST_FEATURES:
            described = described._with_vectors or described
        plain._route(costs, options, 1 + described.width, seed)
        self._around(plain, described)

    def _around(self, plain: Cheapest[ArmT], features: Features) -> Self:
        """Take the place of __init__, with a policy for such contexts that nothing else uses."""
        spec = ContextualSpec(ContextualCheapest.__name__, plain._rule.options, features, None, 0)
        self._route_by(plain, features._encoder, spec)
        return self

    @property
    def _router(self) -> Cheapest[ArmT]:
        return cast("Cheapest[ArmT]", self._plain)

    if TYPE_CHECKING:

        def update_many(
            self,
            contexts: Contexts,
            arms: Iterable[ArmT],
            rewards: Iterable[SupportsFloat | None],
            *,
            pairs: ArrayLike | None = None,
        ) -> None: ...

    @property
    def threshold(self) -> float | None:
        """The mean reward that is good enough now."""
        return self._router.threshold

    @property
    def costs(self) -> dict[ArmT, float]:
        """A copy of the arms' stated costs."""
        return self._router.costs

    @property
    def last_change(self) -> Change[ArmT] | None:
        """The last change that was found, or None."""
        return self.status().last_change

    def select_many(
        self, contexts: Contexts, *, explore: float = 0.0, trial: float = 0.0
    ) -> Choices[ArmT]:
        """Choose an arm for each row, on one core, and give the probability of each choice.

        By default it explores only as far as its plan finds that worth the cost.
        """
        shares, table = checked_shares(explore, trial), Table(contexts, self.features)
        check.fits_in_memory(f"{table.rows:,} contexts", 8 * table.rows * (9 + self.features.width))
        inputs = table.encoded(0, table.rows)
        with self._drawing(table) as lucks:
            return Choices(*self._choose_rows(inputs, lucks, *shares), table.index, self.arms)

    def _meet(self, encoded: Encoded) -> ContextualSpec:
        """Leave new categories as "other", since the sums of the metrics have a fixed width."""
        return self._rule

    def set_costs(self, costs: Mapping[ArmT, float]) -> None:
        """Change some arms' stated costs. What was recorded of their old costs is forgotten."""
        self._router.set_costs(costs)

    def add_arm(self, arm: ArmT, cost: float | None = None) -> None:  # type: ignore[override]
        """Add an untried arm at the end. It needs its cost."""
        self._router.add_arm(arm, cost)

    def remove_arm(self, arm: ArmT) -> None:
        """Remove an arm, and forget what it has shown. The only arm cannot be removed."""
        self._router.remove_arm(arm)

    def status(self, confidence: float = 0.95) -> CheapestStatus[ArmT]:
        """Report the promise, the mix and the cost. An arm's mean is that of its own requests."""
        return self._router.status(confidence)

    def _arms(self) -> tuple[ArmT, ...]:
        return self._router.arms

    def _counts(self) -> NDArray[np.float64]:
        return self._router.counts

    def _replace_stream(self, stream: Stream) -> None:
        self._router._replace_stream(stream)

    def _stream_state(self) -> dict[str, object]:
        return self._router._stream_state()

    def _describe(self) -> Body:
        own = {"rule": self._rule.name, "options": self._rule.describe()}
        return {**self._router._describe(), **own}

    def _resume(self, body: Body) -> None:
        saved, plain = decode_options(body["options"]), Cheapest.__new__(Cheapest)
        features = Features._from_description(body["options"]["features"])
        options = checked_options(
            saved["threshold"], saved["family"], saved["budget"], saved.get("limits")
        )
        require_room(rule := routing_rule(options, 1 + features.width), len(body["arms"]))
        plain._resume_as(rule, body)
        self._around(plain, features)


def router_from(
    features: Features, totals: Totals[ArmT], accounts: Accounts, stream: Stream
) -> ContextualCheapest[ArmT]:
    """Make a policy that has those totals of its rewards, and those sums of its metrics."""
    rule, numbers = routing_rule(accounts.options, 1 + features.width), accounts.sums.numbers()
    _, statistics = statistics_of(totals, rule.family or "")
    plain: Cheapest[ArmT] = Cheapest.__new__(Cheapest)
    learned = statistics._replace(metrics=np.array([numbers, numbers]))
    plain._start(rule.make_kernel(), list(totals.arms), stream, learned)
    plain._rule = rule
    return ContextualCheapest.__new__(ContextualCheapest)._around(plain, features)
