"""Works out one model's gain from personalising, and each feature's part, on made-up contexts.

The arms are chosen by the model's own weights. But their gain is valued without the effects that
chance can explain, or else noise would always seem to gain something.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.model import Model
from satcore._stats.families import Floats
from satcore.cli._contributions.scores import Draws, Scores
from satcore.cli._contributions.stored import Feature
from satcore.cli._contributions.traffic import Moments, moments_of, next_guess, sample_contexts
from satcore.cli._contributions.weights import busiest_arms, weights_of
from satcore.contextual._parts import arm_part, common_part

_MOST_FEATURES = 12  # that are listed
_CONTEXTS = 4000
_MOST_NUMBERS = 1 << 21  # in the contexts
_GUESSES = 4  # at the traffic's moments, after the first
_OF_THE_BEST = 0.8  # the share of the views that are taken to have shown a context's best arms
_MOST_EXCESS = 0.25  # the share of the sums' precision that may be alike in all contexts
_FARTHEST = 30  # of a score, so that its exponential is finite
_FEWEST_SALES = 10  # from which the features' effects on a sale's size are looked for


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

    If the arms have values, each reward is multiplied by its arm's, here and in a `Contribution`.

    Attributes:
        features: The largest contributions, in order.
        unlisted: The number of the other features.
        personal: The mean reward of the best arms for each context.
        fixed: That of the best arms for everyone, which is the first less the gain.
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


class Estimator:
    """It takes a solved model that has learned something, and always gives the same estimates.

    `worths` are the slots'. `noisiness` is for `Chance`, with an entry for each of the model's
    arms; with revenue it is that of the sales' sizes. `with_removed` is for `moments_of`.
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
        self._model, self._context, self._item = model, context, item
        self._worths, counts = worths[: len(arms)], model.arm_counts()[arms]
        self._shares = counts / counts.sum()
        weights, moments = weights_of(model, arms, rng), moments_of(model, arms, with_removed)
        size = min(_CONTEXTS, _MOST_NUMBERS // model.shape["context"])
        self._size = len(context) + len(item) + model.shape["pair"]
        self._values = model.arm_values()[arms] if model.has_values else np.ones(len(arms))
        amounts, tests = model.amounts, self._size * (1 if model.amounts is None else 2)
        own = noisiness if amounts is None else np.ones(model.size)
        # The first part is the model itself, and any second one is that of the sales' sizes.
        self._parts = [Scores(model, arms, weights, moments, context, own, tests)]
        if amounts is not None and amounts.arm_counts()[arms].sum() >= _FEWEST_SALES:
            fitted = weights_of(amounts, arms, rng), moments_of(amounts, arms, with_removed)
            self._parts.append(Scores(amounts, arms, *fitted, context, noisiness, tests))
        elif amounts is not None:
            sales, _, squares, _ = common_part(amounts, "tallies")
            self._values *= np.sqrt(squares / max(sales, 1))  # a typical sale's size
        self._find_contexts(arms, moments, size)
        self._rewards = self._predicted([each.trusted for each in self._parts], self._values)
        shown = rng.choice(len(arms), size, p=self._shares)
        self._draws = Draws(shown, rng.permutation(size), rng.standard_normal(size))

    def estimates(self) -> Estimates:
        personal = self._value(self._best, self._rewards)
        means = np.sort(self._rewards.mean(axis=0))[::-1]
        fixed = float(means[: len(self._worths)] @ self._worths)
        deciding = [i for i in range(len(self._context)) if self._may_decide(i)]
        gains = bool(deciding) and personal - fixed > 1e-9 * abs(fixed)
        found = self._contributions()
        order = sorted(range(len(found)), key=lambda i: -found[i].spread)[:_MOST_FEATURES]
        for i in set(order).intersection(deciding):
            found[i] = self._with_choices(found[i], i, personal)
        listed, sizes = [found[i] for i in order], (len(self._shares), len(self._worths))
        # The effects that are left out still earn something, which both means would else lack.
        whole = self._predicted([each.served for each in self._parts], self._values)
        rest = self._value(self._best, whole) - personal
        unlisted = self._size - len(listed)
        return Estimates(listed, unlisted, personal + rest, fixed + rest, gains, *sizes)

    def _may_decide(self, place: int) -> bool:
        """Tell whether a context's feature can change the order of the arms.

        With values or revenue, even one that moves all scores alike can: a likely sale's chance
        has less room to grow than an unlikely one's.
        """
        effects = {each.effects[place] for each in self._parts}
        is_weighed = self._model.logistic and (self._model.has_values or len(self._parts) > 1)
        return "by arm" in effects or (is_weighed and "common" in effects)

    def _predicted(self, scores: Sequence[Floats], values: Floats) -> Floats:
        """Turn each part's scores into mean rewards in the first slot, times the arms' values."""
        means, *sizes = scores
        if self._model.logistic:
            means = 1 / (1 + np.exp(-means.clip(-_FARTHEST, _FARTHEST)))
        return means * values * (sizes[0].clip(min=0) if sizes else 1)

    def _best_arms(self, scores: Sequence[Floats]) -> NDArray[np.intp]:
        """Give each context's slate, with the best arm first."""
        losses, size = -self._predicted(scores, self._values), len(self._worths)
        best = losses.argpartition(size - 1, axis=1)[:, :size]
        return np.take_along_axis(best, np.take_along_axis(losses, best, 1).argsort(axis=1), 1)

    def _find_contexts(self, arms: NDArray[np.int32], moments: Moments, size: int) -> None:
        """Make up contexts that stand for the traffic, given the moments of the model's sums.

        A logistic model's sums favour contexts with high chances. So it looks for the traffic that
        would have given those sums. Drawing by their moments and weighing back would go too far.
        """
        model, guess = self._model, moments
        contexts = self._use_contexts(guess, size)
        if not model.logistic:
            return
        views = model.arm_counts()[arms].sum() * self._worths.sum()
        stored = float(arm_part(model, arms, "gram")[:, 0].sum() / views)
        for _ in range(_GUESSES):
            guess = next_guess(moments, guess, contexts, self._precisions(stored))
            contexts = self._use_contexts(guess, size)

    def _use_contexts(self, moments: Moments, size: int) -> Floats:
        """Make up contexts with those moments, score them, and find their best arms.

        It always draws the same random numbers, so that only the moments make a difference.
        """
        model = self._model
        contexts = sample_contexts(model, moments, self._context, size, np.random.default_rng(1))
        self._parts[0].use(contexts)
        if model.amounts is not None and len(self._parts) > 1:
            self._parts[1].use(_rescaled(contexts, model, model.amounts))
        self._best = self._best_arms([each.served for each in self._parts])
        return contexts

    def _precisions(self, stored: float) -> Floats:
        """Tell how much each context would count in a logistic model's sums.

        That is p (1 - p), at the chance p of the arm that it was shown. The store does not say
        which arm that was, so most views are taken to be of the context's best arms, and the rest
        to be of any, by their shares. `stored` is the sums' real mean for a view. Any excess in it
        comes from views that were learned before the features were, so all contexts share it.
        """
        slopes = 1 / (2 + 2 * np.cosh(self._parts[0].trusted.clip(-_FARTHEST, _FARTHEST)))
        best = np.take_along_axis(slopes, self._best, 1).mean(axis=1)
        own = _OF_THE_BEST * best + (1 - _OF_THE_BEST) * slopes @ self._shares
        return np.asarray(own + max(min(stored - own.mean(), _MOST_EXCESS * stored), 0))

    def _value(self, slates: NDArray[np.intp], rewards: Floats) -> float:
        return float(np.take_along_axis(rewards, slates, 1).mean(axis=0) @ self._worths)

    def _spread(self, moves: Sequence[Floats]) -> float:
        """Give a feature's spread, from how the scores move if it is drawn anew (Jansen 1999)."""
        if not np.any(moves):
            return 0.0
        shown = self._draws.shown
        places = np.arange(len(shown)), shown
        scores = [each.trusted[places] + own for each, own in zip(self._parts, moves, strict=True)]
        gaps = self._predicted(scores, self._values[shown]) - self._rewards[places]
        return float(np.sqrt(np.mean(gaps**2) / 2) * self._worths.sum())

    def _contributions(self) -> list[Contribution]:
        """Give every feature's spread, with those of the context first."""
        parts, draws, found = self._parts, self._draws, []
        for each in self._context:
            spread = self._spread([part.context_moves(each, draws) for part in parts])
            found.append(Contribution(each.name, "context", spread, 0.0, 0.0))
        for each in self._item:
            spread = self._spread([part.item_moves(each, draws) for part in parts])
            found.append(Contribution(each.name, "item", spread))
        for place in range(self._model.shape["pair"]):
            spread = self._spread([part.pair_moves(place, draws) for part in parts])
            found.append(Contribution(f"pair{place}", "pair", spread))
        return found

    def _with_choices(self, found: Contribution, place: int, personal: float) -> Contribution:
        """Add what changes if the arms are chosen as if a context's feature were at its mean."""
        slates = self._best_arms([e.served_without(place) for e in self._parts])
        is_kept = (slates[:, :, None] == self._best[:, None, :]).any(axis=2)
        changes = float((~is_kept).mean())
        gain = personal - self._value(slates, self._rewards)
        return found._replace(changes=changes, gain=max(gain, 0))


def _rescaled(contexts: Floats, source: Model, target: Model) -> Floats:
    """Give contexts that one model has scaled as another scales them."""
    (centres, factors), (new_centres, new_factors) = (
        [common_part(model, name)[: contexts.shape[1]] for name in ("centres", "factors")]
        for model in (source, target)
    )
    return (contexts / factors + centres - new_centres) * new_factors
