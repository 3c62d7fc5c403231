"""Gives each run of a user's own policy a new object, with random numbers of its own."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from random import Random
from typing import Any, Never, Protocol, cast

from numpy.random import Generator, SeedSequence

from satcore._core.stream import Stream
from satcore.bandits import Policy
from satcore.bandits._rule import RuleSpec
from satcore.contextual import ContextualPolicy


class Player(Protocol):
    """A user's own policy. Its arms are positions, from 0."""

    def select(self) -> object: ...
    def update(self, arm: Never, reward: float, /) -> object: ...


def require_higher_is_better(rule: RuleSpec, subject: str) -> None:
    if rule.metric.lower_is_better:
        raise ValueError(
            f"{subject} has lower_is_better=True, but regret is measured from the highest mean: "
            "race it without that option, with 1 - x for each rate and threshold x, or with -x "
            "for each Gaussian one"
        )


@dataclass
class FromFunction:
    function: Callable[[Generator], Player]
    latest: Player | None = None

    def __call__(self, generator: Generator) -> Player:
        try:
            player = self.function(generator)
        except TypeError as error:
            error.add_note("a policy's function or class gets one argument: a NumPy Generator")
            raise
        if not (hasattr(player, "select") and hasattr(player, "update")):
            raise TypeError(f"a policy needs select and update, which {player!r} lacks")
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


def from_template(template: Policy[Any] | ContextualPolicy[Any], generator: Generator) -> Player:
    """Copies of a subclass's own generators would draw the same numbers in every run."""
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
