"""`satcore estimate`: a policy's value, from a log."""

import json
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal, cast

import numpy as np
from typer import Argument, Option

from satcore import _state, contextual, logs
from satcore._stats.metrics import unit_of
from satcore._text import table
from satcore.bandits import Policy, load
from satcore.cli import _options, _output
from satcore.contextual import ContextualPolicy, Features
from satcore.logs._estimate import Method
from satcore.logs._log import omissions
from satcore.logs._reading.notes import counted
from satcore.logs._reading.request import AUTO, Decimal, Missing, Summaries
from satcore.logs._values import values_by_row, values_for

_TARGET_HELP = (
    "uniform; or ARM=PROBABILITY, repeatable; or a JSON file that maps arms to probabilities, or "
    "segments to such maps, or that lists each row's probability."
)
_VALUES_HELP = (
    "What each reward is multiplied by: auto for the values of --policy, if it has any; none; or "
    "a saved policy's file, for its values."
)


def estimate(
    files: Annotated[list[Path], Argument(help="The log, in one file or several.")],
    *,
    target: Annotated[list[str] | None, Option(help=_TARGET_HELP)] = None,
    policy: Annotated[
        Path | None, Option(help="A saved policy, plain or contextual, as the target.")
    ] = None,
    values: Annotated[str, Option(help=_VALUES_HELP)] = "auto",
    method: Annotated[
        list[str] | None, Option(help="Repeatable: ipw, snipw, dm or dr. By default, all but dm.")
    ] = None,
    unrestricted: Annotated[
        bool,
        Option("--unrestricted", help="Judge only the rows on which every arm could be shown."),
    ] = False,
    arm: _options.Arm = "arm",
    reward: Annotated[str | None, Option(help="The column of rewards, if not 'reward'.")] = None,
    propensity: Annotated[
        str | None, Option(help="The column of the arm's chance to be shown, if not 'propensity'.")
    ] = None,
    time: Annotated[str | None, Option(help="The column of the decision's time.")] = None,
    position: Annotated[str | None, Option(help="The column of the slot in a slate.")] = None,
    segment: Annotated[str | None, Option(help="The column of the segment.")] = None,
    restricted: Annotated[
        str | None,
        Option(help="The column that says whether any arm was ruled out, if not 'restricted'."),
    ] = None,
    rewards: Annotated[
        list[Path] | None, Option(help="Repeatable: a Recommender's clicks, to join by ticket.")
    ] = None,
    window: Annotated[float | None, Option(help="That Recommender's window, in seconds.")] = None,
    now: Annotated[
        float | None, Option(help="Up to when clicks were collected, in seconds since 1970.")
    ] = None,
    since: Annotated[
        float | None, Option(help="From when clicks were collected, in seconds since 1970.")
    ] = None,
    reward_timezone: Annotated[
        str | None, Option(help="The zone of the clicks' times, if not --timezone.")
    ] = None,
    ticket: Annotated[str, Option(help="The column of the ticket, in both logs.")] = "ticket",
    confidence: Annotated[float, Option(help="The confidence level of the intervals.")] = 0.95,
    encoding: _options.Encoding = "utf-8",
    decimal: _options.DecimalMark = None,
    dayfirst: Annotated[
        bool | None, Option("--dayfirst/--monthfirst", help="The order in dates, if in doubt.")
    ] = None,
    timezone: Annotated[str, Option(help="The zone of times that state none.")] = "UTC",
    time_format: Annotated[
        str | None, Option(help="The form of the times, such as %Y%m%d, if in doubt.")
    ] = None,
    sheet: _options.Sheet = None,
    missing: _options.MissingCells = None,
    summaries: _options.SummaryRows = None,
    combine: Annotated[
        str | None, Option(help="first for only the earliest reward; sum if each needs an event.")
    ] = None,
    event: Annotated[
        str | None, Option(help="The column that names a reward's event. Events add up.")
    ] = None,
    user: _options.User = AUTO,
    as_json: _options.AsJson = False,
) -> None:
    """Estimate the mean reward that a fixed policy would have had on a log's traffic.

    Without --target or --policy, that is the uniform policy over the log's arms.
    """
    if target and policy is not None:
        raise ValueError("give --target or --policy, not both")
    chosen = _load(policy) if policy is not None else _read_target(target or ["uniform"])
    named = _read_values(values, chosen)
    features = chosen.features if isinstance(chosen, ContextualPolicy) else Features(0)
    with warnings.catch_warnings(record=True) as caught, _output.reading():
        warnings.simplefilter("always", logs.LogWarning)
        log: logs.Log[int | str] = logs.read(
            files,
            arm=arm,
            reward=reward,
            propensity=propensity,
            time=time,
            position=position,
            segment=segment,
            restricted=restricted,
            rewards=rewards or None,
            window=window,
            now=now,
            since=since,
            reward_timezone=reward_timezone,
            ticket=ticket,
            arm_type=type(chosen.arms[0]) if isinstance(chosen, Policy | ContextualPolicy) else str,
            categorical=features.categories,
            features=features.names or None,
            encoding=encoding,
            decimal=cast("Decimal | None", decimal),
            dayfirst=dayfirst,
            timezone=timezone,
            time_format=time_format,
            sheet=sheet,
            missing=cast("Missing | None", missing),
            summaries=cast("Summaries | None", summaries),
            combine=cast('Literal["first", "sum"] | None', combine),
            event=event,
            user=_options.column_or_none(user),
        )
        notes, rows_read = [f"left out {omissions(log)}"] if omissions(log) else [], len(log)
        if unrestricted and len(log := log.unrestricted()) < rows_read:
            notes.append(f"left out {counted(rows_read - len(log), 'restricted row')}")
        if uniform := chosen is None:
            chosen = dict.fromkeys(log.arms, 1 / len(log.arms))
        methods = method or ["ipw", "snipw", *([] if isinstance(chosen, list) else ["dr"])]
        # The log's arms may have been read as text, where the policy with the values has numbers.
        worths = None if named is None else {e: named[str(e)] for e in log.arms if str(e) in named}
        try:
            estimates = [
                logs.estimate(
                    log, chosen, cast("Method", each), values=worths, confidence=confidence
                )
                for each in methods
            ]
        except TypeError as error:  # of a value in the JSON file
            raise ValueError(str(error)) from None
    for note in dict.fromkeys([*notes, *(str(warning.message) for warning in caught)]):
        _output.note(note)
    logged, summary = _logged_mean(log, worths)
    if as_json:
        found = {"unit": unit_of(worths), "estimates": [asdict(each) for each in estimates]}
        _output.print_json({"rows": len(log), "logged_mean": logged, **found})
        return
    print(f"The log has {len(log):,} rows and {len(log.arms):,} arms; {summary}.")
    unit = "" if worths is None else f", in {unit_of(worths)}"
    print(f"The {'uniform policy' if uniform else 'target'} would have had{unit}:\n")
    print(_table(estimates, confidence))


