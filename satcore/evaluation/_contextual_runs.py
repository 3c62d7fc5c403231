"""Starts the runs of policies in a contextual environment."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.random import Generator, SeedSequence
from numpy.typing import NDArray

from satcore._core.contextual.simulation import CallingRun, ModelRun, PlainRun
from satcore._core.statistics import Statistics
from satcore._core.stream import Stream
from satcore._seeding import Role, generator_of_run, stream_of_run
from satcore._stats.families import Floats
from satcore._stats.metrics import COST
from satcore.bandits._cheapest import Cheapest
from satcore.bandits._rule import RuleSpec
from satcore.contextual._cheapest import ContextualCheapest
from satcore.contextual._columns import Columns
from satcore.contextual._features import Encoded
from satcore.contextual._policy import ContextualPolicy, policy_of, runs_compiled
from satcore.contextual._spec import ContextualSpec
from satcore.evaluation._players import Player, from_template, labels_of, values_of
from satcore.evaluation._schedule import Job

# A table has each row's and arm's mean; its cost, or else None; the noise of Gaussian rewards, or
# else None; and the means by which a run is measured, which are those times any values.
Table: TypeAlias = tuple[Floats, Floats | None, float | None, Floats]

_CHEAPEST = Cheapest, ContextualCheapest


@dataclass(frozen=True)
class ContextualRuns:
    """All that a run needs besides its policy, in a form that can go to another process."""

    contexts: Columns
    table: Table
    values: tuple[float, ...] | None
    levels: Floats
    steps: NDArray[np.int64]
    horizon: int
    delay: int
    entropy: int

    def _inputs(self, name: str, spec: ContextualSpec) -> Encoded:
        """Encode the rows for a rule, and refuse one that they do not fit."""
        if spec.pair_features:
            raise ValueError(
                f"the policy {name!r} has pair features, which the environment lacks: leave them "
                "out, or call select in a loop of your own"
            )
        try:
            spec.features._require_all(self.contexts, "the context")
            return spec.features._encode_all(self.contexts, "the context", may_have_more=True)
        except (TypeError, ValueError) as error:
            raise type(error)(f"the policy {name!r} does not fit the contexts: {error}") from None

    def for_rehearsal(self, name: str, rule: RuleSpec | ContextualSpec) -> Self:
        """Give the runs of a Recommender, whose contexts have only its rule's features."""
        if not isinstance(rule, ContextualSpec):
            return replace(self, delay=0)
        self._inputs(name, rule)  # A bad row is refused now, and not in the middle of a run.
        features = rule.features
        own = features._own_columns(self.contexts, "the context", True)
        contexts = Columns(dict(zip(features.names, own, strict=True)), self.contexts.rows, True)
        return replace(self, contexts=contexts, delay=0)

    def contextual_job(self, name: str, policy: ContextualPolicy[Any]) -> Job:
        encoded = self._inputs(name, policy._rule)
        if not runs_compiled(policy):
            return partial(self.python_run, partial(from_template, deepcopy(policy)))
        if isinstance(policy, ContextualCheapest):
            router = policy._router
            return partial(
                self.kernel_run, router._rule, router._snapshot()[1], inputs=encoded.inputs
            )
        # The runs copy the model as it is now. It goes to another process as a built-in policy.
        arms, model, spec = policy._moment()
        template = policy_of(spec, arms, model, Stream(SeedSequence(0), True))
        if template._meet(encoded) is not spec:  # A run would soon meet the frequent categories.
            encoded = self._inputs(name, template._rule)
        return partial(self._model_run, template, encoded.inputs)

    def _model_run(self, template: ContextualPolicy[Any], inputs: Floats, number: int) -> ModelRun:
        (arms, model, spec), stream = (
            template._moment(),
            stream_of_run(self.entropy, Role.POLICY, number),
        )
        return ModelRun(*self.arguments(number), model, spec.terms(arms), inputs, stream)

    def kernel_run(
        self, rule: RuleSpec, start: Statistics, number: int, inputs: Floats | None = None
    ) -> PlainRun:
        stream = stream_of_run(self.entropy, Role.POLICY, number)
        return PlainRun(*self.arguments(number), rule.make_kernel(), start, stream, inputs)

    def python_run(self, factory: Callable[[Generator], Player], number: int) -> CallingRun:
        """Start a run that calls the policy. Only a ContextualPolicy is given the contexts."""
        player: Any = factory(generator_of_run(self.entropy, Role.POLICY, number))
        sees_contexts = isinstance(player, ContextualPolicy)
        labels = labels_of(player, self.table[0].shape[1])
        if values_of(player) not in (None, self.values):
            raise ValueError(
                "the function made a policy with values that the race is not measured in: give "
                "the policy itself, from which the race takes its values before any run starts"
            )
        positions = {label: position for position, label in enumerate(labels)}

        def context(row: int) -> list[object]:
            return [self.contexts.row(row)] if sees_contexts else []

        def select(row: int) -> int:
            if (label := player.select(*context(row))) not in positions:
                raise KeyError(f"select() gave the unknown arm {label!r}")
            return positions[label]

        def update(row: int, arm: int, reward: float) -> None:
            player.update(*context(row), labels[arm], reward)
            if (costs := self.table[1]) is not None and isinstance(player, _CHEAPEST):
                record: Callable[..., None] = player.record
                record(*context(row), labels[arm], {COST.name: costs[row, arm]})

        return CallingRun(*self.arguments(number), select, update)

    def arguments(self, number: int) -> tuple[Table, Floats, NDArray[np.int64], int, int, Stream]:
        """Give what every kind of run takes first."""
        stream = stream_of_run(self.entropy, Role.ENVIRONMENT, number)
        return self.table, self.levels, self.steps, self.horizon, self.delay, stream
