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
_BASIS, _SUMS = "basis of ", "sums of "  # before a metric's name
_COUNTS = [FIELDS.index("requests"), FIELDS.index("count")]


class MetricColumns:
    """The columns of a rule with limits or costs. Its rows begin with that of the totals."""

    def __init__(self, settings: Settings) -> None:
        self._width, names = settings.context_width, [e.name for e in metrics_of(settings.options)]
        empty = new_sums(settings.options, self._width)
        self._block, self._sample = empty.block, empty.sample_size
        # A block begins with its basis, which alone must not decay.
        self._names = tuple((_BASIS + name, _SUMS + name) for name in names)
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

    def changes(
        self, layout: Layout, rows: Floats, sums: MetricSums, now: int
    ) -> tuple[NDArray[np.intp], Floats]:
        """Find the rows that lack those sums at that time, and give what must be added to each."""
        places, numbers = _places(layout, self._names), sums.numbers()
        end = len(rows) * len(places)
        differences = numbers[:end].reshape(len(rows), -1) - rows[:, places]
        is_changed = np.asarray(differences.any(axis=1))
        is_changed[0] |= bool(self._sample)
        changes = layout.rows(int(is_changed.sum()), {}, now)
        changes[:, places] = differences[is_changed]
        if self._sample:
            own = layout.span(_SAMPLE)
            changes[0, own] = numbers[end : end + self._sample] - rows[0, own]
        return np.flatnonzero(is_changed), changes

    def learned(self, numbers: Floats, arms: int) -> dict[str, Floats]:
        """Give what a policy's arms have learned as a warm start's figures. It is no traffic."""
        shape = arms + 1, len(self._names), self._block
        blocks = numbers[: np.prod(shape)].reshape(shape)[1:].copy()
        # An arm's "stated" has its unanswered selections, which are traffic too.
        blocks[:, :, [FIELDS.index("requests"), FIELDS.index("stated")]] = 0
        figures = {}
        for (basis, sums), own in zip(self._names, blocks.swapaxes(0, 1), strict=True):
            figures[basis], figures[sums] = own[:, 0], own[:, 1:]
        return figures


def ready_to_add(layout: Layout, rows: Floats, stored: Floats) -> None:
    """Change rows of other traffic in place, so that they can be added to the stored ones.

    A basis and a sample are no sums, so theirs replace the stored ones. Stored sums that have
    another basis are dropped.
    """
    for name, _ in layout.columns.lasting:
        if name == _SAMPLE:
            rows[:, layout.span(name)] -= stored[:, layout.span(name)] * (
                rows[:, layout[name], None] > 0
            )
        elif name.startswith(_BASIS):
            basis, sums = layout[name], layout.span(_SUMS + name.removeprefix(_BASIS))
            is_used = (rows[:, basis] != 0) | rows[:, sums].any(axis=1)
            differs = ~np.isclose(rows[:, basis], stored[:, basis], rtol=1e-9, atol=0)
            rows[is_used & differs, sums] -= stored[is_used & differs, sums]
            rows[is_used, basis] -= stored[is_used, basis]


@lru_cache(maxsize=100)
def _places(layout: Layout, names: tuple[tuple[str, str], ...]) -> NDArray[np.intp]:
    return np.asarray(np.r_[*(layout.span(name) for pair in names for name in pair)])
