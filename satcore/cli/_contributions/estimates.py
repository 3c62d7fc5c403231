"""Works out one model's gain from personalising, and each feature's part, on made-up contexts.

The arms are chosen by the model's own weights. But they are valued without the effects that chance
can explain, or else noise would always seem to gain something.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.model import Model
from satcore._stats.families import Floats
from satcore.cli._contributions.chance import Chance
from satcore.cli._contributions.stored import Feature
from satcore.cli._contributions.traffic import moments_of, sample_contexts
from satcore.cli._contributions.weights import busiest_arms, weights_of

_MOST_FEATURES = 12  # that are listed
_CONTEXTS = 4000
_MOST_NUMBERS = 1 << 21  # in the contexts
_FARTHEST = 30  # of a score, so that its exponential is finite


class Contribution(NamedTuple):
    """What one feature does. It is all 0 if chance can explain that.

    Attributes:
        name: The feature's.
        kind: What it describes.
        spread: The standard deviation of the predicted reward that it causes, over the traffic.
        changes: For a context's feature, the share of the best arms that it decides.
        gain: For the same, the mean reward that choosing without it would lose.
    """

    name: str
    kind: Literal["context", "item", "pair"]
    spread: float
    changes: float | None = None
    gain: float | None = None


class Estimates(NamedTuple):
    """What a model says of its segment. Rewards are for each view, as the mean served is.

    Attributes:
        features: The largest contributions, in order.
        unlisted: The number of the other features.
        personal: The mean reward of the best arms for each context.
        fixed: That of the best arms for everyone.
        gains: Whether the first is more, by effects that chance cannot explain.
        arms: The number of arms that were compared.
        slots: The number of arms in a slate.
    """

    features: list[Contribution]
    unlisted: int
    personal: float
    fixed: float
    gains: bool
    arms: int
    slots: int


def predicted_rewards(model: Model, scores: Floats, arms: NDArray[np.int32]) -> Floats:
    """Turn scores into mean rewards in the first slot. `arms` has each one's place in the model."""
    return 1 / (1 + np.exp(-scores.clip(-_FARTHEST, _FARTHEST))) if model.logistic else scores


