"""One model's scores for made-up contexts, and how each feature moves them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.model import Model
from satcore._stats.families import Floats
from satcore.cli._contributions.chance import Chance, Effect
from satcore.cli._contributions.stored import Feature
from satcore.cli._contributions.traffic import Moments
from satcore.cli._contributions.weights import Weights


class Draws(NamedTuple):
    """For each context: an arm, a second context that lends it a feature, and a normal number."""

    shown: NDArray[np.intp]
    others: NDArray[np.intp]
    normal: Floats


class Scores:
    """Scores some arms of a model, in the contexts that `use` was last given.

    Attributes:
        effects: What each of the context's features does.
        served: For each context and arm, the score by which the model chooses.
        trusted: The same without the effects that chance can explain.
    """

    def __init__(
        self,
        model: Model,
        arms: NDArray[np.int32],
        weights: Weights,
        moments: Moments,
        features: Sequence[Feature],
        noisiness: Floats,
        tests: int,
    ) -> None:
        counts = model.arm_counts()[arms]
        self._shares, self._items = counts / counts.sum(), model.items()[arms]
        self._weights, self._moments = weights, moments
        self._chance = Chance(weights, moments, self._shares, noisiness[arms], tests)
        self.effects: list[Effect] = [self._chance.of_context(each.columns) for each in features]
        self._features = features
        self._slopes = self._trusted_slopes()

    def use(self, contexts: Floats) -> None:
        """Score these contexts, which are scaled as the model scales them."""
        weights, moments, self._contexts = self._weights, self._moments, contexts
        level = weights.pairs[0] @ moments.pair_mean
        self.served: Floats = contexts @ weights.served.T + level
        at_mean = weights.by_arm[0] @ moments.mean + level
        self.trusted: Floats = (contexts - moments.mean) @ self._slopes.T + at_mean

    def _trusted_slopes(self) -> Floats:
        """Give the arms' weights for the context, less what chance can explain."""
        estimated, slopes = self._weights.by_arm[0], np.zeros_like(self._weights.served)
        for each, effect in zip(self._features, self.effects, strict=True):
            if effect != "none":
                own = estimated[:, each.columns]
                slopes[:, each.columns] = own if effect == "by arm" else self._shares @ own
        return slopes

    def context_moves(self, feature: Feature, draws: Draws) -> Floats:
        """Tell how the shown arms' scores move if a feature of the context is drawn anew."""
        own, slopes = self._contexts[:, feature.columns], self._slopes[:, feature.columns]
        return np.asarray(((own[draws.others] - own) * slopes[draws.shown]).sum(axis=1))

    def item_moves(self, feature: Feature, draws: Draws) -> Floats:
        """Do the same for a feature of the items."""
        if not self._chance.shows_in_items(feature.columns, self._items):
            return np.zeros(len(self._contexts))
        own = self._items[:, feature.columns]
        slopes = self._contexts @ self._weights.products[0][:, feature.columns]
        gaps = own[draws.shown[draws.others]] - own[draws.shown]
        return np.asarray((gaps * slopes).sum(axis=1))

    def pair_moves(self, place: int, draws: Draws) -> Floats:
        """Do the same for a pair feature."""
        deviation = np.sqrt(2 * max(self._moments.pair_variances[place], 0))
        size = self._weights.pairs[0, place] * deviation * self._chance.shows_in_pairs(place)
        return np.asarray(size * draws.normal)

    def served_without(self, place: int) -> Floats:
        """Give the served scores as if the context's feature at that place were at its mean.

        Unless its effect differs by arm, only the trusted part is taken out, as the rest is noise.
        """
        columns = self._features[place].columns
        slopes = self._weights.served if self.effects[place] == "by arm" else self._slopes
        gaps = self._contexts[:, columns] - self._contexts[:, columns].mean(axis=0)
        return np.asarray(self.served - gaps @ slopes[:, columns].T)
