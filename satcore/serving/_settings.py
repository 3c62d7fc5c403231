"""A deployment's configuration, as the store records it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Literal, Self, TypeAlias, get_args
from zlib import crc32

from satcore import _checks as check
from satcore._core.models.metric_sums import MetricSums
from satcore._state import Body, MismatchError, seal
from satcore._stats.families import ANY, FAMILIES, REVENUE, Family
from satcore._stats.metrics import REWARD, Metric
from satcore.bandits._limits import checked_missing, metrics_of, weighs_costs
from satcore.bandits._policy import takes_relative
from satcore.bandits._rule import RuleSpec, new_sums, places_of
from satcore.bandits._thresholds import (
    RelativeThreshold,
    Threshold,
    WithinBest,
    checked_threshold,
    control_of,
    decode_options,
    decode_threshold,
    encode_options,
    encode_threshold,
)
from satcore.contextual._features import Features
from satcore.contextual._logged import checked_weights
from satcore.contextual._spec import ContextualSpec
from satcore.serving._columns import DETECTOR, Columns, Layout, layout_of

Combine: TypeAlias = Literal["first", "sum"]
Kind: TypeAlias = Literal["plain", "contextual", "tests"]

_KINDS: Mapping[Kind, str] = {
    "plain": "a Recommender's",
    "contextual": "a contextual Recommender's",
    "tests": "that of Experiments",
}


@dataclass(frozen=True)
class Settings:
    """What all of a deployment's workers must agree on, and the rule that they last served.

    Attributes:
        window: In microseconds, as is the half-life.
        half_life: None without decay.
        rule: The rule's name.
        options: The rule's, less any callable.
        thresholds: Those that the constructor gave, by segment.
        kind: That of the deployment, which picks its scheme in _kinds.py.
        metrics: The name of each metric's family, by the metric's. The reward has None while no
            worker's rule has assumed one.
        figures: The names of the sums that are kept of the reward. They can never change.
        combine: Whether a decision gets its "first" reward, or the "sum" of its events'. With None,
            each reward says so by naming an event or not.
        reward_cap: The most that one reward counts for in comparing a test's arms, or None.
        model: What a contextual model's numbers mean: its features and its prior. Else None.
        position_weights: The slots' weights, "learn", or None.
        columns: Those that the stored rows have had, ending with today's.
        missing: Whether a decision without a reward counts as "zero", or else "ignore".
        explore: For a rule with costs, the share of the traffic that its plan must leave even.
    """

    window: int
    half_life: int | None
    rule: str
    options: Body
    thresholds: Mapping[str, Threshold]
    kind: Kind
    metrics: Mapping[str, str | None]
    figures: Sequence[str]
    combine: str | None = None
    reward_cap: float | None = None
    model: Body | None = None
    position_weights: Sequence[float] | Literal["learn"] | None = None
    columns: tuple[Columns, ...] = ()
    missing: str = "zero"
    explore: float = 0.0

    @classmethod
    def checked(
        cls, spec: RuleSpec | ContextualSpec, window: object, half_life: object, combine: object
    ) -> Self:
        """Make the settings of a constructor's arguments, without any segment's own threshold."""
        family, is_plain = FAMILIES[spec.family], isinstance(spec, RuleSpec)
        combine = None if combine is None else check.one_of("combine", combine, get_args(Combine))
        if combine == "sum" and family.is_rate:
            raise ValueError(
                "with combine='sum' a decision's reward can pass 1: use a policy that takes "
                "family='revenue', as SatThompson does"
            )
        return cls(
            check.microseconds("window", window),
            None if half_life is None else check.microseconds("half_life", half_life),
            spec.name,
            {option: value for option, value in spec.options.items() if not callable(value)},
            {},
            "plain" if is_plain else "contextual",
            {each.name: each.family.name for each in (*metrics_of(spec.options), spec.metric)},
            # A contextual model states no scale, so its status needs the rewards' squares.
            family.columns if is_plain or family.is_rate else REVENUE.columns,
            combine,
            model=None if isinstance(spec, RuleSpec) else _model_of(spec),
        )

    def with_missing(self, missing: object) -> Self:
        if missing is None and weighs_costs(self.options):
            raise ValueError(
                f"a Recommender of {self.rule} needs missing='ignore' if a request without a "
                "reward was not graded, or missing='zero' if it has failed"
            )
        return replace(self, missing="zero" if missing is None else checked_missing(missing))

    def with_position_weights(self, weights: object) -> Self:
        if weighs_costs(self.options):
            if not (weights is None or (isinstance(weights, str) and weights == "learn")):
                raise ValueError(
                    f"{self.rule} takes no position_weights: each of a slate's arms is a request"
                )
            return self
        if weights is None or (isinstance(weights, str) and weights == "learn"):
            return replace(self, position_weights=None if weights is None else "learn")
        return replace(self, position_weights=checked_weights(weights))

    def with_columns(self, needed: Columns) -> Self:
        """Give the rows these columns too, if they lack any."""
        if self.columns and self.columns[-1].covers(needed):
            return self
        return replace(self, columns=(*self.columns, Columns.union([needed, *self.columns[-1:]])))

    @property
    def layout(self) -> Layout:
        return layout_of(self.columns, self.half_life)

    @property
    def family(self) -> Family:
        return FAMILIES[self.metrics[REWARD]]

    @property
    def reward(self) -> Metric:
        return Metric.of_rule({**self.options, "family": self.family.name})

    @property
    def learned_columns(self) -> tuple[str, ...]:
        """The figures as a rule reads them: a decision counts only as far as its slot is seen."""
        return tuple("seen" if name == "count" else name for name in self.figures)

    @cached_property
    def context_width(self) -> int:
        """The numbers of a context that the sums of the metrics take, with its leading 1."""
        if self.model is None or not weighs_costs(self.options):
            return 1
        return 1 + sum(
            each["vector"]["width"] if "vector" in each else 1 + len(each.get("categories", ()))
            for each in self.model["features"]
        )

    @property
    def pair_features(self) -> int:
        return 0 if self.model is None else int(self.model["pair_features"])

    @property
    def first_features(self) -> Features | None:
        """Those of a deployment from before format version 3, whose catalogue has none."""
        return None if self.model is None else Features._from_description(self.model["features"])

    @property
    def has_models(self) -> bool:
        return self.model is not None and not weighs_costs(self.options)

    @property
    def has_values(self) -> bool:
        return bool(self.options.get("values"))

    @property
    def recordable(self) -> tuple[MetricSums | None, dict[str, int]]:
        """Empty sums of the rule's metrics if it has any, and the places of those to record."""
        sums = new_sums(self.options, 1) if metrics_of(self.options) else None
        return sums, places_of(self.options)

    def missing_of(self, metric: str) -> str:
        """Say what a decision without a value of a metric counts as. A cost is then as stated."""
        if (limit := self.options.get("limits", {}).get(metric)) is None:
            return self.missing if metric == REWARD else "ignore"
        return limit.missing or self.missing

    @property
    def owner(self) -> str:
        """What messages call a worker."""
        return "Experiments" if self.kind == "tests" else "Recommender"

    @property
    def most_slots(self) -> int:
        """The longest slate that the position weights allow, or 0 for any."""
        return 0 if self.position_weights == "learn" else len(self.position_weights or ())

    @classmethod
    def decode(cls, body: Body) -> Self:
        """Read the settings of any format version."""
        body = body if "kind" in body else _in_format_3(body)
        half_life, options = body["half_life"], decode_options(body["options"])
        check.real("scale", options.get("scale", 1))
        thresholds = dict(body["thresholds"]).items()
        return cls(
            check.whole("window", body["window"], 1),
            None if half_life is None else check.whole("half_life", half_life, 1),
            check.text("rule", body["rule"]),
            options,
            {name: decode_threshold(each) for name, each in thresholds},
            body["kind"],
            dict(body["metrics"]),
            tuple(body["figures"]),
            body.get("combine", "first"),
            body.get("reward_cap"),
            body.get("model"),
            body.get("position_weights"),
            tuple(map(Columns.decode, body["columns"])),
            checked_missing(body.get("missing", "zero")),
            check.real("explore", body.get("explore", 0.0), 0, 1),
        )

    @cached_property
    def text(self) -> bytes:
        """The row. It is JSON in every format version, so an old worker learns why to stop."""
        body = {each.name: getattr(self, each.name) for each in fields(self)}
        body["options"] = encode_options(self.options)
        body["thresholds"] = {name: encode_threshold(e) for name, e in self.thresholds.items()}
        return json.dumps(seal("store", body), sort_keys=True).encode()

    @property
    def adds_events(self) -> bool:
        """Whether the rewards of a decision's different events add up."""
        return self.combine != "first" and not self.family.is_rate

    @property
    def detects_changes(self) -> bool:
        """Whether this rule goes by what the ledger's change detection leaves."""
        return bool(self.options.get("detect_changes"))

    @property
    def checks_scale(self) -> bool:
        """Whether the intervals may rest on a stated scale, which the rewards can contradict."""
        return not self.family.is_rate and "squares" not in self.figures

    def threshold_of(self, segment: str | None, stored: object) -> Threshold | None:
        """Give a segment's stored threshold if this rule can take it, or else the constructor's."""
        if "threshold" not in self.options:
            return None
        if stored is not None and self._can_take(threshold := decode_threshold(stored)):
            return threshold
        if segment is not None and segment in self.thresholds:
            return self.thresholds[segment]
        return checked_threshold(self.options["threshold"])

    def _can_take(self, threshold: Threshold) -> bool:
        if isinstance(threshold, RelativeThreshold):
            is_routed = weighs_costs(self.options)
            if is_routed:
                return isinstance(threshold, WithinBest)
            return self.has_models or takes_relative(self.rule)
        if self.has_values and threshold >= 0:
            return True
        return Metric.of_rule(self.options).family.takes_threshold(threshold)

    def options_of(self, segment: str | None, stored_threshold: object) -> Body:
        threshold = self.threshold_of(segment, stored_threshold)
        return self.options if threshold is None else {**self.options, "threshold": threshold}

    def controls(self, stored_thresholds: Iterable[object]) -> set[int | str | None]:
        """The arms that these thresholds follow, and those that the constructor's do."""
        stored = (self.threshold_of(None, each) for each in stored_thresholds if each is not None)
        thresholds = [self.options.get("threshold"), *self.thresholds.values(), *stored]
        return set(map(control_of, thresholds))

    def require_same_counting(self, stored: "Settings") -> None:
        """Refuse a store whose counts would mean something else than this worker's."""
        own_family, family = self.family.name, stored.family.name
        pairs = {
            "kind": (_KINDS[self.kind], _KINDS[stored.kind]),
            "window": (_seconds(self.window), _seconds(stored.window)),
            "half_life": (_seconds(self.half_life), _seconds(stored.half_life)),
            "family": (own_family or family, family or own_family),
            **_model_pairs(self.model, stored.model, self.has_models),
            "list of figures": (list(self.figures), list(stored.figures)),
            "lower_is_better": (self.reward.lower_is_better, stored.reward.lower_is_better),
            "combine": (self.combine or stored.combine, stored.combine or self.combine),
            "reward_cap": (self.reward_cap, stored.reward_cap),
            "missing": (repr(self.missing), repr(stored.missing)),
            **{
                f"family of {name!r}": (own, stored.metrics.get(name, own))
                for name, own in self.metrics.items()
                if name != REWARD
            },
        }
        for name, (ours, theirs) in pairs.items():
            if ours != theirs:
                raise MismatchError(
                    f"its {name} is {theirs}, not {ours}: use the same, or start afresh under "
                    "another name"
                )

    def following(self, stored: "Settings") -> Self:
        """The settings to record when this worker serves. A store keeps its first family."""
        metrics = {**self.metrics, **stored.metrics, REWARD: stored.family.name or self.family.name}
        combine = stored.combine or self.combine
        return replace(
            self, metrics=metrics, combine=combine, columns=stored.columns, model=stored.model
        )


