"""The members that every contextual policy has."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from statistics import NormalDist
from typing import Any, NamedTuple, Self, SupportsFloat, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore import _checks as check
from satcore._core.contextual.batches import Batch
from satcore._core.contextual.encoding import checked_pairs
from satcore._core.contextual.model import Model
from satcore._core.contextual.policy import ContextualCore
from satcore._core.routing.contextual import RouterCore
from satcore._core.stream import Stream
from satcore._core.values import arm_label, read_arms
from satcore._resumable import Resumable, call_text, rule_name, rule_named
from satcore._seeding import Role, Seed, private_stream
from satcore._state import Body, FilePath
from satcore._stats.families import Floats, family_named
from satcore.bandits._policy import ArmT, labels_of, load_policy
from satcore.bandits._status import Change
from satcore.bandits._thresholds import (
    AboveControl,
    Threshold,
    control_of,
    decode_options,
    with_control,
)
from satcore.contextual import _growth, _logged, _saving
from satcore.contextual._admission import GrowingCore
from satcore.contextual._batches import Choices, Table, checked_shares
from satcore.contextual._columns import Context, Contexts, columns_of
from satcore.contextual._features import Features, checked_features
from satcore.contextual._spec import (
    ContextualSpec,
    checked_values,
    item_features_of,
    unknown_categories,
)


class Prediction(NamedTuple):
    """What a model expects of one arm in one context.

    Attributes:
        mean: The mean reward.
        interval: Its credible interval, which takes the model's form to be right.
    """

    mean: float
    interval: tuple[float, float]


class ContextualPolicy(GrowingCore[ArmT], Resumable):
    """The base of the contextual policies. One policy may be shared by threads.

    A context is a mapping, or a 1-D array in the order of the features' names. `arms` and `seed`
    are as for `Policy`. Every rule also takes these:

    Args:
        features: What a context holds: the result of `Features.from_sample`, or a number n for n
            numbers in any units, of which a missing one counts as 0. With 0, the policy needs no
            context.
        items: Each arm's own features, which stay as they were when the arm was added. With items,
            all arms share weights for an item's features and for their products with the context,
            and each arm has only an offset of its own. Without items, each arm has its own weights
            for the context.
        item_features: Describes the items, as `features` describes a context. By default it is
            fitted to `items`.
        pair_features: How many numbers belong to one context and one arm, such as a ranker's score.
            They may have any units, and all arms share their weights. A missing one counts as 0.
        values: What a reward of 1 is worth for each arm, such as its price. Every arm needs a value
            of 0 or more. Arms are then ranked by their mean reward times their value, and the
            threshold is in that unit. The choices are the same in any currency.
        family: "bernoulli" is a logistic model for rewards in [0, 1]. "revenue" is for amounts that
            are mostly 0, and models both the chance of a sale and its size from the features.
            "gaussian" is a linear model for any rewards, and learns the size of their noise.
        prior_variance: The prior variance of each weight, or None to learn it. For "gaussian" it is
            in units of the noise's variance, so the model is ridge regression with a penalty of 1 /
            `prior_variance`. If it is given, the model does not rescale plain numbers.
        detect_changes: Whether to forget the past once the rewards clearly no longer fit it.

    A model in which over 2,048 weights would be learned jointly is refused. Without items, each
    tried arm takes about 16 bytes times the square of `features.width`. With items, the shared
    weights take 16 bytes times the square of their number, and an arm takes little memory.

    The policy gives a new category its own weights once it has learned from that category 10 times,
    or a Recommender's worker has been asked about it 10 times. A new category of an item gets its
    weights when the item is added. Each feature gains at most 50 categories in this way, and the
    rarest of any further ones count as "other". The sample's own categories always keep their
    weights.
    """

    _KIND = "contextual policy"

    def __init__(self) -> None:
        raise TypeError(
            "ContextualPolicy is a base class: use one of its rules, such as ContextualSatThompson"
        )

    def _set_up(
        self,
        arms: object,
        own_options: Mapping[str, Threshold],
        features: object,
        items: Mapping[Any, Context] | None,
        item_features: object,
        pair_features: object,
        values: object,
        family: object,
        prior_variance: object,
        detect_changes: object,
        seed: Seed,
    ) -> None:
        if prior_variance is not None:
            prior_variance = check.real("prior_variance", prior_variance, 1e-12, 1e12)
        options = {
            **own_options,
            "family": family_named(family).name,
            "prior_variance": prior_variance,
            "detect_changes": check.flag("detect_changes", detect_changes),
            **({} if values is None else {"values": True}),
        }
        if values is not None and family_named(family).has_amounts:
            raise ValueError(
                "family='revenue' learns the values from the amounts: leave out values, or give "
                "them with the default family and a reward of 1 for each sale or click"
            )
        if not (labels := labels_of(arms)):
            raise ValueError("a policy needs at least one arm, but arms is empty")
        if isinstance(threshold := options.get("threshold"), AboveControl):
            options["threshold"] = with_control(threshold, labels)
        spec = ContextualSpec(
            rule_name(ContextualPolicy, self),
            options,
            checked_features("features", features),
            item_features_of(items, item_features, prior_variance is None),
            check.whole("pair_features", pair_features, 0, 1_000_000),
        ).narrowed_to_fit()
        # Features that were fitted to the items have all their categories already.
        if item_features is not None and spec.item_features is not None and items:
            unknown = unknown_categories(spec.item_features, labels, items)
            most = spec.most_widths(len(labels))[1]
            spec = replace(
                spec, item_features=_growth.with_categories(spec.item_features, unknown, None, most)
            )
        by_arm = None if values is None else checked_values(values, labels)
        worth = None if by_arm is None else np.array([by_arm[arm] for arm in labels])
        model = spec.new_model(spec.encode_items(labels, items), worth)
        self._begin(spec, labels, model, private_stream(seed, Role.POLICY))

    def _begin(
        self, spec: ContextualSpec, labels: Iterable[int | str], model: Model, stream: Stream
    ) -> Self:
        """Take the place of __init__, with a model that nothing else will use."""
        arms = list(labels)
        self._start(model, arms, spec.features._encoder, stream, spec.terms(arms), spec)
        return self

    @property
    def arms(self) -> tuple[ArmT, ...]:
        """The arms, in the order in which they were added."""
        return self._arms()

    @property
    def counts(self) -> NDArray[np.float64]:
        """A copy of each arm's number of observations."""
        return self._counts()

    @property
    def features(self) -> Features:
        """What a context holds, with the categories that the policy has gained."""
        return self._rule.features

    @property
    def threshold(self) -> float | None:
        """The mean that is good enough: NaN if it is relative, or None for a baseline."""
        level = self._rule.threshold
        return level if level is None or isinstance(level, float) else math.nan

    @property
    def threshold_rule(self) -> Threshold | None:
        """The threshold as it was passed: a number, a `WithinBest` or an `AboveControl`."""
        return self._rule.threshold

    @property
    def values(self) -> dict[ArmT, float] | None:
        """A copy of the arms' values, or None if the policy was made without any."""
        return self._arm_values() if self._rule.has_values else None

    @property
    def last_change(self) -> Change[ArmT] | None:
        """The last change that was found, or None. It has no arm if all the arms have changed.

        With revenue, it concerns the chance of a sale. The model also follows changes in the size
        of sales, but does not report them.
        """
        number, arm, at, before, after = self._last_change()
        return Change(arm, at, before, after, int(number)) if number else None

    def set_values(self, values: Mapping[ArmT, float]) -> None:
        """Change some arms' values. All that has been learned stays."""
        if not self._rule.has_values:
            raise ValueError("the policy was made without values, so it has none to set")
        checked = checked_values(values)
        self._set_values(checked, np.array([*checked.values()], np.float64))

    def select_many(
        self, contexts: Contexts, *, explore: float = 0.01, trial: float = 0.05
    ) -> Choices[ArmT]:
        """Choose an arm for each row, on all cores, and give the probability of each choice.

        The result has `arms`, `propensities` and `to_frame()`. A bad row stops the whole call, and
        the error gives its number, counted from 0. A policy with pair features is refused. The
        choosing releases the GIL, but the encoding of text and vectors holds it.

        Args:
            contexts: A frame with a column for every feature, dicts, a dict of columns, or a dense
                or sparse 2-D array.
            explore: The share of the rows that is spread over all the arms.
            trial: The share that is spread over the arms without any observation, if there are any.
        """
        shares, (arms, model, spec) = checked_shares(explore, trial), self._moment()
        if spec.pair_features or type(self).select is not ContextualCore.select:
            reason = "pair features" if spec.pair_features else "its own select"
            raise TypeError(f"the policy has {reason}, so call select for each row")
        table = Table(contexts, spec.features)
        with self._drawing(table) as lucks:
            table.choose(batch := Batch(model, spec.terms(arms), *shares, lucks))
        return Choices(batch.labels(arms), lucks, table.index, arms)

    @contextmanager
    def _drawing(self, table: Table) -> Iterator[Floats]:
        """Give a uniform number for each row. If the caller fails, the stream is put back.

        They also depend on the table and on how much has been learned. A cluster's tasks get copies
        of one seeded stream, and would otherwise explore at the same rows of every partition, night
        after night.
        """
        before = Stream.from_state(self._stream_state())
        try:
            seed = self._draw_seed(), table.fingerprint(), int(self.counts.sum())
            yield np.random.default_rng(seed).random(table.rows)
        except (TypeError, ValueError):
            self._replace_stream(before)
            raise

    def slate(
        self,
        context: Context,
        k: int,
        *,
        among: Iterable[ArmT] | None = None,
        exclude: Iterable[ArmT] | None = None,
        pairs: ArrayLike | None = None,
        threshold: float | None = None,
    ) -> list[ArmT]:
        """Choose k distinct arms, by repeating `select` without the earlier picks.

        The slate is shorter only if fewer arms are eligible.
        """
        return self._slate(context, check.whole("k", k, 0), among, exclude, pairs, threshold)

    def probabilities(
        self,
        context: Context,
        *,
        among: Iterable[ArmT] | None = None,
        exclude: Iterable[ArmT] | None = None,
        pairs: ArrayLike | None = None,
        threshold: float | None = None,
    ) -> dict[ArmT, float]:
        """Give each eligible arm's chance of being selected, without drawing a random number.

        The chances of a Thompson draw are integrated numerically, to within about 0.001.
        """
        arms, (chances, _) = self._assess(context, among, exclude, pairs, threshold, True)
        return dict(zip(arms, chances.tolist(), strict=True))

    def predict(
        self,
        context: Context,
        *,
        among: Iterable[ArmT] | None = None,
        exclude: Iterable[ArmT] | None = None,
        pairs: ArrayLike | None = None,
        confidence: float = 0.95,
    ) -> dict[ArmT, Prediction]:
        """Give each eligible arm's `mean` reward and its `interval`. It draws no random number.

        Both describe the reward itself, and are not multiplied by the arm's value.
        """
        z = -NormalDist().inv_cdf((1 - check.confidence(confidence)) / 2)
        arms, (means, deviations) = self._assess(context, among, exclude, pairs, None, False)
        scores = np.array([means, means - z * deviations, means + z * deviations])
        if self._rule.is_logistic:
            is_revenue = self._rule.metric.family.has_amounts
            scores = np.exp(scores if is_revenue else -np.logaddexp(0, -scores))
        scores = scores.clip(self._rule.metric.family.least, self._rule.metric.family.most)
        rows = zip(arms, *scores.tolist(), strict=True)
        return {arm: Prediction(mean, (low, high)) for arm, mean, low, high in rows}

    def update_many(
        self,
        contexts: Contexts,
        arms: Iterable[ArmT],
        rewards: Iterable[SupportsFloat],
        *,
        pairs: ArrayLike | None = None,
    ) -> None:
        """Learn as `update` would from each row. A bad row, counted from 0, stops them all.

        `contexts` is as for `select_many`, and `pairs` has each row's pair features. The rows of
        one call may be in any order, since they are learned in a fixed random order. A logistic
        model refuses a table that is sorted by reward and given in several calls. Ctrl-C keeps the
        rows that were learned so far.
        """
        spec, width = self._rule, self._rule.pair_features
        columns = columns_of(contexts, "contexts")
        encoded = spec.features._encode_all(columns, "the context", spare=width)
        checked = checked_pairs(pairs, width, 2) if width or pairs is not None else None
        if checked is not None and len(checked) != columns.rows:
            raise ValueError(f"there are {columns.rows} contexts, but {len(checked)} pairs")
        rows = self._checked_rows(columns.rows, arms, rewards)
        if self._meet(encoded).features is not spec.features:
            encoded = self.features._encode_all(columns, "the context", spare=width)
        if checked is not None:
            encoded.inputs[:, -width:] = checked
        needs_mixing = spec.is_logistic or spec.options.get("detect_changes")
        order = _logged.learning_order(columns.rows) if needs_mixing else None
        self._learn_rows(encoded.inputs, *rows, None, order)

    def warm_start(
        self, log: _logged.Logged[ArmT], *, position_weights: Sequence[float] | None = None
    ) -> None:
        """Learn from a log that `logs.read` gave with its `features`.

        Rows of arms that the policy lacks are skipped. If the log lacks some of the policy's
        features, they count as missing, with a warning. Pair features come from the columns
        `pair0`, `pair1` and so on. Categories that were read as numbers and no longer match the
        policy's, such as the version 1.10, are refused: name their feature in the reader's
        `categorical`.

        Each row is weighted by its slot's chance of being seen, and the policy predicts for the
        first slot. By default, `logs.position_effects` estimates these `position_weights` from the
        log.
        """
        _logged.require_logged(log)
        if position_weights is None:
            weights = _logged.own_weights(log)
        else:
            weights = _logged.checked_weights(position_weights)
        encoded, rewards = _logged.inputs_of(log, self._rule), _logged.rewards_of(log, self._rule)
        own, rows = set(self.arms), _logged.learning_order(len(rewards))
        rows = rows[np.array([arm in own for arm in log.arms])[log.arm_indices[rows]]]
        if not len(rows):
            raise ValueError(f"the policy has none of the log's arms, such as {log.arms[0]!r}")
        arms = [log.arms[index] for index in log.arm_indices[rows].tolist()]
        exposures = _logged.exposures_of(log, weights)[rows]
        _logged.refuse_misread(log, spec := self._rule)
        checked = self._checked_rows(len(rows), arms, rewards[rows])
        if self._meet(encoded).features is not spec.features:
            encoded = _logged.inputs_of(log, self._rule)
        for doubt in _logged.doubts(log, self._rule):
            warnings.warn(doubt, stacklevel=2)
        self._learn_rows(encoded.inputs[rows], *checked, exposures, None)

    def add_arm(
        self, arm: ArmT, features: Context | None = None, *, value: float | None = None
    ) -> None:
        """Add an untried arm at the end.

        With items it needs its `features`, and starts from what similar items have earned. A new
        category among those gets weights of its own. With values it needs its `value`.
        """
        label, spec = arm_label(arm), self._rule
        given = {} if features is None else {label: features}
        if value is not None and not spec.has_values:
            raise ValueError("an arm's value is given, but the policy was made without values")
        worth = checked_values({label: value})[label] if spec.has_values else 1
        item = spec.encode_items([label], given)[0]
        unknown = spec.item_features and unknown_categories(spec.item_features, [label], given)
        if unknown and label not in self.arms:
            self._meet_item(unknown)
        while not self._add_arm(label, item, worth, spec):
            spec = self._rule
            item = spec.encode_items([label], given)[0]

    def remove_arm(self, arm: ArmT) -> None:
        """Remove an arm. Shared weights keep what it has taught them. A control must stay."""
        self._remove_arm(arm)

    def __repr__(self) -> str:
        if self._spec is None:
            return object.__repr__(self)
        spec = self._rule
        extras = {"item_features": spec.item_features, "pair_features": spec.pair_features}
        options = {"features": spec.features, **{k: v for k, v in extras.items() if v}}
        return call_text(self, f"<{len(self.arms)} arms>", {**spec.options, **options})

    def _describe(self) -> Body:
        arms, model, spec = self._moment()
        return {
            "rule": spec.name,
            "options": spec.describe(),
            "newcomers": list(self._newcomers.counts.copy().items()),
            "arms": list(arms),
            **_saving.describe(model),
            "stream": self._stream_state(),
        }

    def _resume(self, body: Body) -> None:
        spec = checked_spec(body["rule"], body["options"], arms := read_arms(body["arms"]))
        model, stream = _saving.interpret(body, spec), Stream.from_state(body["stream"])
        self._begin(spec, arms, model, stream)
        for key, count in body.get("newcomers", ()):
            self._newcomers.counts[check.whole("a key", key, 0)] = check.whole("a count", count, 0)


