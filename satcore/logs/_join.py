"""Gives each of a Recommender's decisions its reward, by the Recommender's own rules."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore.logs._join_checks import check_period, check_tickets, check_zone

if TYPE_CHECKING:
    from satcore.logs._reading.rows import Rows

_DAY = 86_400_000_000  # a Recommender takes a ticket from further in the future for invalid


class Collected(NamedTuple):
    """What the user says of how the rewards were collected. Times are in microseconds."""

    window: int
    since: int | None
    now: int | None
    states_zone: bool


class Joined(NamedTuple):
    source_rows: NDArray[np.int64]
    rewards: NDArray[np.float64]
    left_out: dict[str, int]  # under the names of Log's fields
    warnings: list[str]


def join(
    decisions: "Rows",
    clicks: "Rows",
    firsts: NDArray[np.int64],
    events: NDArray[np.int64] | None,
    combine: str | None,
    collected: Collected,
    is_sampled: NDArray[np.bool_] | None = None,
) -> Joined:
    """Give each decision its earliest reward or, with `events`, the sum of each event's earliest.

    `firsts` has the first row with each row's ticket: the decisions, and then the clicks. `events`
    has the first click with each click's event, or -1 if it has none. `is_sampled` marks the
    decisions that are left out if they have no reward.
    """
    may_drop_orders = events is None and combine is None
    if events is None:
        events = np.zeros(clicks.size, np.int64)
    elif combine == "sum" and (events < 0).any():
        raise ValueError(f"reward {events.argmin() + 1}, counting from 1, has no event")
    size, times = decisions.size, decisions.columns["time"]
    is_sampled = np.zeros(size, bool) if is_sampled is None else is_sampled
    originals, owners = firsts[:size], firsts[size:]
    _refuse_conflicts(decisions, originals)
    received = clicks.columns.get("time", np.zeros(0, np.int64))
    values = clicks.columns.get("reward", np.ones(clicks.size))
    window, since, now, states_zone = collected
    if now is None:
        now = int(np.append(received, times.max()).max())

    is_matched = (owners >= 0) & (owners < size)
    matched = np.flatnonzero(is_matched)
    waits = received[matched] - times[owners[matched]]
    check_tickets(times, received, is_matched, window)
    warnings = check_zone(waits, window, states_zone)
    timely = matched[(waits < window) & (waits >= -_DAY)]
    timely = timely[np.argsort(received[timely], kind="stable")]
    pairs = owners[timely] * (clicks.size + 1) + events[timely] + 1
    counted = timely[np.unique(pairs, return_index=True)[1]]
    rewards = np.bincount(owners[counted], values[counted], size).astype(np.float64)
    if may_drop_orders and (values > 1).any():
        _refuse_second_amounts(timely[values[timely] != rewards[owners[timely]]])

    original = originals == np.arange(size)
    covered = original if since is None else original & (times >= since)
    if not covered.any():
        raise ValueError("every decision comes before the time in the since option")
    is_kept = covered & (times <= now - window)
    kept = np.flatnonzero(is_kept)
    if not kept.size:
        raise ValueError(
            "the window of every decision is still open where the log ends: if the rewards were "
            "collected for longer, give that time in the now option"
        )
    first = counted[np.unique(owners[counted], return_index=True)[1]]
    first = first[is_kept[owners[first]]]
    if not is_sampled.all():
        check_period(
            times[kept],
            received,
            received[first] - times[owners[first]],
            has_start=since is not None,
            has_end=collected.now is not None,
        )
    graded = kept[~is_sampled[kept] | np.isin(kept, owners[first])] if is_sampled.any() else kept
    if not graded.size:
        raise ValueError("no closed decision has a reward, and those without one are left out")
    left_out = {
        "early_rows": int(original.sum() - covered.sum()),
        "open_rows": int(covered.sum()) - len(kept),
        "ungraded_rows": len(kept) - len(graded),
        "repeated_rows": size - int(original.sum()),
        "repeated_rewards": len(timely) - len(counted),
        "expired_rewards": len(matched) - len(timely),
        "unmatched_rewards": clicks.size - len(matched),
    }
    return Joined(graded, rewards[graded], left_out, warnings)


def _refuse_second_amounts(others: NDArray[np.intp]) -> None:
    if len(others):
        raise ValueError(
            f"reward {others[0] + 1}, counting from 1, has another amount than its decision's "
            "first: to add such orders up, name their column in event; or to count only the "
            "first, give combine='first'"
        )


def _refuse_conflicts(decisions: "Rows", originals: NDArray[np.int64]) -> None:
    if (originals < 0).any():
        raise ValueError(f"decision {originals.argmin() + 1}, counting from 1, has no ticket")
    for role, column in decisions.columns.items():
        differs = column != column[originals]
        if differs.any():
            row = differs.argmax()
            raise ValueError(
                f"decisions {originals[row] + 1} and {row + 1}, counting from 1, have the same "
                f"ticket but differ in their {role}"
            )
