"""Gives the estimates of a deployment's segments, for as many as a report can afford."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.model import Model
from satcore._stats.families import Floats
from satcore.bandits._limits import weighs_costs
from satcore.cli._contributions import stored
from satcore.cli._contributions.estimates import Estimates, Estimator
from satcore.cli._segments import Segment
from satcore.contextual._parts import common_part
from satcore.serving import Deployment
from satcore.serving._ledger.catalogue import ALL_ARMS
from satcore.serving._stores.protocol import Store

_MOST_SEGMENTS = 10  # unless they are asked for by name
_FEWEST_OBSERVATIONS = 100
# The noise's deviation is widened by this factor for clicks that were learned under a fixed prior.
# Without it, about one such model in thirteen shows a gain from features that are only noise.
_NOISINESS_IF_FIXED = 1.5**0.5

_TOO_EARLY = "The model has learned too little to say what its features contribute."
_LEFT_OUT = "For what this segment's features contribute, name it with --segment."
_UNREAD = "The model could not be read whole. If that lasts, run satcore check."


def estimates_of(
    store: Store, deployment: Deployment, segments: Sequence[Segment], worths: Floats, named: bool
) -> dict[int, Estimates | str]:
    """Give each segment's estimates, or a sentence on why it has none, by its key.

    Only one model is in memory at a time. A deployment without models gives nothing.
    """
    settings = deployment._replica.settings
    if settings.model is None or weighs_costs(settings.options):
        return {}
    spec, ids = stored.spec_of(deployment), stored.rows_by_segment(store)
    features = stored.features_in(spec.features), stored.features_in(spec.item_features)
    if not (any(features) or spec.pair_features):
        return {}

    def estimate(key: int) -> Estimates | str:
        if (loaded := stored.load_model(store, deployment, key, ids[key])) is None:
            return _UNREAD
        model, arm_ids = loaded
        if model.arm_counts().sum() < _FEWEST_OBSERVATIONS:
            return _TOO_EARLY
        past = _noisiness(deployment, key, arm_ids), _with_removed(deployment, key, model)
        return Estimator(model, *features, worths, *past).estimates()

    busiest = [each.key for each in sorted(segments, key=lambda each: -each.closed)]
    found: dict[int, Estimates | str] = dict.fromkeys(busiest, _TOO_EARLY)
    for rank, key in enumerate(key for key in busiest if key in ids):
        found[key] = estimate(key) if named or rank < _MOST_SEGMENTS else _LEFT_OUT
    return found


def _with_removed(deployment: Deployment, key: int, model: Model) -> float:
    """Give the traffic of all the arms that a model has learned from, over the present ones'.

    The model's counts by arm do not decay, and the segment's totals lack its warm starts. So each
    can only tell too little.
    """
    layout, stats = deployment._replica.layout, deployment._replica.segments[key]
    ids = stats.rows()[0]
    counts = stats.rows_at(ids, deployment._time)[:, layout["recent_count"]]
    served = counts[ids == ALL_ARMS].sum() / (counts[ids != ALL_ARMS].sum() or np.inf)
    return float(max(served, common_part(model, "tallies")[0] / model.arm_counts().sum(), 1))


def _noisiness(deployment: Deployment, key: int, arm_ids: NDArray[np.uint32]) -> Floats:
    """Tell how much more each arm's amounts vary than all the arms' do, as a factor of 1 or more.

    A linear model assumes the same noise everywhere, but a dear item's revenue varies more. With
    the family "revenue", the amounts are those of the sales alone.
    """
    replica, factors = deployment._replica, np.ones(len(arm_ids))
    if replica.settings.family.is_rate:
        is_fixed = bool((replica.settings.model or {}).get("prior_variance"))
        return factors * (_NOISINESS_IF_FIXED if is_fixed else 1)
    ids, figures = replica.segments[key].rows(1)
    count = "nonzero" if replica.settings.family.has_amounts else "count"
    counts, sums, squares = figures[:, replica.layout.places([count, "sum", "squares"])].T
    scatter = (squares - sums**2 / counts.clip(min=1)).clip(min=0)
    if scatter.sum() > 0:
        ratios = scatter / counts.clip(min=1) * counts.sum() / scatter.sum()
        _, places, own = np.intersect1d(arm_ids, ids, return_indices=True)
        factors[places] = np.sqrt(ratios[own].clip(min=1))
    return factors
