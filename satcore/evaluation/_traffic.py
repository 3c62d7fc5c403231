"""The traffic under which Recommenders are raced."""

import math
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
from numpy.typing import ArrayLike

from satcore import _checks as check
from satcore._memory import array_fits

_LONGEST = 1e9  # seconds, or about 30 years
_MOST_WORKERS = 1000


@dataclass(frozen=True, init=False, repr=False)
class Traffic:
    """The requests and clicks of a site, for an `Evaluator` that races Recommenders.

    Requests come evenly spaced. Each of them, and each click, goes to a random worker.

    Attributes:
        per_second: The requests in a second, over all the workers.
        click_delay: The seconds from a decision to its reward. One number, or a timedelta, is the
            mean of an exponential delay. Several numbers are a sample to draw from.
        workers: The number of workers, up to 1,000. They take turns to sync with one store.

    >>> Traffic(per_second=50, click_delay=timedelta(minutes=2), workers=3)
    Traffic(per_second=50.0, click_delay=120.0, workers=3)
    """

    per_second: float
    click_delay: float | tuple[float, ...]
    workers: int

    def __init__(
        self, per_second: float, click_delay: timedelta | ArrayLike = 0.0, workers: int = 1
    ) -> None:
        vars(self).update(
            per_second=check.positive("per_second", per_second, 1e9),
            click_delay=_checked_delay(click_delay),
            workers=check.whole("workers", workers, 1, _MOST_WORKERS),
        )

    def __repr__(self) -> str:
        delay = self.click_delay
        shown = f"<{len(delay):,} delays>" if isinstance(delay, tuple) else delay
        return f"Traffic(per_second={self.per_second}, click_delay={shown}, workers={self.workers})"


def _checked_delay(delay: timedelta | ArrayLike) -> float | tuple[float, ...]:
    if isinstance(delay, timedelta):
        delay = delay.total_seconds()
    array_fits("click_delay", delay)
    given = np.asarray(delay)
    if given.dtype.kind == "m":
        given = np.asarray(given / np.timedelta64(1, "s"))
    if given.ndim == 0:
        return check.real("click_delay, in seconds,", given.item(), 0, _LONGEST)
    return tuple(check.reals("click_delay", given, 1, 0, _LONGEST).tolist())


def duration(traffic: object, horizon: int) -> float:
    """Check the traffic of a run, and give the seconds from its first decision to its last."""
    if not isinstance(traffic, Traffic):
        raise TypeError(f"traffic must be a Traffic, not {traffic!r}")
    seconds = (horizon - 1) / traffic.per_second
    if seconds > _LONGEST:
        raise ValueError(
            f"{horizon:,} decisions at {traffic.per_second:g} a second would take over 30 years"
        )
    return seconds


def share_within(traffic: Traffic, window: float) -> float:
    """Give the share of the clicks that come within that many seconds of their decision."""
    delay = traffic.click_delay
    if isinstance(delay, tuple):
        return float(np.mean(np.array(delay) < window))
    return -math.expm1(-window / delay) if delay else 1.0


def window_for(traffic: Traffic, share: float) -> float:
    """Give the shortest window, in seconds and to two digits, that sees that share of clicks."""
    delay = traffic.click_delay
    if isinstance(delay, tuple):
        needed = float(np.quantile(delay, share, method="inverted_cdf"))
    else:
        needed = -delay * math.log1p(-share)
    if not needed:
        raise ValueError("a window is advised from the clicks' delay: give that, or a window")
    digits = 1 - math.floor(math.log10(needed))
    return float(round((math.floor(needed * 10**digits) + 1) / 10**digits, digits))
