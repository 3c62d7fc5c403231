"""Keeps the sums of a rule's metrics as columns of a segment's rows, and reads them back."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from satcore._core.models.metric_sums import FIELDS, MetricSums
from satcore._core.statistics import LastChange
from satcore._state import Body
from satcore._stats.families import Floats
from satcore.bandits._accounts import Accounts
from satcore.bandits._limits import metrics_of
from satcore.bandits._rule import new_sums
from satcore.serving._columns import Columns, Layout
from satcore.serving._settings import Settings

_SAMPLE = "sampled contexts"  # only the row of a segment's totals uses these columns
_COUNTS = [FIELDS.index("requests"), FIELDS.index("count")]


class MetricColumns:
    """The columns of a rule with limits or costs. Its rows begin with that of the totals."""

    def __init__(self, settings: Settings) -> None:
        self._width, names = settings.context_width, [e.name for e in metrics_of(settings.options)]
        empty = new_sums(settings.options, self._width)
        self._block, self._sample = empty.block, empty.sample_size
        # A block begins with its basis, which alone must not decay.
        self._names = tuple((f"basis of {name}", f"sums of {name}") for name in names)
        sample = [(_SAMPLE, self._sample)] if self._sample else []
        self.columns = Columns(
            lasting=(*((basis, 1) for basis, _ in self._names), *sample),
            fading=tuple((sums, self._block - 1) for _, sums in self._names),
        )

    def numbers(self, layout: Layout, rows: Floats) -> Floats:
        """Give the rows as `MetricSums` load them. Sums that damage has made negative are gone."""
        blocks = rows[:, _places(layout, self._names)].reshape(-1, self._block)
        blocks[(blocks[:, _COUNTS] < -1e-6).any(axis=1), 1:] = 0
        sample = rows[0, layout.span(_SAMPLE)] if self._sample else np.zeros(0)
        return np.concatenate([blocks.ravel(), sample, LastChange()])

    def sums(self, options: Body, layout: Layout, rows: Floats, costs: Floats | None) -> MetricSums:
        """Read the rows under a segment's options, and with any costs that its arms have now."""
        sums = new_sums(options, self._width)
        sums.load(self.numbers(layout, rows), len(rows) - 1)
        if costs is not None:
            sums.set_costs(costs)
        return sums

    def accounts(
        self, options: Body, layout: Layout, rows: Floats, costs: Floats | None = None
    ) -> Accounts:
        return Accounts(options, self.sums(options, layout, rows, costs))

    def changes(self, layout: Layout, rows: Floats, sums: MetricSums, now: int) -> Floats:
        """Give what must be added to the rows, as they are at that time, to hold those sums."""
        places, numbers = _places(layout, self._names), sums.numbers()
        changes, end = layout.rows(len(rows), {}, now), len(rows) * len(places)
        changes[:, places] = numbers[:end].reshape(len(rows), -1) - rows[:, places]
        if self._sample:
            own = layout.span(_SAMPLE)
            changes[0, own] = numbers[end : end + self._sample] - rows[0, own]
        return changes

    def learned(self, numbers: Floats, arms: int) -> dict[str, Floats]:
        """Give what a policy's arms have learned as a warm start's figures. It is no traffic."""
        shape = arms + 1, len(self._names), self._block
        blocks = numbers[: np.prod(shape)].reshape(shape)[1:].copy()
        blocks[:, :, FIELDS.index("requests")] = 0
        figures = {}
        for (basis, sums), own in zip(self._names, blocks.swapaxes(0, 1), strict=True):
            figures[basis], figures[sums] = own[:, 0], own[:, 1:]
        return figures


@lru_cache(maxsize=100)
def _places(layout: Layout, names: tuple[tuple[str, str], ...]) -> NDArray[np.intp]:
    return np.asarray(np.r_[*(layout.span(name) for pair in names for name in pair)])
