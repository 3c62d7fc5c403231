"""Reads a log that has a row for each decision."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._core.serving.decision import IGNORE_MISSING
from satcore.bandits._policy import ArmT
from satcore.logs._join import Collected, join
from satcore.logs._log import Log
from satcore.logs._reading.notes import Note, counted, warn
from satcore.logs._reading.request import (
    AUTO,
    Decimal,
    Field,
    FileKeywords,
    Missing,
    Options,
    Request,
    Summaries,
    patterns_of,
)
from satcore.logs._source import Source

if TYPE_CHECKING:
    from satcore.logs._reading.connection import Connection

_LARGEST_PROPENSITY = 1.00001  # a sum of float32 shares may be rounded to just above 1
_PROBLEMS = {
    "propensity": {
        f"propensity <= 0 OR propensity > {_LARGEST_PROPENSITY}": (
            "has a propensity outside (0, 1]: {propensity}"
        )
    },
    "position": {
        '"position" NOT BETWEEN 0 AND 1e9 OR "position" <> floor("position")': (
            "has a position that is no whole number: {position}"
        )
    },
    "restricted": {
        "restricted NOT IN (0, 1)": "has a restricted that is neither true nor false: {restricted}"
    },
}


class _Keywords(FileKeywords, total=False):
    """The keywords of `read` on which the type of its result does not depend."""

    arm: str
    reward: str | None
    propensity: str | None
    time: str | None
    position: str | None
    segment: str | None
    restricted: str | None
    rewards: Source | None
    window: timedelta | float | None
    now: datetime | float | None
    ticket: str
    reward_time: str | None
    dayfirst: bool | None
    timezone: str
    time_format: str | None
    combine: Literal["first", "sum"] | None
    event: str | None
    features: str | Sequence[str] | None
    categorical: str | Collection[str]
    since: datetime | float | None
    reward_timezone: str | None
    user: str | None


@overload
def read(source: Source, **options: Unpack[_Keywords]) -> Log[str]: ...
@overload
def read(source: Source, *, arm_type: type[ArmT], **options: Unpack[_Keywords]) -> Log[ArmT]: ...
def read(
    source: Source,
    *,
    arm: str = "arm",
    reward: str | None = None,
    propensity: str | None = None,
    time: str | None = None,
    position: str | None = None,
    segment: str | None = None,
    restricted: str | None = None,
    rewards: Source | None = None,
    window: timedelta | float | None = None,
    now: datetime | float | None = None,
    ticket: str = "ticket",
    reward_time: str | None = None,
    arm_type: type = str,
    encoding: str = "utf-8",
    decimal: Decimal | None = None,
    dayfirst: bool | None = None,
    timezone: str = "UTC",
    time_format: str | None = None,
    sheet: str | None = None,
    missing: Missing | None = None,
    summaries: Summaries | None = None,
    combine: Literal["first", "sum"] | None = None,
    event: str | None = None,
    features: str | Sequence[str] | None = None,
    categorical: str | Collection[str] = (),
    since: datetime | float | None = None,
    reward_timezone: str | None = None,
    user: str | None = AUTO,
) -> Log[int | str]:
    """Read a log with a row for each decision. Needs `satcore[data]`.

    A column "propensity" or "restricted" is read without being named. So is every column of a
    Recommender's `Decision.to_row`, in a source that has its "ticket". Whatever is left out, such
    as a summary row, is reported with a `LogWarning`.

    The file formats, names, numbers and size limits are those described under `read_totals`. All
    the rows must also fit in memory. A propensity outside (0, 1] is refused, unless it exceeds 1
    only by rounding.

    **Times.** A time may be in ISO format, or be a date with the year last or with the month's
    name. It may also be a number of seconds since 1970; numbers from 1e11 up are read as
    milliseconds, microseconds or nanoseconds. Ambiguous forms such as `20240131`, `24-01-31` or a
    lone `13/02/24` need `time_format`. A zone may be an offset such as `+0200` or `UTC+05:30`, or a
    name such as `Europe/London`. An abbreviation with several meanings, such as `BST`, is refused.

    **Features.** A feature is read as numbers if every cell is a number, is blank, or is a word
    such as `NA`, `null` or `#DIV/0!`. A few texts among many numbers are refused. A column of lists
    of numbers, or of their JSON text, is read as vectors. Any other column holds categories. That
    includes Yes and No, and codes such as `01234` that would lose digits as numbers. Error messages
    name the feature and the row, but never quote a feature's cell. `Decision.to_row` adds a prefix
    to a feature that is named like one of its own fields, as in `context_time`; ask for such a
    feature by its original name.

    **Joins.** With `rewards`, a decision that has two different amounts is refused, unless you give
    `event` or `combine="first"`. Rewards that cover only part of the decisions' period, or seem to
    be in another time zone, are refused too, and the error names the option to set. The joined
    log's `totals` equal the Recommender's own totals without its warm starts. They differ only if
    the Recommender lost work, or if an arm left its catalogue and came back.

    Args:
        source: A CSV, Parquet or JSON Lines file or a workbook, perhaps gzipped; a folder, a glob
            or a list of such files; or a pandas, Polars or Arrow frame.
        arm: The column that names the arm. Names stay as typed, so 007 and 7 stay apart.
        reward: The column of the reward, by default "reward". In `rewards` it may be left out,
            and each row is then worth 1.
        propensity: The column of the probability with which the arm was drawn.
        time: The column of the decision's time, as a date or as seconds since 1970.
        position: The column of the slot in a slate.
        segment: The column of the segment.
        restricted: The column that says whether any arm was ruled out.
        rewards: A second source, with a row for each reward: its ticket and its time. A decision
            gets its earliest reward within `window`, or 0, as in a Recommender. If the
            Recommender had `missing="ignore"`, its rows say so in the column "ignore_missing", and
            a decision without a reward is left out instead.
        window: The Recommender's window.
        now: Up to when the rewards were collected; by default, the last time in either source.
            Decisions whose window was still open then are left out, and counted in `open_rows`.
        ticket: The column of the ticket, in both sources.
        reward_time: The column of the time in `rewards`, if its name is not that in `source`.
        arm_type: `int` gives integer arms, and refuses any other name.
        encoding: The files' encoding.
        decimal: "." or ",". Needed only where a file leaves it open, as 1,234 may.
        dayfirst: Whether 01/02/2024 is in February. Needed only where a file leaves it open.
        timezone: The zone of times that state none, such as "Europe/Vienna" or "+05:30".
        time_format: The form of the times in strptime's codes, such as "%Y%m%d", or "%s" for
            seconds since 1970. Needed only for a form that is unusual or leaves the time open.
        sheet: A workbook's sheet. Needed only where several have the columns.
        missing: What a reward that is blank or NA means: "zero", or "ignore" to leave its row out.
            Either leaves out the rows without an arm. Needed only where a source has such rows.
            In a join, it also applies to a decision without a reward, and overrides the column
            "ignore_missing".
        summaries: Whether to "drop" or "keep" a row that may be a total. Needed only where its
            figures leave that open. With "none", no row is taken for a summary.
        combine: The Recommender's option of that name. "first" takes a decision's earliest reward,
            even if it has other amounts too, and "sum" requires every reward to name an event.
        event: The column of `rewards` that names the event, such as an order's number. A
            decision's events add up, and each counts once.
        features: The columns of the context: a list of names, or a pattern such as "x_*". A
            pattern leaves out the columns of the arm, the reward and the other options.
        categorical: The features to read as categories even if they look like numbers, such as
            versions like 1.10. For a policy's log, give its `features.categories`.
        since: From when the rewards were collected. Earlier decisions are left out, and counted in
            `early_rows`. Needed only where the rewards start well after the decisions.
        reward_timezone: The zone of the times in `rewards` that state none, if not `timezone`.
        user: The column that tells users apart, so that `estimate` can allow for those who return.
            "auto" takes a column that is named for people or their visits, such as "user_id" or
            "session", or else one of ids that keep their arm. None says that there is none.
    """
    from satcore.logs._reading.connection import connected, set_zone
    from satcore.logs._reading.rows import first_with_key, read_decisions, read_rows

    options = Options(
        arm_type=arm_type,
        encoding=encoding,
        decimal=decimal,
        dayfirst=dayfirst,
        timezone=timezone,
        time_format=time_format,
        sheet=sheet,
        missing=missing,
        summaries=summaries,
    )
    notes: list[Note] = []
    fields = {
        "arm": Field(arm, "name"),
        "propensity": Field.named("propensity", propensity, "number", "propensity"),
        "restricted": Field.named("restricted", restricted, "number", "restricted"),
        "time": Field.named("time", time, "time", ticket if rewards is None else None),
        "position": Field.named("position", position, "number", ticket),
        "segment": Field.named("segment", segment, "name", ticket),
        IGNORE_MISSING: Field(IGNORE_MISSING, "number", read_if=ticket),
    }
    of_join = window, since, now, reward_time, reward_timezone
    if rewards is None and any(each is not None for each in of_join):
        raise ValueError(
            "window, since, now, reward_time and reward_timezone are for a join, but rewards is "
            "not given"
        )
    if rewards is not None and window is None:
        raise ValueError("a join with rewards needs the Recommender's window")
    _check_combine(combine, event, rewards)
    marked = patterns_of("categorical", categorical or None)
    patterns = patterns_of("features", features)
    if rewards is None:
        fields["reward"] = Field.named("reward", reward, "number", None)
    else:
        fields["ticket"] = Field(ticket, "key")
    request = Request(fields, options, _PROBLEMS, features=patterns, categorical=marked, user=user)
    with connected(timezone) as connection:
        if rewards is None:
            rows = read_decisions(connection, source, request, notes)
            warn(notes)
            return _as_log(rows.columns, rows.names, rows.features)

        collected = Collected(
            check.microseconds("window", window),
            _moment(connection, "since", since),
            _moment(connection, "now", now),
            reward_timezone is not None,
        )
        rows = read_decisions(connection, source, request, notes)
        is_marked = rows.columns.get(IGNORE_MISSING, np.zeros(rows.size)) != 0
        is_sampled = is_marked if missing is None else np.full(rows.size, missing == "ignore")
        if is_sampled.all():  # A blank reward is then no grade, and not a click.
            options = replace(options, missing="ignore")
        click_fields = {
            "ticket": fields["ticket"],
            "time": Field.named(fields["time"].column, reward_time, "time", None),
            "reward": Field("reward", "number", read_if="reward", if_blank=1)
            if reward is None
            else Field(reward, "number"),
        }
        if event is not None:
            click_fields["event"] = Field(event, "key")
        if reward_timezone is not None:
            options = replace(options, timezone=check.text("reward_timezone", reward_timezone))
            set_zone(connection, reward_timezone)
        clicks = read_rows(connection, rewards, Request(click_fields, options), notes)
        events = None if event is None else first_with_key(connection, "event")
        firsts = first_with_key(connection, "ticket")
        joined = join(rows, clicks, firsts, events, combine, collected, is_sampled)
    if (ungraded := joined.left_out["ungraded_rows"]) and not is_marked.any():
        notes.append(_note_ungraded(ungraded, joined.rewards))
    warn([*notes, *map(Note, joined.warnings)])
    columns = {role: column[joined.source_rows] for role, column in rows.columns.items()}
    contexts = {name: column[joined.source_rows] for name, column in rows.features.items()}
    log = _as_log({**columns, "reward": joined.rewards}, rows.names, contexts)
    left_out: Mapping[str, Any] = joined.left_out
    return replace(log, source_rows=joined.source_rows, **left_out)


def read_feature_table(
    source: Source, patterns: Sequence[str], categorical: Sequence[str], options: Options
) -> tuple[dict[str, NDArray[Any]], list[Note]]:
    """Read some columns as features, and give them with the notes."""
    from satcore.logs._reading.connection import connected
    from satcore.logs._reading.rows import read_decisions

    notes: list[Note] = []
    with connected(options.timezone) as connection:
        request = Request({}, options, features=tuple(patterns), categorical=tuple(categorical))
        return read_decisions(connection, source, request, notes).features, notes


def _note_ungraded(rows: int, rewards: NDArray[np.float64]) -> Note:
    """Report the decisions that the option alone has left out, unless the rewards are clicks."""
    if (rewards == 1).all():
        raise ValueError(
            f"every reward is 1, and missing='ignore' would leave out the {rows:,} decisions "
            "without one: if those are misses, give missing='zero'"
        )
    return Note(f"left out {counted(rows, 'decision')} without a reward")


def _check_combine(combine: object, event: str | None, rewards: Source | None) -> None:
    if combine is not None and check.one_of("combine", combine, ("first", "sum")) == "first":
        if event is not None:
            raise ValueError("event is for adding up a decision's rewards: leave combine out")
    elif rewards is None and (combine or event) is not None:
        raise ValueError("combine='sum' and event are for a join, but rewards is not given")
    elif combine == "sum" and event is None:
        raise ValueError(
            "combine='sum' needs event, the column that names each reward's event, so that a "
            "repeat counts only once"
        )


def _moment(connection: "Connection", name: str, time: object) -> int | None:
    if time is None:
        return None
    if isinstance(time, datetime):
        ((micros,),) = connection.execute("SELECT epoch_us(?::TIMESTAMPTZ)", [str(time)]).fetchall()
        return int(micros)
    return round(check.real(f"{name}, in seconds,", time, -1e11, 1e11) * 1e6)


def _as_log(
    columns: Mapping[str, NDArray[Any]],
    names: Mapping[str, tuple[Any, ...]],
    features: Mapping[str, NDArray[Any]],
) -> Log[int | str]:
    return Log(
        arms=names["arm"],
        arm_indices=columns["arm"],
        rewards=columns["reward"],
        propensities=columns.get("propensity"),
        times=columns["time"] / 1e6 if "time" in columns else None,
        positions=columns["position"].astype(np.int64) if "position" in columns else None,
        restricted=columns["restricted"] != 0 if "restricted" in columns else None,
        segments=names.get("segment", ("",)),
        segment_indices=columns.get("segment"),
        features=features or None,
        users=columns.get("user"),
    )
