"""`satcore verdict`: judge a test from its export."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from satcore import _checks as check
from satcore import bandits
from satcore._text import table
from satcore.bandits import Verdict
from satcore.bandits._thresholds import checked_slack
from satcore.bandits._verdict.record import rounded_chance
from satcore.cli import _counts, _output
from satcore.cli._options import (
    ArmColumns,
    AsJson,
    Control,
    DecimalMark,
    Encoding,
    Family,
    RewardCap,
    Sales,
    Sheet,
    Squares,
    Top,
    Trials,
)
from satcore.cli._output import finite_or_none
from satcore.logs._totals import ColumnNames


def verdict(
    files: Annotated[list[Path], Argument(help="Counts or a log, in one file or several.")],
    *,
    arm: Annotated[str, Option(help="The column that names the arm.")] = "arm",
    count: Trials = None,
    reward: Annotated[str, Option(help="The column of successes, or of revenue.")] = "reward",
    control: Control = None,
    slack: Annotated[
        float, Option(help="The share by which the leader may fall short of the best arm.")
    ] = 0.1,
    confidence: Annotated[float, Option(help="That of the advice and of the proof.")] = 0.95,
    family: Family = "bernoulli",
    nonzero: Sales = None,
    squares: Squares = None,
    reward_cap: RewardCap = None,
    top: Top = 20,
    plot: Annotated[Path | None, Option(help="Draw the verdict into this image file.")] = None,
    encoding: Encoding = "utf-8",
    decimal: DecimalMark = None,
    columns: ArmColumns = None,
    sheet: Sheet = None,
    as_json: AsJson = False,
) -> None:
    """Say whether a test can stop, and whether its leader beats the control.

    Rows that name the same arm add up, so it assumes steady rates or a steady split of the traffic.
    """
    kind, slack = _counts.checked_family(family), checked_slack(slack)
    check.confidence(confidence)
    check.whole("--top", top, 0)
    if plot is not None:
        _output.prepare_plot(plot)
    sums = _counts.read_counts(
        files,
        _counts.without_defaults(ColumnNames(arm, count, reward, nonzero, squares), columns),
        columns=columns,
        sheet=sheet,
        encoding=encoding,
        decimal=decimal,
        family=kind,
        reward_cap=reward_cap,
        find_first_arm=control is None,
    )
    chosen = _counts.control_in(sums, control) if len(sums.totals.arms) > 1 else None
    found = bandits.verdict(sums.totals, chosen, slack, confidence, family=kind)
    if as_json:
        _output.print_json({**document(found), **_counts.document(sums, kind)})
    else:
        print(f"{_counts.describe(sums, kind)}\n\n{arm_table(found, top)}\n")
        print(_output.paragraph(str(found)))
    if plot is not None:
        _output.save_plot(found.plot(), plot)


def document(found: Verdict[int | str]) -> dict[str, object]:
    """Give a verdict for JSON, in which a number that is not finite is null."""
    return {
        "leader": found.leader,
        "control": found.control,
        "done": found.done,
        "beats_control": found.beats_control,
        "lift": finite_or_none(found.lift),
        "lift_interval": [finite_or_none(bound) for bound in found.lift_interval],
        "expected_loss": finite_or_none(found.expected_loss),
        "chance_within_slack": found.chance_within_slack,
        "chance_best": dict(found.chance_best),
        "slack": found.slack,
        "confidence": found.confidence,
        "shipped": found.shipped,
        "text": str(found),
        "arms": [
            {
                "arm": arm,
                "count": count,
                "mean": finite_or_none(found.means[arm]),
                "interval": found.intervals[arm],
            }
            for arm, count in found.counts.items()
        ],
    }


def arm_table(found: Verdict[int | str], top: int) -> str:
    """List the control, and then the arms that are likeliest to be best."""
    ranked = sorted(found.counts, key=lambda arm: (arm != found.control, -found.chance_best[arm]))
    shown, form = ranked[: top or None], ".3g" if found.family == "revenue" else ".2%"
    interval = f"{100 * found.confidence:g}% credible interval"
    rows = [["Arm", "Views", "Mean", interval, "Chance of being best"]]
    for arm in shown:
        low, high = found.intervals[arm]
        figures = [f"{found.means[arm]:{form}}", f"{low:{form}} to {high:{form}}"]
        rows.append(
            [
                f"{arm} (control)" if arm == found.control else str(arm),
                f"{found.counts[arm]:,.0f}",
                *(figures if found.counts[arm] and found.leader is not None else ["", ""]),
                rounded_chance(found.chance_best[arm]),
            ]
        )
    if rest := len(ranked) - len(shown):
        rows.append([f"({rest:,} more: see --top)", "", "", "", ""])
    return table(rows)