def _in_format_3(body: Body) -> Body:
    """Translate the settings of format version 1, which ended with the thresholds, or of 2."""
    sums = body.get("figures", ANY.columns)
    plain_kind = "plain" if body.get("model") is None else "contextual"
    return {
        **body,
        "kind": "tests" if body.get("experiments") else plain_kind,
        "metrics": {REWARD: body.get("family", body["options"].get("family"))},
        "figures": [name for name in REVENUE.columns if name in sums],
        "columns": [(sums, (), ()), *([(sums, (), DETECTOR)] if body.get("watched") else [])],
    }


def _model_of(spec: ContextualSpec) -> Body:
    """Describe a model as a deployment begins with it. The catalogue has the features in full.

    The settings are read at every sync, so a vector's directions are only summed up.
    """
    items, features = spec.item_features, spec.features._describe()
    for place, each in enumerate(spec.features._features):
        if (vector := each.vector) is not None:
            brief = {"width": vector.width, "checksum": crc32(vector.means + vector.steps)}
            features[place] = {"name": each.name, "vector": brief}
    return {
        "features": features,
        "item_features": None if items is None else sorted(items.names),
        "pair_features": spec.pair_features,
        "prior_variance": spec.options.get("prior_variance"),
    }


def _model_pairs(
    ours: Body | None, theirs: Body | None, can_grow: bool
) -> dict[str, tuple[object, object]]:
    """Set two models side by side, in terms that a message can name.

    Features that can grow are compared by the catalogue, in `founding.require_alike`.
    """
    if ours is None or theirs is None or ours == theirs:
        return {}
    both = ours, theirs
    if can_grow and (ours["item_features"] is None) == (theirs["item_features"] is None):
        return {name: (ours[name], theirs[name]) for name in ("pair_features", "prior_variance")}
    our_names, their_names = ([each["name"] for each in model["features"]] for model in both)
    pairs: dict[str, tuple[object, object]] = {"list of features": (our_names, their_names)}
    for own, stored in zip(ours["features"], theirs["features"], strict=False):
        if own != stored:
            shown = _brief_feature(own, stored, "new"), _brief_feature(stored, own, "gone")
            pairs[f"feature {own['name']!r}, as serving.read(store).features has it,"] = shown
    return pairs | {name: (ours[name], theirs[name]) for name in ours if name != "features"}


def _brief_feature(feature: Body, other: Body, unshared: str) -> str:
    """Describe a feature without naming a category, which may be personal data.

    It leaves out what a missing number stands for, since that does not change what a weight means.
    """
    if "vector" in feature:
        return f"a vector whose directions have the checksum {feature['vector']['checksum']}"
    if "categories" not in feature:
        return (
            f"centred on {feature['centre']!r} with a scale of {feature['scale']!r} "
            f"and a limit of {feature['limit']!r}"
        )
    own = len(set(feature["categories"]).difference(other.get("categories", ())))
    return f"one of {len(feature['categories']):,} categories" + (
        f" ({own:,} {unshared})" if own else ""
    )


def _seconds(microseconds: int | None) -> str:
    return "None" if microseconds is None else f"{microseconds / 1e6:.15g} s"
