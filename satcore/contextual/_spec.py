"""All that a contextual policy is besides its arms, what it has learned, and its stream."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from satcore import _checks as check
from satcore._core.contextual.learning import new_model
from satcore._core.contextual.model import WEIGHTS_LIMIT, Model, shape_of
from satcore._memory import TooLargeError
from satcore._state import Body
from satcore._stats.families import Floats
from satcore._stats.metrics import Metric
from satcore.bandits._limits import weighs_costs
from satcore.bandits._thresholds import encode_options
from satcore.contextual._columns import columns_of
from satcore.contextual._features import Features, checked_features

_MANY_CATEGORIES = 50


@dataclass(frozen=True)
class ContextualSpec:
    """A built-in contextual rule with its options and its features. It can be pickled.

    Attributes:
        name: The rule's name in the registry, which is that of its policy class.
        options: `family` and `prior_variance`, and the rule's `threshold` or `alpha`; or those of
            `Cheapest`.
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
    def threshold(self) -> float | None:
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
    def bernoulli(self) -> bool:
        """Whether the model is logistic. That of a rule with costs is always linear."""
        return self.metric.family.is_rate and not weighs_costs(self.options)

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

    def new_model(self, items: Floats) -> Model:
        """Make a model that has learned nothing, with an arm for each row of `items`."""
        self.require_room(*items.shape)
        sizes = 1 + self.features.width, items.shape[1], self.pair_features
        variance = self.options["prior_variance"] or 0
        return new_model(Model(*sizes, self.bernoulli, variance, self.features._is_unscaled), items)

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
        raise TypeError(f"items must map each arm to its features, not be a {type(items).__name__}")
    if item_features is not None:
        features = checked_features("item_features", item_features)
        if may_scale and features._is_unscaled and items and features.width < WEIGHTS_LIMIT:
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