def checked_spec(name: str, saved: Body, arms: Sequence[int | str]) -> ContextualSpec:
    """Specify a rule from its description, which is checked as its class's arguments are."""
    constructor: Callable[..., ContextualPolicy[int]] = rule_named(ContextualPolicy, name)
    options: dict[str, Any] = {"detect_changes": False, **decode_options(saved), "items": None}
    options["features"] = Features._from_description(saved["features"])
    control = control_of(options.get("threshold"))
    arm = control if control in arms else 0
    if saved["item_features"] is not None:
        options["item_features"] = Features._from_description(saved["item_features"])
        options["items"] = {arm: {}}
    if "values" in saved:
        options["values"] = {arm: 1}
    return constructor([arm], **options)._rule


def policy_of(
    spec: ContextualSpec, arms: Iterable[ArmT], model: Model, stream: Stream
) -> ContextualPolicy[ArmT]:
    """Make a policy of a built-in rule around a model that nothing else will use."""
    rule: type[ContextualPolicy[ArmT]] = rule_named(ContextualPolicy, spec.name)
    return rule.__new__(rule)._begin(spec, arms, model, stream)


def runs_compiled(policy: ContextualPolicy[Any]) -> bool:
    """Tell whether a compiled loop may run a policy: it would skip an own select or update."""
    kind = type(policy)
    core = RouterCore if isinstance(policy, RouterCore) else ContextualCore
    return kind.select is core.select and kind.update is core.update


@overload
def load(
    path: FilePath, *, arm_type: None = None, seed: Seed = None
) -> ContextualPolicy[int | str]: ...
@overload
def load(path: FilePath, *, arm_type: type[ArmT], seed: Seed = None) -> ContextualPolicy[ArmT]: ...
def load(path: FilePath, *, arm_type: type | None = None, seed: Seed = None) -> object:
    """Read a contextual policy that `save` wrote. The options are those of `satcore.load`."""
    return load_policy(ContextualPolicy, path, arm_type, seed)
