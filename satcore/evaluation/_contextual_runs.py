"""Starts the runs of policies in a contextual environment."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from satcore._core.contextual.simulation import CallingRun, ModelRun, PlainRun
from satcore._core.statistics import Statistics
from satcore._core.stream import Stream
from satcore._core.values import unknown_choice
from satcore._seeding import Role, generator_of_run, stream_of_run
from satcore._stats.families import Floats
from satcore._stats.metrics import COST
from satcore.bandits._cheapest import Cheapest
from satcore.bandits._rule import RuleSpec
from satcore.contextual._cheapest import ContextualCheapest
from satcore.contextual._columns import Columns
from satcore.contextual._features import Encoded
from satcore.contextual._policy import ContextualPolicy, runs_compiled
from satcore.contextual._spec import ContextualSpec
from satcore.evaluation._calls import with_contexts
from satcore.evaluation._players import (
    Player,
    from_template,
    frozen,
    labels_of,
    needs_no_context,
    require_values,
)
from satcore.evaluation._schedule import Job

# A table has each row's and arm's mean; its cost, or else None; the noise of Gaussian rewards, or
# else None; and the means by which a run is measured, which are those times any values.
Table: TypeAlias = tuple[Floats, Floats | None, float | None, Floats]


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

    def _inputs(self, name: object, spec: ContextualSpec) -> Encoded:
        """Encode the rows for a rule, and refuse one that they do not fit."""
        if spec.pair_features:
            raise ValueError(
                f"the policy {name!r} has pair features, which the environment lacks: leave them "
                "out, or call select in a loop of your own"
            )
        contexts = self._seen_by(spec)
        try:
            spec.features._require_all(contexts, "the context")
            return spec.features._encode_all(contexts, "the context", may_have_more=True)
        except (TypeError, ValueError) as error:
            raise type(error)(f"the policy {name!r} does not fit the contexts: {error}") from None

    def _seen_by(self, spec: ContextualSpec) -> Columns:
        """Give the contexts, or empty ones to a rule that has no features of a context."""
        return self.contexts if spec.features.names else Columns({}, self.contexts.rows, True)

    def for_rehearsal(self, name: object, rule: RuleSpec | ContextualSpec) -> Self:
        """Give the runs of a Recommender, whose contexts have only its rule's features."""
        if not isinstance(rule, ContextualSpec):
            return replace(self, delay=0)
        self._inputs(name, rule)  # A bad row is refused now, and not in the middle of a run.
        features = rule.features
        own = features._own_columns(self._seen_by(rule), "the context", True)
        contexts = Columns(dict(zip(features.names, own, strict=True)), self.contexts.rows, True)
        return replace(self, contexts=contexts, delay=0)

    def contextual_job(self, name: object, policy: ContextualPolicy[Any]) -> Job:
        encoded = self._inputs(name, policy._rule)
        if not runs_compiled(policy):
            return partial(self.python_run, partial(from_template, deepcopy(policy)))
        if isinstance(policy, ContextualCheapest):
            router = policy._router
            return partial(
                self.kernel_run, router._rule, router._snapshot()[1], inputs=encoded.inputs
            )
        template = frozen(policy)
        spec = template._rule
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
        """Start a run that calls the policy, with each row's context if it takes one."""
        player: Any = factory(generator_of_run(self.entropy, Role.POLICY, number))
        labels, context = labels_of(player, self.table[0].shape[1]), self._contexts_for(player)
        require_values(player, self.values)
        positions = {label: position for position, label in enumerate(labels)}
        calls = with_contexts(player)
        choose, learn = calls or (player.select, player.update)

        def select(row: int) -> int:
            label = choose(context(row)) if calls else choose()
            try:
                return positions[label]
            except (KeyError, TypeError):
                raise unknown_choice(label, labels) from None

        def update(row: int, arm: int, reward: float) -> None:
            if calls:
                learn(context(row), labels[arm], reward)
            else:
                learn(labels[arm], reward)
            if (costs := self.table[1]) is None:
                return
            if isinstance(player, ContextualCheapest):
                player.record(context(row), labels[arm], {COST.name: costs[row, arm]})
            elif isinstance(player, Cheapest):
                player.record(labels[arm], {COST.name: costs[row, arm]})

        return CallingRun(*self.arguments(number), select, update)

    def _contexts_for(self, player: object) -> Callable[[int], Any]:
        """Give what makes a new copy of a row's context, in the form that the player is given."""
        contexts = self.contexts
        if isinstance(player, ContextualPolicy):
            has_no_use = needs_no_context(player) and runs_compiled(player)
            return (lambda row: ()) if has_no_use else contexts.row
        if contexts.has_names or any(each.dtype == object for each in contexts.by_name.values()):
            return contexts.row
        return lambda row: np.array(contexts.row(row), np.float64)

    def arguments(self, number: int) -> tuple[Table, Floats, NDArray[np.int64], int, int, Stream]:
        """Give what every kind of run takes first."""
        stream = stream_of_run(self.entropy, Role.ENVIRONMENT, number)
        return self.table, self.levels, self.steps, self.horizon, self.delay, stream
