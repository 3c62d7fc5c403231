"""Turns totals or a log into the edit that warm-starts a segment."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore._core.contextual.learning import learn_rows
from satcore._core.contextual.newcomers import Newcomers
from satcore._core.serving.tickets import key_of
from satcore._core.statistics import Residuals, Statistics
from satcore._stats.families import Floats
from satcore.bandits._cheapest import Cheapest
from satcore.bandits._limits import weighs_costs
from satcore.bandits._totals import Totals, statistics_of
from satcore.contextual import _logged
from satcore.contextual._cheapest import ContextualCheapest
from satcore.contextual._growth import with_categories
from satcore.contextual._logged import Logged
from satcore.contextual._spec import ContextualSpec
from satcore.serving._columns import RESIDUALS, by_column
from satcore.serving._labels import Labels
from satcore.serving._ledger.edits import WarmModel, WarmStart
from satcore.serving._metric_columns import MetricColumns
from satcore.serving._settings import Settings

_LARGEST_SQUARE = 1e200  # of one reward


class WarmStarts(NamedTuple):
    """`spec` is that of a contextual rule, or else None. `weights` are the log's own, if any."""

    settings: Settings
    labels: Labels
    spec: ContextualSpec | None
    weights: Sequence[float] | None

    def edit(self, source: object, key: str, segment: str) -> WarmStart:
        if self.spec is None and not hasattr(source, "arm_indices"):
            if self.weights is not None:
                raise ValueError("position_weights are for a log with slots, not for totals")
            return self._of_totals(source, None, key, segment)
        _logged.require_logged(source)
        log: Any = source
        weights = self._weights_for(log)
        if log.segment_indices is not None and len(log.segments) > 1:
            log = log._of_segment(segment)
        exposures = _logged.exposures_of(log, weights)
        seen = np.bincount(log.arm_indices, exposures, len(log.arms)).astype(np.float64)
        edit = self._of_totals(log.totals(), seen, key, segment)
        if self.spec is None:
            return edit
        if weighs_costs(self.spec.options):
            costs, features = dict.fromkeys(log.arms, 0), self.spec.features
            router = ContextualCheapest(costs, **self.spec.options, features=features)
            router.warm_start(log)
            numbers = router._router._snapshot()[1].metrics
            assert numbers is not None
            learned = MetricColumns(self.settings).learned(numbers[0], len(log.arms))
            return replace(edit, figures={**edit.figures, **learned})
        _logged.refuse_misread(log, spec := self.spec)
        encoded, newcomers = _logged.inputs_of(log, spec), Newcomers()
        newcomers.add_all(encoded.unknown)
        most = spec.most_widths(len(log.arms))[0]
        if (wider := with_categories(spec.features, newcomers.due(), None, most)) != spec.features:
            encoded = _logged.inputs_of(log, spec := replace(spec, features=wider))
        for doubt in _logged.doubts(log, spec):
            warnings.warn(doubt, stacklevel=3)
        arm_keys = np.fromiter(map(key_of, self.labels.plain(log.arms)), np.uint64)
        sites = [
            (arm_keys[arms], inputs, own)
            for arms, inputs, own in _sites_of(log, spec, encoded.inputs, exposures)
        ]
        return WarmModel(**vars(edit), features=spec.features, sites=sites)

    def _weights_for(self, log: Logged[int | str]) -> Sequence[float] | None:
        """Give the weights of a log's slots.

        Those that the Recommender is learning start at 1, so the log's are estimated from itself.
        """
        own = self.settings.position_weights
        if self.weights is not None:
            if own is None:
                raise ValueError("the log has position_weights, but the Recommender has none")
            return self.weights
        return _logged.own_weights(log) if isinstance(own, str) else own

    def _of_totals(
        self, totals: Totals[Any] | object, seen: Floats | None, key: str, segment: str
    ) -> WarmStart:
        distinct, found = statistics_of(totals, self.settings.family.name or "gaussian")
        if (
            found.amounts is None
            and isinstance(totals, Totals)
            and "squares" in self.settings.figures
        ):
            found = found._replace(amounts=np.array([totals.nonzero, totals.squares]).T)
        if self.settings.checks_scale and isinstance(totals, Totals):
            found = found._replace(residuals=_with_squares(totals, found.residuals or Residuals()))
        keys = np.fromiter(map(key_of, self.labels.plain(distinct)), np.uint64)
        if weighs_costs(self.settings.options) and self.spec is None:
            router = Cheapest(dict.fromkeys(distinct, 0), **self.settings.options)
            nonzero, squares = (None, None) if found.amounts is None else found.amounts.T
            router.update_totals(distinct, *found.tallies.T, nonzero=nonzero, squares=squares)
            found = found._replace(metrics=router._snapshot()[1].metrics)
        figures = figures_of(found, self.settings, seen)
        return WarmStart(segment, key, keys, figures, found.unit_rewards)


