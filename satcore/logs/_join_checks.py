"""Refuses rewards that do not fit their decisions, since each missing one would count as a miss.

Unless most rewards are in doubt, a check asks for more evidence than chance could give. Times are
in microseconds.
"""

import math

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.int64]

_SURPRISE = math.log(1e6)  # that of an event which one sound log in a million shows
_FEWEST = 20  # rewards, which a fair coin would put on one side about that rarely
_MINUTE = 60_000_000
_CLOCK_ERROR = 10 * _MINUTE
_ZONE_STEP, _ZONE_STEPS = 15 * _MINUTE, 26 * 4  # by which zones differ
_JUMP = 10  # the ratio of the rewards just after a zone's shift to those just before
_SLOW_END, _SLOW_SPELL = 0.5, 0.1  # how far the rate may fall at the log's ends, and within it
_NEGLIGIBLE = 0.01  # of the rewards


def check_tickets(
    times: Times, received: Times, is_matched: NDArray[np.bool_], window: int
) -> None:
    """Refuse rewards that mostly lack a decision.

    Rewards from before or after the decisions do not count, unless no reward matches at all.
    """
    if is_matched.any():
        is_matched = is_matched[(received >= times.min() + window) & (received <= times.max())]
    matched, size = int(is_matched.sum()), len(is_matched)
    if 2 * matched < size:
        raise ValueError(
            f"only {matched:,} of {size:,} rewards have a decision's ticket: name the right column "
            "in the ticket option, or leave out the rewards of other decisions"
        )


def check_zone(waits: Times, window: int, is_stated: bool) -> list[str]:
    """Refuse waits that a wrong zone may explain, and report it if most rewards are truly late.

    Rewards may truly bunch an hour after their decision, so a stated zone is trusted in that.
    """
    early, late = np.count_nonzero(waits < -_CLOCK_ERROR), np.count_nonzero(waits >= window)
    way_out = "give the zone of the rewards' times in the reward_timezone option"
    if early >= max(_FEWEST, _NEGLIGIBLE * len(waits)):
        raise ValueError(
            f"{early:,} of {len(waits):,} rewards come before their decision, by up to "
            f"{-waits.min() / 60 / _MINUTE:.1f} h: {way_out}"
        )
    if not is_stated and (shift := _shift(waits, window)):
        raise ValueError(
            f"the rewards bunch {shift / 60 / _MINUTE:g} h after their decisions, which puts "
            f"them outside the window: {way_out}"
        )
    if late == len(waits) >= _FEWEST:
        raise ValueError(
            f"all {late:,} rewards come after their decision's window: check the window, or "
            f"{way_out}"
        )
    if 2 * (early + late) <= len(waits):
        return []
    outside = f"{early + late:,} of {len(waits):,} rewards lie outside their decision's window"
    if not is_stated and late < _FEWEST:  # too few to show a zone's shift
        raise ValueError(f"{outside}: check the window, or {way_out}")
    return [outside]


def _shift(waits: Times, window: int) -> int:
    """Give a zone's shift at which the waits jump and which costs rewards, or else 0."""
    steps = (waits + _MINUTE) // _ZONE_STEP
    counts = np.bincount(steps[(steps >= 0) & (steps <= _ZONE_STEPS)], minlength=2)
    for step in np.flatnonzero(counts[1:] > _JUMP * counts[:-1]) + 1:
        before, after, shift = int(counts[step - 1]), int(counts[step]), int(step) * _ZONE_STEP
        lost = np.count_nonzero((steps >= step) & (waits >= window) & (waits - shift < window))
        if _surprise(before, before + after) > _SURPRISE and lost > _NEGLIGIBLE * len(waits):
            return shift
    return 0


def check_period(
    times: Times, received: Times, waits: Times, *, has_start: bool, has_end: bool
) -> None:
    """Refuse a stretch of decisions without any reward, where the user has not vouched for it.

    Args:
        times: The times of the decisions that are kept.
        received: The times of all the rewards.
        waits: The time from each kept decision to its first reward, if it has one.
        has_start: Whether the user said since when the rewards were collected...
        has_end: ...and until when.
    """
    if not len(waits) or (has_start and has_end):
        return
    times, received = np.sort(times), np.sort(received)
    typical = np.quantile(waits, np.linspace(0.005, 0.995, 100)).astype(np.int64)

    def due_by(moment: int) -> float:
        """Give the number of decisions whose reward, if any, would have come by then."""
        return float(times.searchsorted(moment - typical, "right").mean())

    def is_silent(decisions: float, slowness: float, tries: int = 1) -> bool:
        odds = slowness * decisions / max(len(times) - decisions, 1)
        return len(waits) * math.log1p(odds) > _SURPRISE + math.log(tries)

    first, last = int(received[0]), int(received[-1])
    if not has_end and is_silent(len(times) - due_by(last), _SLOW_END):
        raise ValueError(
            f"the rewards end at {_shown(last)}, well before the decisions do, so the later ones "
            "would all count as misses: give the time up to which rewards were collected in the "
            f"now option, such as {last // 1_000_000}"
        )
    if not has_start and is_silent(due_by(first - 1), _SLOW_END):
        raise ValueError(
            f"the rewards start at {_shown(first)}, well after the decisions do, so the earlier "
            "ones would all count as misses: give the time from which rewards were collected in "
            f"the since option, such as {first // 1_000_000}"
        )
    if len(received) > 1:
        gap = np.diff(times.searchsorted(received - int(np.median(typical)))).argmax()
        start, end = int(received[gap]), int(received[gap + 1])
        within = max(due_by(end - 1) - due_by(start), 0)
        if within > _NEGLIGIBLE * len(times) and is_silent(within, _SLOW_SPELL, len(received)):
            raise ValueError(
                f"there is no reward from {_shown(start)} to {_shown(end)}, so {within:,.0f} "
                "decisions would all count as misses: add the missing rewards, or give a period "
                "whose rewards are complete in the since and now options"
            )


def _surprise(few: int, size: int) -> float:
    """Give minus the logarithm of Chernoff's bound on so few heads from a fair coin."""
    return sum(part * math.log(2 * part / size) for part in (few, size - few) if part)


def _shown(moment: int) -> str:
    return f"{np.datetime64(moment // 1_000_000, 's')} UTC".replace("T", " ", 1)
