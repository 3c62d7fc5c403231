"""A log in memory."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Generic, Self

import numpy as np
from numpy.typing import NDArray

from satcore._stats.families import Floats
from satcore.bandits._breakdown import Breakdown, Cells
from satcore.bandits._status import ArmT_co
from satcore.bandits._totals import Totals, with_breakdown
from satcore.logs._slots import fit_slots

_MOST_PERIODS, _MOST_CELLS = 1024, 1_000_000


class LogWarning(UserWarning):
    """A log cannot support an answer, or some of its rows could not be used."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Log(Generic[ArmT_co]):
    """Logged decisions and their rewards, as `read` gives them. Each array has an entry a row.

    Attributes:
        arms: The distinct arms, sorted.
        arm_indices: Each row's arm, as a place in `arms`.
        rewards: Each row's reward.
        propensities: The probability with which each arm was drawn, if that was logged.
        times: Seconds since 1970, if they were read.
        positions: Each row's slot in its slate, if that was read.
        restricted: Whether eligibility or an earlier slot ruled out any arm, if that was logged.
        segments: The distinct segments, sorted. Without such a column there is one, "".
        segment_indices: Each row's segment, as a place in `segments`, if that was read.
        source_rows: After a join, which rows of the decisions these are, from 0.
        open_rows: The decisions that a join left out because their window was still open.
        repeated_rows: Those that it left out as repeats of an earlier row.
        repeated_rewards: The rewards that came after another for the same ticket, and with
            `event` the same event.
        expired_rewards: Those that came after their window.
        unmatched_rewards: Those whose ticket no decision has.
        features: Each feature's column, by name, if any were read: doubles with NaN for a missing
            number, or objects with None for a missing category or vector. A vector is an array.
        early_rows: The decisions that a join left out because they came before `since`.
        ungraded_rows: Those that it left out because they have no reward, where that is ignored.
        users: A hash of each row's user, or -1 for an unknown one, if the users were read.
    """

    arms: tuple[ArmT_co, ...]
    arm_indices: NDArray[np.int32]
    rewards: NDArray[np.float64]
    propensities: NDArray[np.float64] | None = None
    times: NDArray[np.float64] | None = None
    positions: NDArray[np.int64] | None = None
    restricted: NDArray[np.bool_] | None = None
    segments: tuple[str, ...] = ("",)
    segment_indices: NDArray[np.int32] | None = None
    source_rows: NDArray[np.int64] | None = None
    open_rows: int = 0
    repeated_rows: int = 0
    repeated_rewards: int = 0
    expired_rewards: int = 0
    unmatched_rewards: int = 0
    features: Mapping[str, NDArray[np.float64] | NDArray[np.object_]] | None = None
    early_rows: int = 0
    ungraded_rows: int = 0
    users: NDArray[np.int32] | None = None

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        left_out = f"; left out: {omissions(self)}" if omissions(self) else ""
        return f"<Log of {len(self):,} rows and {len(self.arms):,} arms{left_out}>"

    def totals(self, segment: str | None = None) -> Totals[ArmT_co]:
        """Add up the rows by arm: those of one segment, or by default all.

        If the log has times, a verdict on these totals compares the arms within periods.
        """
        within: slice | NDArray[np.bool_] = slice(None)
        if segment is not None:
            self._require_segment(segment)
        if segment is not None and self.segment_indices is not None:
            within = self.segment_indices == self.segments.index(segment)
        arms, rewards, size = self.arm_indices[within], self.rewards[within], len(self.arms)
        earned = rewards != 0
        earners, amounts = arms[earned], rewards[earned]
        figures = (np.bincount(earners, each, size) for each in (amounts, amounts > 0, amounts**2))
        periods = () if self.times is None else (_by_period(self.times[within], arms, rewards),)
        breakdown = Breakdown(first_arm=int(arms[0]) if len(arms) else 0, periods=periods)
        return with_breakdown(Totals(self.arms, np.bincount(arms, None, size), *figures), breakdown)

    def unrestricted(self) -> Self:
        """Give the rows on which every arm could be shown, for `estimate` and `replay`.

        Their answer then holds for that traffic alone, such as the first slot of each slate.
        """
        kept = ~restricted_rows(self)
        if not kept.any():
            raise ValueError(
                "every row was restricted, so only a target with each row's probability can be "
                "judged on this log"
            )
        return self._of_rows(kept)

    def _require_segment(self, segment: str) -> None:
        if segment not in self.segments:
            known = ", ".join(map(repr, self.segments[:20]))
            raise ValueError(f"the log has no segment {segment!r}; its segments are {known}")

    def _of_segment(self, segment: str) -> Self:
        """Give the rows of one segment."""
        self._require_segment(segment)
        return self._of_rows(np.asarray(self.segment_indices == self.segments.index(segment)))

    def _slot_weights(self) -> tuple[float, ...]:
        """Estimate how much each slot is seen, for a warm start, which lies in an earlier layer."""
        _, weights, _ = fit_slots(self, self.segment_indices)
        return weights

    def _of_rows(self, own: NDArray[np.bool_]) -> Self:
        rows: dict[str, Any] = {
            k: v[own] for k, v in vars(self).items() if isinstance(v, np.ndarray)
        }
        features = self.features and {name: column[own] for name, column in self.features.items()}
        return replace(self, **rows, features=features)


