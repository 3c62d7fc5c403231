"""Tells which of a test's arms keep their limits."""

import numpy as np
from numpy.typing import NDArray

from satcore._core.models.limits import breaches
from satcore._stats.families import FAMILIES, Floats
from satcore.bandits._limits import AtMost
from satcore.serving._columns import Layout
from satcore.serving._metric_columns import MetricColumns
from satcore.serving._settings import Settings

_LIKELY = 0.9  # the chance of keeping each limit that an arm needs to be shipped unasked


class TestLimits:
    """`rows` are those of the test's totals, and then of its arms. Without limits, all keep them.

    Attributes:
        broken: For each arm, the names of the limits that its mean is past.
    """

    def __init__(self, settings: Settings, layout: Layout, rows: Floats) -> None:
        self._size, self._accounts = len(rows) - 1, None
        self.broken: list[tuple[str, ...]] = [()] * self._size
        if "limits" in settings.options:
            self._accounts = MetricColumns(settings).accounts(settings.options, layout, rows)
            past = {name: e._is_past(e.means) for name, e in self._accounts.limits(0, 0.95).items()}
            self.broken = [tuple(name for name in past if past[name][i]) for i in range(self._size)]

    def may_be_shown(self) -> NDArray[np.bool_]:
        """Mark the arms that the rule picks among, as `SatThompson` has them."""
        found = np.zeros(self._size) if self._accounts is None else breaches(self._accounts.sums)
        return np.asarray(np.equal(found, min(found)))

    @property
    def unbroken(self) -> NDArray[np.bool_]:
        """A mark for each arm whose means are past no limit."""
        return np.array([not names for names in self.broken])

    def may_ship(self) -> NDArray[np.bool_]:
        """Mark the arms that likely keep every limit. The control need only not break any.

        A few views without a rare harm say little, so it is not enough that a mean is within.
        """
        likely = self.unbroken
        if (accounts := self._accounts) is None:
            return likely
        from scipy.special import betainc, stdtr

        for metric, limit in enumerate(accounts.options["limits"].values()):
            count, total, squares = (
                accounts.column(metric, name)[2:].clip(min=0 if name != "sum" else -np.inf)
                for name in ("count", "sum", "squares")
            )
            if (family := FAMILIES[limit.family]).is_rate:  # under Jeffreys's prior
                total = total.clip(0, count)
                below = betainc(total + 0.5, count - total + 0.5, limit.level)
            else:
                size = count.clip(min=2)
                own = (squares - total**2 / size).clip(min=0) / (size - 1)
                error = np.sqrt(np.maximum(own, accounts.deviation(metric) ** 2) / size)
                below = stdtr(size - 1, (limit.level - total / size) / error.clip(min=1e-200))
            chance = below if isinstance(limit, AtMost) else 1 - below
            # A limit at the end of the range can never be likely, but only unbroken.
            is_absolute = limit.level in (family.least, family.most)
            likely[1:] &= (count >= 2) & ((chance >= _LIKELY) | is_absolute)
        return likely
