"""Fits the weight of each slot of a slate, for `position_effects` and for warm starts."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._core.contextual.encoding import is_missing
from satcore._core.contextual.learning import learn_rows
from satcore._core.contextual.logged import predict_rows
from satcore._stats.families import Floats
from satcore.contextual._columns import Column, Columns
from satcore.contextual._features import Features
from satcore.contextual._logged import MOST_SLOTS, Logged, learning_order
from satcore.contextual._spec import ContextualSpec

_WIDEST = 0.25  # the standard error of a weight's logarithm, beyond which it is refused
_STEPS = 100


def fit_slots(
    log: Logged[int | str], segments: NDArray[np.int32] | None, confidence: float = 0.95
) -> tuple[tuple[int, ...], tuple[float, ...], tuple[tuple[float, float], ...]]:
    """Give the slots' positions, weights and intervals. `segments` numbers each row's segment."""
    z = -NormalDist().inv_cdf((1 - confidence) / 2)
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
    if segments is not None:
        cells = np.unique(cells * (int(segments.max()) + 1) + segments, return_inverse=True)[1]
    logarithms, variances = _fit(_rows_of(log, cells, slots, len(positions)), len(positions))
    errors = np.sqrt(variances * (log.rewards**2).sum() / log.rewards.sum())
    weights, low, high = np.exp([logarithms, logarithms - z * errors, logarithms + z * errors])
    if errors[worst := errors.argmax()] > _WIDEST:
        raise ValueError(
            f"the position {positions[worst]} has too few rewards of arms that other slots show "
            f"too, so its weight could be anything from {low[worst]:.2g} to {high[worst]:.2g}: use "
            "a longer log"
        )
    intervals = tuple(zip(low.tolist(), high.tolist(), strict=True))
    return tuple(positions.tolist()), tuple(weights.tolist()), intervals


class _Rows(NamedTuple):
    """Rows whose mean reward is their cell's rate times exp(offset + design @ coefficients).

    A cell is an arm in a segment. The design's first columns are the slots but the first.
    """

    cells: NDArray[np.int64]
    offsets: Floats
    design: Floats
    rewards: Floats


def _rows_of(
    log: Logged[int | str], cells: NDArray[np.int64], slots: NDArray[np.intp], size: int
) -> _Rows:
    """Without features, add up the rows of each cell and slot.

    With them, each row has its appeal as an offset. The appeal's model has the slots inside its
    logistic function, which flattens it a little; so its slope and its bend are fitted again.
    """
    features = {name: each for name, each in (log.features or {}).items() if _has_value(each)}
    if features:
        offsets, rewards = np.log(_appeal(log, features, slots, size).clip(min=1e-12)), log.rewards
        centred = offsets - np.average(offsets, weights=rewards)
        corrections = np.column_stack([centred, centred**2])
    else:
        pairs, places, counts = np.unique(
            cells * size + slots, return_inverse=True, return_counts=True
        )
        (cells, slots), offsets = np.divmod(pairs, size), np.log(counts)
        rewards, corrections = (
            np.bincount(places, log.rewards).astype(np.float64),
            np.zeros((len(pairs), 0)),
        )
    check.fits_in_memory("a table of the rows and slots", 32 * len(cells) * (size + 2))
    design = np.column_stack([slots[:, None] == np.arange(1, size), corrections])
    return _Rows(cells, offsets, design, rewards)


def _has_value(column: Column) -> bool:
    return not all(map(is_missing, column))


def _fit(rows: _Rows, size: int) -> tuple[Floats, Floats]:
    """Give the weights' logarithms and their variances, by Newton's method on a Poisson model.

    The cells' own rates drop out, since only the split of each cell's rewards over its rows is
    fitted. A slight penalty holds the corrections at 0 where the appeal says nothing.
    """
    cells, design = rows.cells, rows.design
    totals, coefficients = np.bincount(cells, rows.rewards)[cells], np.zeros(design.shape[1])
    penalties = 1e-6 * rows.rewards.sum() * (np.arange(len(coefficients)) >= size - 1)
    for _ in range(_STEPS):
        shares = np.exp((rows.offsets + design @ coefficients).clip(-300, 300))
        shares /= np.bincount(cells, shares)[cells]
        centred = (
            design - np.transpose([np.bincount(cells, shares * each) for each in design.T])[cells]
        )
        information = (centred.T * (totals * shares)) @ centred + np.diag(penalties)
        if np.linalg.eigvalsh(information)[0] < 1e-9 * rows.rewards.sum():
            break
        step = np.linalg.solve(information, rows.rewards @ centred - penalties * coefficients)
        coefficients += step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < 1e-7:
            variances = np.diag(np.linalg.inv(information))
            return np.append(0, coefficients[: size - 1]), np.append(0, variances[: size - 1])
    raise ValueError(
        "the log cannot tell the slots from the arms: it needs arms with rewards in several slots, "
        "as from a Recommender with position_weights='learn'"
    )


def _appeal(
    log: Logged[int | str], features: dict[str, Column], slots: NDArray[np.intp], size: int
) -> Floats:
    """Give each row's chance of a reward in a typical slot, from a model that has the slots too."""
    columns = Columns(features, len(slots), True)
    options = {"family": "bernoulli", "prior_variance": None}
    spec = ContextualSpec("", options, Features._fitted(columns), None, size)
    model = spec.new_model(np.zeros((len(log.arms), 0)))
    inputs = spec.features._encode_all(columns, "the log", spare=size).inputs
    inputs[np.arange(len(slots)), slots - size] = 1
    order, arms = learning_order(len(slots)), np.asarray(log.arm_indices, np.int32)
    clicks = log.rewards if log.rewards.max() <= 1 else np.sign(log.rewards)
    learn_rows(model, arms[order], inputs[order], clicks[order], np.ones(len(slots)))
    inputs[:, -size:] = np.bincount(slots) / len(slots)
    return predict_rows(model, inputs, arms)