class Estimator:
    """It takes a solved model that has learned something, and always gives the same estimates.

    `worths` are the slots'. `noisiness` is for `Chance`, with an entry for each of the model's
    arms, and `with_removed` is for `moments_of`.
    """

    def __init__(
        self,
        model: Model,
        context: Sequence[Feature],
        item: Sequence[Feature],
        worths: Floats,
        noisiness: Floats,
        with_removed: float,
    ) -> None:
        rng, arms = np.random.default_rng(0), busiest_arms(model, len(worths))
        self._model, self._arms, self._context, self._item = model, arms, context, item
        self._worths, counts = worths[: len(arms)], model.arm_counts()[arms]
        self._shares = counts / counts.sum()
        self._weights = weights = weights_of(model, arms, rng)
        self._moments = moments = moments_of(model, arms, with_removed)
        size = min(_CONTEXTS, _MOST_NUMBERS // model.shape["context"])
        self._contexts = sample_contexts(model, moments, context, size, rng)
        self._gaps = self._contexts - moments.mean
        self._size = len(context) + len(item) + model.shape["pair"]
        self._chance = Chance(weights, moments, self._shares, noisiness[arms], self._size)
        self._effects = [self._chance.of_context(each.columns) for each in context]
        self._slopes = self._trusted_slopes()
        level = weights.pairs[0] @ moments.pair_mean
        self._served = self._contexts @ weights.served.T + level
        self._scores = self._gaps @ self._slopes.T + weights.by_arm[0] @ moments.mean + level
        self._rewards = predicted_rewards(model, self._scores, arms)
        self._best = self._best_arms(self._served)
        self._traffic = self._shares_of_contexts()
        # Each context is given an arm, and a second context from which to borrow a feature.
        self._shown = rng.choice(len(arms), size, p=self._shares)
        self._others = rng.choice(size, size, p=self._traffic)
        self._normal = rng.standard_normal(size)

    def estimates(self) -> Estimates:
        personal = self._value(self._best)
        means = np.sort(self._traffic @ self._rewards)[::-1]
        fixed = float(means[: len(self._worths)] @ self._worths)
        gains = "by arm" in self._effects and personal - fixed > 1e-9 * abs(fixed)
        found = [*self._of_context(), *self._of_items(), *self._of_pairs()]
        order = sorted(range(len(found)), key=lambda i: -found[i].spread)[:_MOST_FEATURES]
        for i in order:
            if i < len(self._context) and self._effects[i] == "by arm":
                found[i] = self._with_choices(found[i], self._context[i].columns, personal)
        listed, sizes = [found[i] for i in order], (len(self._arms), len(self._worths))
        return Estimates(listed, self._size - len(listed), personal, fixed, gains, *sizes)

    def _trusted_slopes(self) -> Floats:
        """Give the arms' weights for the context, less what chance can explain."""
        estimated, slopes = self._weights.by_arm[0], np.zeros_like(self._weights.served)
        for each, effect in zip(self._context, self._effects, strict=True):
            if effect != "none":
                own = estimated[:, each.columns]
                slopes[:, each.columns] = own if effect == "by arm" else self._shares @ own
        return slopes

    def _best_arms(self, scores: Floats) -> NDArray[np.intp]:
        """Give each context's slate, with the best arm first."""
        losses, size = -predicted_rewards(self._model, scores, self._arms), len(self._worths)
        best = losses.argpartition(size - 1, axis=1)[:, :size]
        return np.take_along_axis(best, np.take_along_axis(losses, best, 1).argsort(axis=1), 1)

    def _shares_of_contexts(self) -> Floats:
        """Weigh the contexts so that they stand for the traffic.

        A logistic model's sums count a context by p (1 - p) at the chance p of the arm that it was
        shown. The store does not say which arm that was, so half the views are taken to be of the
        context's best arms, and half to be of any, by their shares.
        """
        if not self._model.logistic:
            return np.full(len(self._contexts), 1 / len(self._contexts))
        slopes = 1 / (2 + 2 * np.cosh(self._scores.clip(-_FARTHEST, _FARTHEST)))
        counted = np.take_along_axis(slopes, self._best, 1).mean(axis=1) + slopes @ self._shares
        weights = 1 / counted.clip(min=counted.mean() / 100)
        return np.asarray(weights / weights.sum())

    def _value(self, slates: NDArray[np.intp]) -> float:
        return float(self._traffic @ np.take_along_axis(self._rewards, slates, 1) @ self._worths)

    def _spread(self, moves: Floats) -> float:
        """Give a feature's spread, from how the scores move if it is drawn anew (Jansen 1999)."""
        places, arms = (np.arange(len(moves)), self._shown), self._arms[self._shown]
        moved = predicted_rewards(self._model, self._scores[places] + moves, arms)
        variance = self._traffic @ (moved - self._rewards[places]) ** 2 / 2
        return float(np.sqrt(variance) * self._worths.sum())

    def _of_context(self) -> Iterator[Contribution]:
        for each in self._context:
            own, slopes = self._contexts[:, each.columns], self._slopes[:, each.columns]
            moves = ((own[self._others] - own) * slopes[self._shown]).sum(axis=1)
            yield Contribution(each.name, "context", self._spread(moves), 0.0, 0.0)

    def _of_items(self) -> Iterator[Contribution]:
        items = self._model.items()[self._arms]
        for each in self._item:
            spread = 0.0
            if self._chance.shows_in_items(each.columns, items):
                own = items[:, each.columns]
                slopes = self._contexts @ self._weights.products[0][:, each.columns]
                gaps = own[self._shown[self._others]] - own[self._shown]
                spread = self._spread((gaps * slopes).sum(axis=1))
            yield Contribution(each.name, "item", spread)

    def _of_pairs(self) -> Iterator[Contribution]:
        deviations = np.sqrt(2 * self._moments.pair_variances.clip(min=0))
        for place, size in enumerate(self._weights.pairs[0] * deviations):
            spread = self._spread(size * self._normal) if self._chance.shows_in_pairs(place) else 0
            yield Contribution(f"pair{place}", "pair", spread)

    def _with_choices(
        self, found: Contribution, columns: NDArray[np.intp], personal: float
    ) -> Contribution:
        """Add what changes if the arms are chosen as if a context's feature were at its mean."""
        gaps = self._contexts[:, columns] - self._traffic @ self._contexts[:, columns]
        slates = self._best_arms(self._served - gaps @ self._weights.served[:, columns].T)
        is_kept = (slates[:, :, None] == self._best[:, None, :]).any(axis=2)
        changes = float(self._traffic @ (~is_kept).mean(axis=1))
        return found._replace(changes=changes, gain=max(personal - self._value(slates), 0))