def figures_of(
    found: Statistics, settings: Settings, seen: Floats | None = None
) -> dict[str, Floats]:
    """Give the columns that a deployment keeps of the reward, and of any other metrics."""
    columns = {name: each for name, each in by_column(found).items() if name in settings.figures}
    counts = columns["count"]
    columns["seen"] = seen = counts if seen is None else seen
    if settings.checks_scale and found.residuals is not None and counts.any():
        # Only their pool is known, so the arms share it. Squares count for a whole view.
        number, squares, largest = found.residuals
        parts = number * counts / counts.sum(), squares * counts / seen.sum()
        columns |= dict(zip(RESIDUALS, [*parts, np.where(counts, largest, 0)], strict=True))
    if found.metrics is not None:
        columns |= MetricColumns(settings).learned(found.metrics[0], len(counts))
    return columns


def _with_squares(totals: Totals[Any], between: Residuals) -> Residuals:
    """Add the spread inside the rows of totals to that between them, if they have squares.

    Squares that no rewards could have are ignored, as a policy of these families ignores them all.
    """
    counts, sums, squares = totals.counts, totals.sums, totals.squares
    if squares is None or squares.shape != counts.shape:
        return between
    within = squares - sums**2 / counts.clip(min=1)
    known = (counts > 1) & (within >= 0) & (squares <= counts * _LARGEST_SQUARE)
    return between._replace(
        number=between.number + float((counts[known] - 1).sum()),
        squares=between.squares + float(within[known].sum()),
    )


def _sites_of(
    log: Logged[int | str], spec: ContextualSpec, inputs: Floats, exposures: Floats
) -> Iterator[tuple[NDArray[np.intp], Floats, Floats]]:
    """Give the log's sites for the model, and with revenue then those for its amounts.

    They are worked out here, so that a sync does not hold the store for the length of the log. A
    model with weights for each arm does it, since the catalogue's items may differ by then.
    """
    rewards = _logged.rewards_of(log, spec)
    order, arms = _logged.learning_order(len(rewards)), np.asarray(log.arm_indices, np.int32)
    options = {**spec.options, "detect_changes": False}
    model = replace(spec, options=options, item_features=None).new_model(
        np.zeros((len(log.arms), 0))
    )
    sites, sold = np.ones((len(rewards), 4)), rewards > 0
    sites[order, :2] = learn_rows(
        model, arms[order], inputs[order], rewards[order], exposures[order]
    )
    sites[:, 3] = rewards**2 if model.amounts is None else sold
    yield _by_arm(arms, inputs, sites)
    if model.amounts is not None and sold.any():
        yield _by_arm(arms[sold], inputs[sold], rewards[sold, None] ** np.array([0, 1, 0, 2]))


def _by_arm(
    arms: NDArray[np.int32], inputs: Floats, sites: Floats
) -> tuple[NDArray[np.intp], Floats, Floats]:
    """Give arms, inputs and sites whose sums are those of these, but which are far fewer."""
    by_arm = np.split(arms.argsort(kind="stable"), np.bincount(arms).cumsum()[:-1])
    parts = [_compress_sites(inputs[own], sites[own]) for own in by_arm]
    owners = np.repeat(np.arange(len(parts)), [len(each[0]) for each in parts])
    return owners, np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])


def _compress_sites(inputs: Floats, sites: Floats) -> tuple[Floats, Floats]:
    """Replace one arm's sites by one for each eigenvector of their Gram matrix.

    The entries are first brought to one size, or rounding in the large ones would hide the others.
    """
    if len(inputs) <= inputs.shape[1]:
        return inputs, sites
    sizes = np.abs(inputs).max(axis=0)
    inputs = inputs / np.where(sizes, sizes, 1)
    precisions, directions = np.linalg.eigh((inputs * sites[:, :1]).T @ inputs)
    fewer = np.zeros((len(precisions), 4))
    fewer[:, 0], fewer[:, 1] = precisions.clip(min=0), sites[:, 1] @ inputs @ directions
    fewer[0, 2:] = sites[:, 2:].sum(axis=0)
    return np.ascontiguousarray(directions.T * sizes), fewer
