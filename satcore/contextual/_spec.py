"""All that a contextual policy is besides its arms, what it has learned, and its stream."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from satcore import _checks as check
from satcore._core.contextual.context import Terms
from satcore._core.contextual.learning import new_model
from satcore._core.contextual.model import WEIGHTS_LIMIT, Model, shape_of
from satcore._core.contextual.projection import LONGEST_VECTOR
from satcore._memory import TooLargeError
from satcore._state import Body
from satcore._stats.families import Floats, families_for
from satcore._stats.metrics import Metric
from satcore.bandits._breakdown import Places
from satcore.bandits._limits import weighs_costs
from satcore.bandits._prices import checked_prices
from satcore.bandits._thresholds import Threshold, control_of, encode_options
from satcore.contextual._columns import columns_of
from satcore.contextual._features import Features, checked_features
from satcore.contextual._growth import Stamp, most_widths, places_between
from satcore.contextual._vectors import MOST_DIRECTIONS

_MANY_CATEGORIES = 50
_DEAREST = 1e50
# Vectors that must be narrowed leave room for categories to grow, and keep at least 8 directions.
_WEIGHTS_WITH_ROOM, _DIRECTIONS = 1536, (32, 28, 24, 20, 16, 12, 8)

checked_values = partial(checked_prices, "value", _DEAREST)


@dataclass(frozen=True)
class ContextualSpec:
    """A built-in contextual rule with its options and its features. It can be pickled.

    Attributes:
        name: The rule's name in the registry, which is that of its policy class.
        options: `family`, `prior_variance` and `detect_changes`, the rule's `threshold` or `alpha`,
            and `values` as True if the arms have any; or those of `Cheapest`.
        features: Those of a context.
        item_features: Those of an item, or None if each arm has a model of its own.
        pair_features: How many numbers belong to one context and one arm.
    """

    name: str
    options: Mapping[str, Any]
    features: Features
    item_features: Features | None
    pair_features: int

    @property
    def threshold(self) -> Threshold | None:
        return self.options.get("threshold")

    @property
    def alpha(self) -> float | None:
        return self.options.get("alpha")

    @property
    def family(self) -> str:
        return str(self.options["family"])

    @property
    def metric(self) -> Metric:
        return Metric.of_rule(self.options)

    @property
    def is_logistic(self) -> bool:
        """Whether the model is logistic. That of a rule with costs is always linear."""
        family = self.metric.family
        return (family.is_rate or family.has_amounts) and not weighs_costs(self.options)

    @property
    def has_values(self) -> bool:
        return bool(self.options.get("values"))

    def for_other_rewards(self, lowest: float) -> str:
        """Advise on rewards that the rule refuses, and that are at least `lowest`."""
        return f"give it {families_for(lowest, may_be_revenue=not self.has_values)}"

    def terms(self, arms: Sequence[int | str], threshold: Threshold | None = None) -> Terms:
        """Give the rule's terms for a model with those arms, at its own threshold or at another."""
        threshold = self.threshold if threshold is None else threshold
        control = control_of(threshold)
        return (
            threshold,
            self.alpha,
            -1 if control is None or control not in arms else arms.index(control),
        )

    @property
    def input_width(self) -> int:
        """How many numbers a model reads for one decision: 1, the context and the pair."""
        return 1 + self.features.width + self.pair_features

    def describe(self) -> Body:
        """Give the constructor's keywords as JSON can hold them."""
        items = self.item_features
        return {
            **encode_options(self.options),
            "features": self.features._describe(),
            "item_features": None if items is None else items._describe(),
            "pair_features": self.pair_features,
        }

    def encode_items(self, arms: Sequence[int | str], items: Mapping[Any, object] | None) -> Floats:
        """Give a row for each arm, which is empty without items."""
        if self.item_features is None:
            if items:
                raise ValueError(
                    "an arm's features are given, but the policy was made without items"
                )
            return np.zeros((len(arms), 0))
        self.require_room(len(arms), 1 + self.item_features.width)
        return encode_items(self.item_features, arms, items or {})

    def new_model(self, items: Floats, values: Floats | None = None) -> Model:
        """Make a model that has learned nothing, with an arm for each row of `items`."""
        self.require_room(*items.shape)
        return self.model_of_width(1 + self.features.width, items, values)

    def model_of_width(self, context: int, items: Floats, values: Floats | None = None) -> Model:
        """Do the same for an earlier state of the features."""
        sizes, variance = (
            (context, items.shape[1], self.pair_features),
            self.options["prior_variance"],
        )
        has_amounts, is_unscaled = self.metric.family.has_amounts, self.features._is_unscaled
        model = Model(*sizes, self.is_logistic, variance or 0, is_unscaled, has_amounts)
        model.detects_changes = bool(self.options.get("detect_changes"))
        new_model(model, items)
        if values is not None:
            model.put_values(np.ascontiguousarray(values))
        return model

    @property
    def weights(self) -> int:
        """Those of the model's largest Gaussian."""
        item = 1 if self.item_features is None else 1 + self.item_features.width
        return (1 + self.features.width) * item + self.pair_features

    def narrowed_to_fit(self) -> Self:
        """Give long vectors fewer entries if the model would otherwise be too large."""
        if self.weights <= WEIGHTS_LIMIT:
            return self
        for directions in _DIRECTIONS:
            items = self.item_features and self.item_features._narrowed(directions)
            narrow = replace(
                self, features=self.features._narrowed(directions), item_features=items
            )
            if narrow.weights <= _WEIGHTS_WITH_ROOM:
                break
        return narrow

    @property
    def stamps(self) -> tuple[Stamp, Stamp]:
        return Stamp.of(self.features), Stamp.of(self.item_features)

    def places_since(self, context: Stamp, item: Stamp) -> tuple[Places, int, Places, int]:
        """Say how a model moves to these features from an earlier state, as `regrown` takes it."""
        context_now, item_now = self.stamps
        places = context.places_in(self.features), item.places_in(self.item_features)
        return places[0], context_now.width, places[1], item_now.width

    def places_among(
        self, features: Features | None, item_features: Features | None
    ) -> tuple[Places, int, Places, int] | None:
        """Say the same for a move from these features to any others, or None if there is none."""
        context = places_between(self.features, features)
        item = places_between(self.item_features, item_features)
        if context is None or item is None:
            return None
        return context, Stamp.of(features).width, item, Stamp.of(item_features).width

    def most_widths(self, arms: int) -> tuple[int, int]:
        """Give the widths up to which either the context's features or an item's may grow."""
        return most_widths(self.features, self.item_features, self.pair_features, arms)

    def require_room(self, arms: int, item_width: int) -> None:
        """Refuse a model that is too large, with its size and the likely cause."""
        shape = shape_of(1 + self.features.width, item_width, self.pair_features)
        own, shared, link = shape["own_stride"], shape["shared_stride"], shape["link_stride"]
        size = 16 * (arms * (own + 2) * (own + 2) + arms * shape["own"] * link + 2 * shared**2)
        weights = max(shape["input"], shape["shared"])
        whose = "shared weights" if item_width else f"weights for each of {arms:,} arms"
        what = f"a model of {weights:,} {whose}"
        try:
            check.fits_in_memory(what, size)
            if weights > WEIGHTS_LIMIT:
                raise TooLargeError(
                    f"{what} would take {size / 2**20:,.0f} MiB, and is past the limit of "
                    f"{WEIGHTS_LIMIT:,} weights"
                )
        except TooLargeError as error:
            raise TooLargeError(f"{error}: {self._cause_of_size()}") from None

    def _cause_of_size(self) -> str:
        both = filter(None, (self.features, self.item_features))
        sizes = [(name, len(known)) for each in both for name, known in each.categories.items()]
        name, categories = max(sizes, key=lambda each: each[1], default=("", 0))
        if categories >= _MANY_CATEGORIES:
            return (
                f"the feature {name!r} has {categories:,} categories, so leave it out if it is an "
                "id, or group its rare values"
            )
        if (
            self.features._is_unscaled
            and self.features.width > MOST_DIRECTIONS
            and self.weights > WEIGHTS_LIMIT
        ):
            return (
                "if the context is an embedding, give features=Features.from_sample(contexts) with "
                "some typical ones, from which its leading directions are found"
            )
        if self.item_features is None:
            return "use fewer features or arms, or share one model through items"
        return "it has one for each product of a context's number and an item's, so use fewer"