def restricted_rows(log: Log[int | str]) -> NDArray[np.bool_]:
    """Mark the rows on which some arm of the log could not be shown.

    They are those that the log marks, and those after a slate's first slot: a rotated slate may
    put its free pick there, where it is seen less. There are none if the log marks none, or where
    every row gave each of the log's arms the same chance.
    """
    marked = log.restricted
    if log.positions is not None and (marked is None or marked.any()):
        is_lower = log.positions > log.positions.min()
        marked = is_lower if marked is None else marked | is_lower
    if marked is None or (
        log.propensities is not None
        and np.allclose(log.propensities, 1 / len(log.arms), rtol=0.01, atol=0)
    ):
        return np.zeros(len(log), np.bool_)
    return marked


def omissions(log: Log[int | str]) -> str:
    counts = {
        "early decision": log.early_rows,
        "open decision": log.open_rows,
        "ungraded decision": log.ungraded_rows,
        "repeated decision": log.repeated_rows,
        "repeated reward": log.repeated_rewards,
        "expired reward": log.expired_rewards,
        "unmatched reward": log.unmatched_rewards,
    }
    return ", ".join(f"{n:,} {what}{'' if n == 1 else 's'}" for what, n in counts.items() if n)


def _by_period(times: Floats, arms: NDArray[np.int32], rewards: Floats) -> Cells:
    """Add up rows by arm, within periods that each have about as many of them."""
    size = int(arms.max(initial=0)) + 1
    some = np.sort(times[:: len(times) // (_MOST_PERIODS * 16) + 1])
    starts = np.unique(some[:: len(some) // min(_MOST_PERIODS, _MOST_CELLS // size + 1) + 1])
    cells = starts.searchsorted(times, "right") * size + arms
    figures = [np.bincount(cells, each) for each in (None, rewards, rewards**2)]
    used = np.flatnonzero(figures[0])
    counts, sums, squares = (each[used].astype(np.float64) for each in figures)
    return Cells("time", used // size, used % size, counts, sums, squares, is_ordered=True)


def refuse_unseen(log: Log[int | str], player: str, arms: Iterable[object]) -> None:
    shown = set(compress(log.arms, np.bincount(log.arm_indices, minlength=len(log.arms))))
    if unseen := [arm for arm in arms if arm not in shown]:
        more = f" and {len(unseen) - 5:,} more" if len(unseen) > 5 else ""
        hint = ""
        if isinstance(unseen[0], str) != isinstance(log.arms[0], str):
            hint = f"; the log's arms are of type {type(log.arms[0]).__name__}: see arm_type"
        raise ValueError(
            f"{player} plays {', '.join(map(repr, unseen[:5]))}{more}, which the log never shows, "
            f"so the log cannot judge it{hint}"
        )


def require_log(log: object) -> None:
    if not isinstance(log, Log):
        raise TypeError(f"log must come from logs.read, not be a {type(log).__name__}")
    if not len(log):
        raise ValueError("the log has no rows")
