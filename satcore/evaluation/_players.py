"""Gives each run of a user's own policy a new object, with random numbers of its own."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from random import Random
from reprlib import repr as brief
from types import SimpleNamespace
from typing import Any, Generic, Never, Protocol, TypeVar, cast

from numpy.random import Generator, SeedSequence

from satcore._core.stream import Stream
from satcore._stats.metrics import COST
from satcore.bandits import Policy
from satcore.bandits._cheapest import Cheapest
from satcore.bandits._rule import RuleSpec
from satcore.contextual import ContextualCheapest, ContextualPolicy
from satcore.contextual._policy import policy_of
from satcore.contextual._spec import ContextualSpec
from satcore.evaluation._calls import HasCalls, requires_context

T = TypeVar("T")


class Player(Protocol):
    """A user's own policy. Its arms are positions, from 0."""

    def select(self) -> object: ...
    def update(self, arm: Never, reward: float, /) -> object: ...


class ContextualPlayer(Protocol):
    """A user's own policy that is given each row's context."""

    def select(self, context: Never, /) -> object: ...
    def update(self, context: Never, arm: Never, reward: Never, /) -> object: ...


def made_by(
    function: Callable[[Generator], T], generator: Generator, kind: str, members: Sequence[str]
) -> T:
    """Call a user's function, and check that what it makes has the members of its `kind`."""
    try:
        made = function(generator)
    except TypeError as error:
        error.add_note(f"{kind}'s function or class gets one argument: a NumPy Generator")
        raise
    for member in members:
        if not hasattr(made, member):
            needs = f"{', '.join(members[:-1])} and {members[-1]}"
            raise TypeError(f"{kind} needs {needs}, but {brief(made)} has no {member}")
    return made


def require_higher_is_better(rule: RuleSpec | ContextualSpec, subject: str) -> None:
    if rule.metric.lower_is_better:
        raise ValueError(
            f"{subject} has lower_is_better=True, but regret is measured from the highest mean: "
            "race it without that option, with 1 - x for each rate and threshold x, or with -x "
            "for each Gaussian one"
        )


@dataclass
class FromFunction(Generic[T]):
    """Makes a new policy or learner for each run, by a user's function."""

    function: Callable[[Generator], T]
    kind: str = "a policy"
    members: Sequence[str] = ("select", "update")
    latest: T | None = None

    def __call__(self, generator: Generator) -> T:
        player = made_by(self.function, generator, self.kind, self.members)
        if player is self.latest:
            raise ValueError(
                "the function gave the same object twice, so one run would learn from another: "
                "make a new one in each call"
            )
        self.latest = player
        if isinstance(player, Policy | ContextualPolicy) and not player._stream_state()["seeded"]:
            _reseed(player, generator)
        if isinstance(player, Policy):
            require_higher_is_better(player._rule, "the policy")
        return player


def labels_of(player: object, size: int) -> tuple[int | str, ...]:
    """Give what a player calls each of an environment's arms."""
    labels = player.arms if isinstance(player, Policy | ContextualPolicy) else tuple(range(size))
    if len(labels) != size:
        raise ValueError(f"the policy has {len(labels)} arms, but the environment has {size}")
    return labels


def values_of(player: object) -> tuple[float, ...] | None:
    """Give the values by which a player ranks its arms, by position, or None without any."""
    values = player.values if isinstance(player, ContextualPolicy) else None
    return None if values is None else tuple(values.values())


def require_values(player: object, values: tuple[float, ...] | None) -> None:
    """Refuse a player that has other values than those in which the race is measured."""
    if values_of(player) not in (None, values):
        raise ValueError(
            "the function made a policy with values that the race is not measured in: give "
            "the policy itself, from which the race takes its values before any run starts"
        )


def needs_no_context(policy: ContextualPolicy[Any]) -> bool:
    """Tell whether only the arms have features, as in a linear bandit."""
    return policy._rule.input_width == 1


def needs_contexts(subject: str) -> TypeError:
    return TypeError(f"{subject} is contextual, so it needs a ContextualBandit")


def without_contexts(player: HasCalls, values: tuple[float, ...] | None) -> Player:
    """Give a player as an environment without contexts calls it, or refuse one that needs them."""
    if isinstance(player, ContextualPolicy):
        if not needs_no_context(player):
            raise needs_contexts("the policy")
        require_values(player, values)
        return SimpleNamespace(select=partial(player.select, ()), update=partial(player.update, ()))
    if requires_context(player):
        raise needs_contexts("a policy with select(context) or update(context, arm, reward)")
    return cast("Player", player)


def frozen(policy: ContextualPolicy[Any]) -> ContextualPolicy[Any]:
    """Copy a policy's model as it is now, into a built-in policy that can go to another process."""
    arms, model, spec = policy._moment()
    return policy_of(spec, arms, model, Stream(SeedSequence(0), True))


def billing(player: object) -> Callable[[Any, float], None] | None:
    """Give the function that tells a player what an arm has cost, if it weighs costs."""
    if isinstance(player, ContextualCheapest):
        return lambda arm, cost: player.record((), arm, {COST.name: cost})
    if not isinstance(player, Cheapest):
        return None
    return lambda arm, cost: player.record(arm, {COST.name: cost})


def from_template(template: Policy[Any] | ContextualPolicy[Any], generator: Generator) -> Player:
    """Copy a policy for one run, with new generators, as copies would draw the same numbers."""
    replacements: dict[int, object] = {}
    for value in vars(template).values():
        if isinstance(value, Generator):
            replacements[id(value)] = generator.spawn(1)[0]
        elif isinstance(value, Random):
            replacements[id(value)] = Random(generator.bytes(16))
    policy = deepcopy(template, replacements)
    _reseed(policy, generator)
    return cast("Player", policy)


def _reseed(policy: Policy[Any] | ContextualPolicy[Any], generator: Generator) -> None:
    policy._replace_stream(Stream(SeedSequence(generator.integers(2**63, size=2)), True))
