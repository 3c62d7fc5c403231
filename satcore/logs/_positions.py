"""How much each slot of a slate is seen, from a log."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import overload

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore import _text
from satcore._core.contextual.learning import learn_rows
from satcore._core.contextual.logged import predict_rows
from satcore.contextual._columns import Columns
from satcore.contextual._features import Features
from satcore.contextual._logged import MOST_SLOTS, learning_order
from satcore.contextual._spec import ContextualSpec, Floats
from satcore.logs._log import Log, LogWarning, require_log

_WIDEST = 0.25  # the standard error of a weight's logarithm, beyond which it warns
_STEPS = 100


@dataclass(frozen=True, repr=False)
class PositionEffects(Sequence[float]):
    """Each slot's chance of being seen, relative to the first. It serves as `position_weights`.

    Attributes:
        positions: The slots, as the log numbers them.
        weights: Each one's weight. The first is 1.
        intervals: Their confidence intervals.
    """

    positions: tuple[int, ...]
    weights: tuple[float, ...]
    intervals: tuple[tuple[float, float], ...]

    @overload
    def __getitem__(self, index: int) -> float: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[float]: ...
    def __getitem__(self, index: int | slice) -> float | Sequence[float]:
        return self.weights[index]

    def __iter__(self) -> Iterator[float]:
        return iter(self.weights)

    def __len__(self) -> int:
        return len(self.weights)

    def __repr__(self) -> str:
        rows = [
            (str(position), f"{weight:.3f}", f"{low:.3f} to {high:.3f}")
            for position, weight, (low, high) in zip(
                self.positions, self.weights, self.intervals, strict=True
            )
        ]
        return _text.table([("Position", "Weight", "Interval"), *rows])


def position_effects(log: Log[int | str], *, confidence: float = 0.95) -> PositionEffects:
    """Estimate how much each slot is seen, by comparing each arm with itself in other slots.

    A policy puts its best arms first, so raw rates by slot overstate the first. This fits a mean
    reward that is the slot's weight times that of the arm in its segment. If the log has features,
    it allows for those too, which it must where a contextual policy filled the slots.
    """
    z = -NormalDist().inv_cdf((1 - check.confidence(confidence)) / 2)
    require_log(log)
    if log.positions is None:
        raise ValueError("the log has no positions: name their column in the position option")
    positions, slots = np.unique(log.positions, return_inverse=True)
    if not 2 <= len(positions) <= MOST_SLOTS:
        raise ValueError(
            f"it needs from 2 to {MOST_SLOTS} slots, but the log has {len(positions):,}"
        )
    if len(gaps := np.flatnonzero(np.diff(positions) > 1)):
        raise ValueError(f"the log has no row in the position {positions[gaps[0]] + 1}")
    if log.rewards.min() < 0:
        raise ValueError("a slot's weight multiplies rewards of 0 or more, but the log has others")
    if not (earned := np.bincount(slots, log.rewards)).all():
        raise ValueError(
            f"the position {positions[earned.argmin()]} has no reward to measure it by"
        )

    cells = log.arm_indices.astype(np.int64)
    if log.segment_indices is not None:
        cells = np.unique(cells * len(log.segments) + log.segment_indices, return_inverse=True)[1]
    shape = int(cells.max()) + 1, len(positions)
    check.fits_in_memory("a table of the arms and slots", 40 * shape[0] * shape[1])
    appeal = _appeal(log, slots, len(positions)) if log.features else None
    exposed, rewards = (
        np.bincount(cells * shape[1] + slots, each, shape[0] * shape[1])
        .reshape(shape)
        .astype(np.float64)
        for each in (appeal, log.rewards)
    )
    logarithms, variances = _fit(exposed, rewards)
    errors = np.sqrt(variances * (log.rewards**2).sum() / log.rewards.sum())
    if errors.max() > _WIDEST:
        warnings.warn(
            f"the position {positions[errors.argmax()]} has too few rewards of arms that other "
            "slots show too: its weight is rough",
            LogWarning,
            stacklevel=2,
        )
    weights, low, high = np.exp([logarithms, logarithms - z * errors, logarithms + z * errors])
    intervals = tuple(zip(low.tolist(), high.tolist(), strict=True))
    return PositionEffects(tuple(positions.tolist()), tuple(weights.tolist()), intervals)


def _fit(exposed: Floats, rewards: Floats) -> tuple[Floats, Floats]:
    """Give the weights' logarithms and their variances, by Newton's method on a Poisson model.

    Each table has a row for an arm and a column for a slot. The arms' own rates drop out, since
    only the split of each arm's rewards over the slots is fitted.
    """
    earns = rewards.sum(axis=1) > 0
    exposed, totals = exposed[earns], rewards[earns].sum(axis=1, keepdims=True)
    logarithms = np.zeros(rewards.shape[1])
    for _ in range(_STEPS):
        shares = exposed * np.exp(logarithms)
        shares /= shares.sum(axis=1, keepdims=True)
        expected = (totals * shares).sum(axis=0)
        information = (np.diag(expected) - (totals * shares).T @ shares)[1:, 1:]
        if np.linalg.eigvalsh(information)[0] < 1e-9 * totals.sum():
            break
        step = np.linalg.solve(information, (rewards.sum(axis=0) - expected)[1:])
        logarithms[1:] += step.clip(-1, 1)
        if np.abs(step).max() < 1e-9:
            return logarithms, np.append(0, np.diag(np.linalg.inv(information)))
    raise ValueError(
        "the log cannot tell the slots from the arms: it needs arms with rewards in several slots, "
        "as from a Recommender with position_weights='learn'"
    )


def _appeal(log: Log[int | str], slots: NDArray[np.intp], size: int) -> Floats:
    """Give each row's chance of a reward in a typical slot, from a model that has the slots too."""
    columns = Columns(dict(log.features or {}), len(log), True)
    options = {"family": "bernoulli", "prior_variance": None}
    spec = ContextualSpec("", options, Features._fitted(columns), None, size)
    model = spec.new_model(np.zeros((len(log.arms), 0)))
    inputs = spec.features._encode_all(columns, "the log", spare=size)
    inputs[np.arange(len(log)), slots - size] = 1
    order, arms = learning_order(log), np.asarray(log.arm_indices, np.int32)
    clicks = log.rewards if log.rewards.max() <= 1 else np.sign(log.rewards)
    learn_rows(model, arms[order], inputs[order], clicks[order], np.ones(len(log)))
    inputs[:, -size:] = np.bincount(slots) / len(log)
    return predict_rows(model, inputs, arms)
