"""Turns a log's rows into a model's inputs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._core.contextual.encoding import checked_pairs, is_missing
from satcore._core.contextual.policy import check_reward
from satcore._core.serving.decision import column_of
from satcore._stats.families import Floats
from satcore._text import first_few
from satcore.bandits._status import ArmT_co
from satcore.contextual._columns import Column, Columns, numbered
from satcore.contextual._features import Encoded
from satcore.contextual._spec import ContextualSpec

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
    def _slot_weights(self) -> Sequence[float]: ...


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
    for name in numbered(spec.pair_features, "pair"):
        columns.pop(name, None)
    return Columns(columns, len(log.rewards[::step]), True)


def _unknown_shares(
    log: Logged[int | str], spec: ContextualSpec
) -> Iterator[tuple[str, Column, float]]:
    """Give a sample of each feature with categories, and the share of it that is unknown."""
    columns = contexts_of(log, spec, len(log.rewards) // 10_000 + 1).by_name
    for name in spec.features.categories:
        column = columns.get(name, np.zeros(0))
        values = np.fromiter((each for each in column if not is_missing(each)), object)
        yield name, column, spec.features._count_unknown(name, values) / max(len(values), 1)


def _not_known(name: str, share: float) -> str:
    return f"the policy does not know {share:.0%} of the values of the feature {name!r}"


def refuse_misread(log: Logged[int | str], spec: ContextualSpec) -> None:
    """Refuse categories that were read as numbers, and so no longer match the policy's."""
    way_out = "name the feature in the reader's categorical"
    for name, column, share in _unknown_shares(log, spec):
        if column.dtype == object:
            continue
        if share > _MANY_UNKNOWN:
            raise ValueError(f"{_not_known(name, share)}, which were read as numbers: {way_out}")
        if np.isin(_lost_in_reading(spec.features.categories[name]), column).any():
            raise ValueError(
                f"the feature {name!r} was read as numbers, which loses digits of some of its "
                f"categories: {way_out}"
            )


def doubts(log: Logged[int | str], spec: ContextualSpec) -> list[str]:
    """Name the features that a log lacks, and those with many unknown categories."""
    columns = contexts_of(log, spec, len(log.rewards) + 1).by_name
    lacking = [name for name in spec.features.names if name not in columns]
    is_by_position = len(lacking) == len(spec.features.names)
    return [
        *[f"the log lacks the features {first_few(lacking)}, so they count as missing"]
        * (bool(lacking) and not is_by_position),
        *(
            f"{_not_known(name, share)}, and takes them for 'other'"
            for name, _, share in _unknown_shares(log, spec)
            if share > _MANY_UNKNOWN
        ),
    ]


def doubt_categories(log: Logged[int | str], spec: ContextualSpec) -> list[str]:
    """Check a log on which a policy is to be judged, which needs all the features.

    Unknown text leaves the answer right, since the policy would meet the same text when served.
    """
    spec.features._require_all(contexts_of(log, spec, len(log.rewards) + 1), "the log")
    refuse_misread(log, spec)
    return doubts(log, spec)


def _lost_in_reading(categories: Sequence[str]) -> list[float]:
    """Give the numbers of the categories that do not survive as one, such as the version 1.10."""
    return [float(each) for each in categories if re.fullmatch(r"\d+\.\d*0", each)]


def inputs_of(log: Logged[int | str], spec: ContextualSpec) -> Encoded:
    """Encode each row's context, and its pair features, which are the columns pair0 and so on."""
    pairs = spec.pair_features
    contexts = contexts_of(log, spec)
    encoded = spec.features._encode_all(contexts, "the log", spare=pairs, may_have_more=True)
    if pairs:
        names, features = numbered(pairs, "pair"), log.features or {}
        if lacking := [name for name in names if name not in features]:
            raise ValueError(f"the log lacks the pair feature {lacking[0]!r}")
        columns = np.column_stack([features[name] for name in names])
        encoded.inputs[:, -pairs:] = checked_pairs(columns, pairs, 2)
    return encoded


def rewards_of(log: Logged[int | str], spec: ContextualSpec) -> Floats:
    rewards = np.array(log.rewards, np.float64)
    for extreme in (rewards.min(initial=0), rewards.max(initial=0)):
        check_reward(extreme, spec.metric.family.is_rate, spec.metric.family.has_amounts, spec)
    return rewards


def learning_order(rows: int) -> NDArray[np.int64]:
    """Give that many rows in a fixed random order.

    A logistic model approximates each reward around its belief at that time. So a table that is
    sorted, such as one with all the clicks last, would mislead it.
    """
    return np.random.default_rng(0).permutation(rows)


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


def own_weights(log: Logged[int | str]) -> Sequence[float] | None:
    """Estimate the weights of a log's slots, or give None if it has only one slot."""
    if log.positions is None or not np.ptp(log.positions):
        return None
    try:
        return log._slot_weights()
    except ValueError as error:
        raise ValueError(
            f"give position_weights for the log's slots, which it cannot tell by itself: {error}"
        ) from None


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
