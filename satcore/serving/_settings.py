"""A deployment's configuration, as the store records it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias, get_args

from satcore import _checks as check
from satcore._core.serving.comparison import COMPARISON_FIGURES
from satcore._core.serving.stats import Layout
from satcore._state import Body, MismatchError
from satcore.bandits._rule import RuleSpec
from satcore.bandits._thresholds import (
    RelativeThreshold,
    Threshold,
    checked_threshold,
    control_of,
    decode_options,
    decode_threshold,
    encode_options,
)
from satcore.contextual._logged import checked_weights
from satcore.contextual._spec import ContextualSpec

Combine: TypeAlias = Literal["first", "sum"]

COUNT_AND_SUM = "count", "sum"
REVENUE_FIGURES = *COUNT_AND_SUM, "nonzero", "squares"
TEST_FIGURES = *REVENUE_FIGURES, *COMPARISON_FIGURES


@dataclass(frozen=True)
class Settings:
    """What all of a deployment's workers must agree on, and the rule that they last served.

    Attributes:
        window: In microseconds, as is the half-life.
        half_life: None without decay.
        rule: The rule's name.
        options: The rule's, less any callable.
        thresholds: Those that the constructor gave, by segment.
        family: That of the rewards, or None while no worker's rule has assumed one.
        figures: The names of what the accumulator keeps for each arm.
        combine: Whether a decision gets its "first" reward, or the "sum" of its events'. With None,
            each reward says so by naming an event or not.
        experiments: Whether the segments are the tests of Experiments.
        reward_cap: The most that one reward counts for in comparing a test's arms, or None.
        model: What a contextual model's numbers mean: its features and its prior. Else None.
        position_weights: The slots' weights, "learn", or None.
        watched: Whether the rows have the columns for detecting changes. Once a worker has needed
            them, a store keeps them.
    """

    window: int
    half_life: int | None
    rule: str
    options: Body
    thresholds: Mapping[str, Threshold]
    family: str | None
    figures: Sequence[str]
    combine: str | None = None
    experiments: bool = False
    reward_cap: float | None = None
    model: Body | None = None
    position_weights: Sequence[float] | Literal["learn"] | None = None
    watched: bool = False

    @classmethod
    def checked(
        cls, spec: RuleSpec | ContextualSpec, window: object, half_life: object, combine: object
    ) -> Self:
        """Make the settings of a constructor's arguments, without any segment's own threshold."""
        wider = "revenue" if isinstance(spec, RuleSpec) else "gaussian"
        combine = None if combine is None else check.one_of("combine", combine, get_args(Combine))
        if combine == "sum" and spec.bernoulli:
            raise ValueError(
                f"with combine='sum' a decision's reward can pass 1: use family={wider!r}"
            )
        return cls(
            check.microseconds("window", window),
            None if half_life is None else check.microseconds("half_life", half_life),
            spec.name,
            {option: value for option, value in spec.options.items() if not callable(value)},
            {},
            spec.family,
            REVENUE_FIGURES if spec.family == wider else COUNT_AND_SUM,
            combine,
            model=None if isinstance(spec, RuleSpec) else _model_of(spec),
            watched=bool(spec.options.get("detect_changes")),
        )

    def with_position_weights(self, weights: object) -> Self:
        if weights is None or (isinstance(weights, str) and weights == "learn"):
            return replace(self, position_weights=None if weights is None else "learn").with_seen()
        return replace(self, position_weights=checked_weights(weights)).with_seen()

    def with_seen(self) -> Self:
        """Have a Recommender's rule learn from how much each arm was seen.

        The raw count then comes last. Before format version 3, only position weights brought this.
        """
        if self.experiments or "seen" in self.figures:
            return self
        return replace(self, figures=("seen", *self.figures[1:], "count"))

    @property
    def most_slots(self) -> int:
        """The longest slate that the position weights allow, or 0 for any."""
        return 0 if self.position_weights == "learn" else len(self.position_weights or ())

    @classmethod
    def decode(cls, body: Body) -> Self:
        """Read the settings of any format version. Version 1 ended with the thresholds."""
        half_life, options = body["half_life"], decode_options(body["options"])
        check.real("scale", options.get("scale", 1))
        thresholds = dict(body["thresholds"]).items()
        return cls(
            check.whole("window", body["window"], 1),
            None if half_life is None else check.whole("half_life", half_life, 1),
            check.text("rule", body["rule"]),
            options,
            {name: decode_threshold(each) for name, each in thresholds},
            body.get("family", options.get("family")),
            tuple(body.get("figures", COUNT_AND_SUM)),
            body.get("combine", "first"),
            body.get("experiments", False),
            body.get("reward_cap"),
            body.get("model"),
            body.get("position_weights"),
            check.flag("watched", body.get("watched", False)),
        )

    def encode(self) -> Body:
        thresholds = encode_options(self.thresholds)
        return {**vars(self), "options": encode_options(self.options), "thresholds": thresholds}

    def layout(self) -> Layout:
        return Layout(len(self.figures), self.half_life, self.watched)

    @property
    def adds_events(self) -> bool:
        """Whether the rewards of a decision's different events add up."""
        return self.combine != "first" and self.family != "bernoulli"

    @property
    def detects_changes(self) -> bool:
        """Whether this rule goes by what the ledger's change detection leaves."""
        return self.watched and bool(self.options.get("detect_changes"))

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
            return self.rule in ("SatThompson", "SatGittins")
        return self.options.get("family") != "bernoulli" or 0 <= threshold <= 1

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
        pairs = {
            "kind": (self._kind, stored._kind),
            "window": (_seconds(self.window), _seconds(stored.window)),
            "half_life": (_seconds(self.half_life), _seconds(stored.half_life)),
            "family": (self.family or stored.family, stored.family or self.family),
            **_model_pairs(self.model, stored.model),
            "list of figures": (list(self.figures), list(stored.with_seen().figures)),
            "combine": (self.combine or stored.combine, stored.combine or self.combine),
            "reward_cap": (self.reward_cap, stored.reward_cap),
        }
        for name, (ours, theirs) in pairs.items():
            if ours != theirs:
                raise MismatchError(
                    f"its {name} is {theirs}, not {ours}: use the same, or start afresh under "
                    "another name"
                )

    @property
    def _kind(self) -> str:
        if self.experiments:
            return "that of Experiments"
        return "a Recommender's" if self.model is None else "a contextual Recommender's"

    def following(self, stored: "Settings") -> Self:
        """The settings to record when this worker serves. A store keeps its first family."""
        family, combine = stored.family or self.family, stored.combine or self.combine
        return replace(self, family=family, combine=combine, watched=stored.watched)


def _model_of(spec: ContextualSpec) -> Body:
    """Of the items it has only the features' names: their scales are the first catalogue's."""
    items = spec.item_features
    return {
        "features": spec.features._describe(),
        "item_features": None if items is None else sorted(items.names),
        "pair_features": spec.pair_features,
        "prior_variance": spec.options["prior_variance"],
    }


def _model_pairs(ours: Body | None, theirs: Body | None) -> dict[str, tuple[object, object]]:
    """Set two models side by side, in terms that a message can name."""
    if ours is None or theirs is None or ours == theirs:
        return {}
    both = ours, theirs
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
