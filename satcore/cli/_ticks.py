"""Chooses the round values that a chart's axes show."""

import math
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from satcore.cli._numbers import number_text

_MOST_STEPS = 5  # on an axis, so that its labels fit a phone
_DAY = 86_400
_TIME_STEPS = (  # in seconds
    *(1, 2, 5, 10, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30)),
    *(3600 * hours for hours in (1, 2, 3, 6, 12)),
    *(_DAY * days for days in (1, 2, 4, 7, 14)),
)
_MONTH_STEPS = 1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 2400, 6000, 24_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Tick(NamedTuple):
    place: float  # in per cent of the axis, from its left or its foot
    label: str


class Scale(NamedTuple):
    """A vertical axis, which begins and ends at a tick."""

    low: float
    high: float
    ticks: list[Tick]


def scale_for(low: float, high: float, *, is_rate: bool) -> Scale:
    """Give the shortest axis that holds those values. A rate's never passes 100%."""
    if is_rate:
        low, high = max(low, 0), min(high, 1)
    if high - low < 1e-12:
        high = low + 1
    unit = 10.0 ** math.floor(math.log10((high - low) / _MOST_STEPS))
    for step in (unit * factor for factor in (1, 2, 5, 10, 20)):
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        if last - first <= _MOST_STEPS:
            break
    factor, suffix = (100, "%") if is_rate else (1, "")
    ticks = [
        Tick(100 * (i - first) / (last - first), number_text(factor * i * step) + suffix)
        for i in range(first, last + 1)
    ]
    return Scale(first * step, last * step, ticks)


def time_ticks(start: float, end: float) -> list[Tick]:
    """Mark round times in UTC between two in seconds, of which `end` is the later."""
    return [
        Tick(100 * (time - start) / (end - start), f"{_EPOCH + timedelta(seconds=time):{form}}")
        for time, form in _round_times(start, end)
    ]


def _round_times(start: float, end: float) -> list[tuple[float, str]]:
    """Give the times, each with its label's format. Midnight is labelled with its date."""
    for step in _TIME_STEPS:
        if end - start < _MOST_STEPS * step:
            clock = "%H:%M" if step >= 60 else "%H:%M:%S"
            times = range(math.ceil(start / step) * step, math.floor(end) + 1, step)
            return [(time, clock if time % _DAY else "%b %d") for time in times]
    first, last = (_EPOCH + timedelta(seconds=time) for time in (start, end))
    months = range(12 * first.year + first.month, 12 * last.year + last.month)  # January is 0.
    step = next(each for each in _MONTH_STEPS if len(months) <= _MOST_STEPS * each)
    days = (
        datetime(each // 12, each % 12 + 1, 1, tzinfo=UTC) for each in months if not each % step
    )
    return [(day.timestamp(), "%b %Y" if step < 12 else "%Y") for day in days]