def _read_values(option: str, target: object) -> dict[str, float] | None:
    """Read --values, and give them by the arms' names. None stands for the reward itself."""
    if option == "none":
        return None
    values = values_for(target if option == "auto" else _load(Path(option)), "auto")
    if values is None and option != "auto":
        raise ValueError(f"--values takes a saved policy with values, but {option!r} has none")
    return None if values is None else {str(arm): value for arm, value in values.items()}


def _logged_mean(
    log: logs.Log[int | str], values: dict[int | str, float] | None
) -> tuple[float | None, str]:
    """Give the log's own mean in the unit of the estimates, if that is known, and say it."""
    if values is None:
        return (mean := float(log.rewards.mean())), f"its mean is {mean:.4g}"
    subject = f"its mean {unit_of(values)}"
    for place in np.unique(log.arm_indices[log.rewards != 0]).tolist():
        if log.arms[place] not in values:
            return None, f"{subject} is unknown, since {log.arms[place]!r} has no value"
    mean = float(np.mean(log.rewards * values_by_row(log, values)))
    return mean, f"{subject} is {mean:.4g}"


def _table(estimates: list[logs.Estimate], confidence: float) -> str:
    rows = [["Method", "Value", f"{100 * confidence:g}% interval", "Effective size"]]
    for each in estimates:
        interval = "{:.4g} to {:.4g}".format(*each.interval)
        rows.append([each.method, f"{each.value:.4g}", interval, f"{each.effective_size:,.1f}"])
    return table(rows)


def _load(path: Path) -> Policy[int | str] | ContextualPolicy[int | str]:
    """Read a saved policy of either kind."""
    with _state.loading(repr(str(path))):
        kind = _state.kind_of(path)
    return contextual.load(path) if kind == ContextualPolicy._KIND else load(path)


def _read_target(texts: list[str]) -> dict[int | str, float] | list[float] | None:
    """Read --target. None stands for the uniform policy."""
    if texts == ["uniform"]:
        return None
    try:
        if len(texts) == 1 and texts[0].lower().endswith(".json"):
            return cast("list[float]", json.loads(Path(texts[0]).read_bytes()))
        pairs = [text.rsplit("=", 1) for text in texts]
        return {arm: float(probability) for arm, probability in pairs}
    except RecursionError:
        raise ValueError(f"{texts[0]}: its JSON is nested too deeply to be a target") from None
    except ValueError as error:
        cause = f" ({error})" if isinstance(error, json.JSONDecodeError) else ""
        raise ValueError(
            f"--target takes uniform, ARM=PROBABILITY or FILE.json, not {' '.join(texts)!r}{cause}"
        ) from None
