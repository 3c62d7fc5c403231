"""The members that every contextual policy has."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import NormalDist
from typing import Any, NamedTuple, Self, SupportsFloat, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from satcore import _checks as check
from satcore._core.contextual.encoding import checked_pairs
from satcore._core.contextual.model import Model
from satcore._core.contextual.policy import ContextualCore
from satcore._core.routing.contextual import RouterCore
from satcore._core.stream import Stream
from satcore._core.values import arm_label, read_arms
from satcore._resumable import Resumable, call_text, rule_name, rule_named
from satcore._seeding import Role, Seed, private_stream
from satcore._state import Body, FilePath
from satcore._stats.families import ContextualFamily, family_named
from satcore.bandits._policy import ArmT, labels_of, load_policy
from satcore.contextual import _logged, _saving
from satcore.contextual._columns import Context, Contexts, columns_of
from satcore.contextual._features import Features, checked_features
from satcore.contextual._spec import ContextualSpec, item_features_of


class Prediction(NamedTuple):
    """What a model expects of one arm in one context.

    Attributes:
        mean: The mean reward.
        interval: Its credible interval, which takes the model's form to be right.
    """

    mean: float
    interval: tuple[float, float]


class ContextualPolicy(ContextualCore[ArmT], Resumable):
    """The base of the contextual policies. One policy may be shared by threads.

    A context is a mapping, or a 1-D array in the order of the features' names. `arms` and `seed`
    are as for `Policy`. Every rule also takes these:

    Args:
        features: From `Features.from_sample`, or a number n for n numbers in any units.
        items: Each arm's own features. With them all arms share one model, over an item's features,
            their products with the context, and an offset for each arm. Without them each arm has
            a model of its own.
        item_features: Describes the items, as `features` does a context. By default it is fitted
            to `items`.
        pair_features: How many numbers belong to one context and one arm, such as a ranker's score.
            They may have any units, and their weights are shared by all arms.
        family: "bernoulli" for rewards in [0, 1] and a logistic model, or "gaussian" for any
            rewards and a linear one.
        prior_variance: That of each weight, or None to learn it. For "gaussian" it is in units of
            the noise's variance, so the model is ridge regression with its inverse as the penalty.
            If it is given, numbers that no sample has described are taken in their own units.
    """

    _KIND = "contextual policy"
    _rule: ContextualSpec

    def __init__(self) -> None:
        raise TypeError(
            "ContextualPolicy is a base class: use one of its rules, such as ContextualSatThompson"
        )

    def _set_up(
        self,
        arms: object,
        own_options: Mapping[str, float],
        features: object,
        items: Mapping[Any, Context] | None,
        item_features: object,
        pair_features: object,
        family: object,
        prior_variance: object,
        seed: Seed,
    ) -> None:
        if prior_variance is not None:
            prior_variance = check.real("prior_variance", prior_variance, 1e-12, 1e12)
        family = family_named(family, ContextualFamily).name
        spec = ContextualSpec(
            rule_name(ContextualPolicy, self),
            {**own_options, "family": family, "prior_variance": prior_variance},
            checked_features("features", features),
            item_features_of(items, item_features, prior_variance is None),
            check.whole("pair_features", pair_features, 0, 1_000_000),
        )
        if not (labels := labels_of(arms)):
            raise ValueError("a policy needs at least one arm, but arms is empty")
        model = spec.new_model(spec.encode_items(labels, items))
        self._begin(spec, labels, model, private_stream(seed, Role.POLICY))

    def _begin(
        self, spec: ContextualSpec, labels: Iterable[int | str], model: Model, stream: Stream
    ) -> Self:
        """Take the place of __init__, with a model that nothing else will use."""
        self._start(model, list(labels), spec.features._encoder, stream, spec.threshold, spec.alpha)
        self._rule = spec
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
        """What a context holds."""
        return self._rule.features

    @property
    def threshold(self) -> float | None:
        """The mean reward that is good enough, or None for a baseline."""
        return self._rule.threshold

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
        """Give each eligible arm's mean reward and its interval. It draws no random number."""
        z = -NormalDist().inv_cdf((1 - check.confidence(confidence)) / 2)
        arms, (means, deviations) = self._assess(context, among, exclude, pairs, None, False)
        scores = np.array([means, means - z * deviations, means + z * deviations])
        if self._rule.bernoulli:
            scores = np.exp(-np.logaddexp(0, -scores))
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

        `contexts` is a frame, dicts, a dict of columns or a 2-D array. `pairs` has each row's pair.
        The rows may be in any order, since a logistic model takes them in a fixed random one.
        Ctrl-C keeps the rows that have been learned.
        """
        spec, width = self._rule, self._rule.pair_features
        columns = columns_of(contexts, "contexts")
        inputs = spec.features._encode_all(columns, "the context", spare=width)
        if width or pairs is not None:
            checked = checked_pairs(pairs, width, 2)
            if len(checked) != len(inputs):
                raise ValueError(f"there are {len(inputs)} contexts, but {len(checked)} pairs")
            inputs[:, -width:] = checked
        order = _logged.learning_order(len(inputs)) if spec.bernoulli else None
        self._update_many(inputs, arms, rewards, None, order)

    def warm_start(
        self, log: _logged.Logged[ArmT], *, position_weights: Sequence[float] | None = None
    ) -> None:
        """Learn from a log that `logs.read` gave with its `features`.

        Rows of arms that the policy lacks are skipped. A row counts as far as its slot is seen, and
        the policy predicts for the first slot. By default, `position_weights` are estimated from
        the log.
        """
        _logged.require_logged(log)
        if position_weights is None:
            weights = _logged.own_weights(log)
        else:
            weights = _logged.checked_weights(position_weights)
        inputs, rewards = _logged.inputs_of(log, self._rule), _logged.rewards_of(log, self._rule)
        own, rows = set(self.arms), _logged.learning_order(len(rewards))
        rows = rows[np.array([arm in own for arm in log.arms])[log.arm_indices[rows]]]
        if not len(rows):
            raise ValueError(f"the policy has none of the log's arms, such as {log.arms[0]!r}")
        arms = [log.arms[index] for index in log.arm_indices[rows].tolist()]
        exposures = _logged.exposures_of(log, weights)[rows]
        for doubt in _logged.doubt_categories(log, self._rule):
            warnings.warn(doubt, stacklevel=2)
        self._update_many(inputs[rows], arms, rewards[rows], exposures, None)

    def add_arm(self, arm: ArmT, features: Context | None = None) -> None:
        """Add an untried arm at the end.

        With items it needs its `features`, and starts from what similar items have earned.
        """
        label = arm_label(arm)
        given = None if features is None else {label: features}
        self._add_arm(label, self._rule.encode_items([label], given)[0])

    def remove_arm(self, arm: ArmT) -> None:
        """Remove an arm. Shared weights keep what it has taught them. The last arm cannot be."""
        self._remove_arm(arm)

    def __repr__(self) -> str:
        if "_rule" not in vars(self):
            return object.__repr__(self)
        spec = self._rule
        extras = {"item_features": spec.item_features, "pair_features": spec.pair_features}
        options = {"features": spec.features, **{k: v for k, v in extras.items() if v}}
        return call_text(self, f"<{len(self.arms)} arms>", {**spec.options, **options})

    def _describe(self) -> Body:
        arms, model = self._snapshot()
        return {
            "rule": self._rule.name,
            "options": self._rule.describe(),
            "arms": list(arms),
            **_saving.describe(model),
            "stream": self._stream_state(),
        }

    def _resume(self, body: Body) -> None:
        spec = checked_spec(body["rule"], body["options"])
        model, stream = _saving.interpret(body, spec), Stream.from_state(body["stream"])
        self._begin(spec, read_arms(body["arms"]), model, stream)


def checked_spec(name: str, saved: Body) -> ContextualSpec:
    """Specify a rule from its description, which is checked as its class's arguments are."""
    constructor: Callable[..., ContextualPolicy[int]] = rule_named(ContextualPolicy, name)
    options = {**saved, "features": Features._from_description(saved["features"]), "items": None}
    if saved["item_features"] is not None:
        options["item_features"] = Features._from_description(saved["item_features"])
        options["items"] = {0: {}}
    return constructor(1, **options)._rule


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