def item_features_of(items: object, item_features: object, may_scale: bool) -> Features | None:
    """Check the two options, and fit the features to the items unless they are given.

    With `may_scale`, plain numbers are scaled to the items where they need it.
    """
    if items is None:
        if item_features is not None:
            raise ValueError("item_features describes items, which is not given")
        return None
    if not isinstance(items, Mapping):
        raise TypeError(
            f"items must map each arm to its features, not be a {type(items).__name__}: for a "
            "table with a row for each arm, give dict(zip(arms, rows))"
        )
    if item_features is not None:
        features = checked_features("item_features", item_features)
        if may_scale and features._is_unscaled and items and features.width <= LONGEST_VECTOR:
            return features._scaled_to(encode_items(features, list(items), items)[:, 1:])
        return features
    if not items:
        raise ValueError("items is empty, but each arm needs its features")
    return Features._fitted(columns_of(list(items.values()), "items"))


def encode_items(
    features: Features, arms: Sequence[int | str], items: Mapping[Any, object]
) -> Floats:
    """Give the constant 1 and the numbers of each arm's features."""
    encoder = features._item_encoder
    rows = np.empty((len(arms), encoder.width))
    for row, arm in zip(rows, arms, strict=True):
        if items.get(arm) is None:
            raise ValueError(f"the policy has items, so the arm {arm!r} needs its features")
        try:
            row[:] = encoder.encode_one(items[arm])
        except (TypeError, ValueError) as error:
            raise type(error)(f"arm {arm!r}: {error}") from None
    return rows


def unknown_categories(
    features: Features, arms: Iterable[int | str], items: Mapping[Any, object]
) -> Counter[tuple[str, str]]:
    """Count the categories of those arms that have no column. It skips an arm with bad features."""
    found = Counter[tuple[str, str]]()
    for arm in arms if features.categories else ():
        with suppress(KeyError, TypeError, ValueError):
            found.update(features._item_encoder.unknown_in(items[arm]))
    return found
