"""Turns a log's rows into a model's inputs."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._core.contextual.encoding import category_of, checked_pairs, is_missing
from satcore._core.contextual.policy import check_reward
from satcore._core.serving.decision import column_of
from satcore.bandits._status import ArmT_co
from satcore.contextual._columns import Column, Columns, numbered
from satcore.contextual._spec import ContextualSpec, Floats

MOST_SLOTS = 100
_MANY_UNKNOWN = 0.2


class Logged(Protocol[ArmT_co]):
    """What `logs.read` gives."""

    @property
    def arms(self) -> tuple[ArmT_co, ...]: ...
    @property
    def arm_indices(self) -> NDArray[np.int32]: ...
    @property
    def rewards(self) -> Floats: ...
    @property
    def times(self) -> Floats | None: ...
    @property
    def positions(self) -> NDArray[np.int64] | None: ...
    @property
    def features(self) -> Mapping[str, NDArray[Any]] | None: ...


def require_logged(log: object) -> None:
    if not hasattr(log, "arm_indices"):
        raise TypeError(
            f"a contextual model learns from a log that logs.read gave, not a {type(log).__name__}"
        )


def contexts_of(log: Logged[int | str], spec: ContextualSpec, step: int = 1) -> Columns:
    """Give the features of every `step`th row, each under the name that the policy has for it."""
    if log.features is None and spec.input_width > 1:
        raise ValueError("the log has no features: name their columns in the features option")
    columns = {name: column[::step] for name, column in (log.features or {}).items()}
    for name in spec.features.names:
        if column_of(name) in columns:
            columns[name] = columns.pop(column_of(name))
    for name, known in spec.features.categories.items():
        if name in columns and columns[name].dtype == object:
            columns[name] = _respelled(columns[name], known)
    for name in numbered(spec.pair_features, "pair"):
        columns.pop(name, None)
    return Columns(columns, len(log.rewards[::step]), True)


def _respelled(column: Column, known: Sequence[str]) -> Column:
    """Give the category 7 to a file's text 7.0, and 1 to its True, unless those are known too."""
    spellings = {f"{each}.0": each for each in known}
    for word, digit in (("true", "1"), ("false", "0")):
        spellings |= dict.fromkeys([word, word.title(), word.upper()] * (digit in known), digit)
    spellings |= {each: each for each in known}
    return np.fromiter((spellings.get(each, each) for each in column), object, len(column))


def doubt_categories(log: Logged[int | str], spec: ContextualSpec) -> list[str]:
    """Name the features with many values that the model does not know, as if they were misread."""
    columns, doubts = contexts_of(log, spec, len(log.rewards) // 10_000 + 1).by_name, []
    for name, categories in spec.features.categories.items():
        column, known = columns.get(name, np.zeros(0)), {None, *categories}
        values = [each for each in column if not is_missing(each)]
        unknown = [each for each in map(category_of, values) if each not in known]
        if len(unknown) > _MANY_UNKNOWN * len(values):
            doubts.append(
                f"the policy does not know {len(unknown) / len(values):.0%} of the values of the "
                f"feature {name!r}, such as {unknown[0]!r}, and takes them for 'other': if they "
                "were misread as numbers, name the feature in the reader's categorical"
            )
    return doubts


def inputs_of(log: Logged[int | str], spec: ContextualSpec) -> Floats:
    """Encode each row's context, and its pair features, which are the columns pair0 and so on."""
    pairs = spec.pair_features
    contexts = contexts_of(log, spec)
    inputs = spec.features._encode_all(contexts, "the log", spare=pairs, may_have_more=True)
    if pairs:
        names, features = numbered(pairs, "pair"), log.features or {}
        if lacking := [name for name in names if name not in features]:
            raise ValueError(f"the log lacks the pair feature {lacking[0]!r}")
        inputs[:, -pairs:] = checked_pairs(np.column_stack([features[n] for n in names]), pairs, 2)
    return inputs


def rewards_of(log: Logged[int | str], spec: ContextualSpec) -> Floats:
    rewards = np.array(log.rewards, np.float64)
    for extreme in (rewards.min(initial=0), rewards.max(initial=0)):
        check_reward(extreme, spec.bernoulli)
    return rewards


def learning_order(log: Logged[int | str]) -> NDArray[np.int64]:
    """Give the rows in a fixed random order.

    A logistic model approximates each reward around its belief at that time. So a log that is
    sorted, such as one with all the clicks last, would mislead it.
    """
    return np.random.default_rng(0).permutation(len(log.rewards))


def checked_weights(weights: object) -> tuple[float, ...]:
    """Check the slots' chances of being seen, and give them relative to the first."""
    given: Any = list(weights) if isinstance(weights, Sequence) else weights
    if isinstance(weights, str):
        raise ValueError(f"position_weights must be a list of numbers or 'learn', not {weights!r}")
    array = check.reals("position_weights", given, 1, 0)
    if len(array) > MOST_SLOTS:
        raise ValueError(
            f"position_weights can have at most {MOST_SLOTS} slots, not {len(array):,}"
        )
    if not array.all() or not 1e-6 <= (array / array[0]).min() <= (array / array[0]).max() <= 100:
        raise ValueError("each of position_weights must be from 0.000001 to 100 times the first")
    return tuple((array / array[0]).tolist())


def exposures_of(log: Logged[int | str], weights: Sequence[float] | None) -> Floats:
    """Give each row its slot's weight. The slots count from 0, or from 1 if no row has a 0."""
    if weights is None:
        return np.ones(len(log.rewards))
    if log.positions is None:
        raise ValueError("position_weights needs the log's slots: name their column in position")
    slots = log.positions - min(int(log.positions.min()), 1)
    if slots.max() >= len(weights):
        raise ValueError(
            f"the log has {slots.max() + 1:,} slots, but position_weights has {len(weights)}"
        )
    exposures: Floats = np.array(weights)[slots]
    return exposures
