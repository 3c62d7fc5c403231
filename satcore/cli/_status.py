"""`satcore status`: what a live deployment has learned."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated

import numpy as np
from typer import Argument, Option

from satcore import _checks as check
from satcore._text import printable, table, utc_text
from satcore.bandits import AboveControl, Verdict, WithinBest
from satcore.bandits._thresholds import encode_threshold
from satcore.cli import _verdict
from satcore.cli._output import finite_or_none, paragraph, print_json
from satcore.logs._reading.notes import counted
from satcore.serving import SegmentStatus, read


def status(
    store: Annotated[str, Argument(help="The store's URL.", envvar="SATCORE_STORE")],
    *,
    name: Annotated[str, Option(help="The deployment's name.")] = "default",
    segment: Annotated[list[str] | None, Option(help="Repeatable. By default, all.")] = None,
    top: Annotated[
        int, Option(help="The arms in each table: the leader, then by share. 0 is all.")
    ] = 20,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every arm.")] = False,
) -> None:
    """Show each segment's state, leader, traffic shares and mean reward served. It only reads.

    For the tests of Experiments, it shows each one's verdict.
    """
    check.whole("--top", top, 0)
    deployment = read(store, name=name)
    if unknown := set(segment or ()) - set(deployment.segments):
        raise ValueError(f"the deployment {name!r} has no segment {min(unknown)!r}")
    segments: list[tuple[str | None, SegmentStatus[int | str]]] = [
        (each, deployment.status(each))
        for each in deployment.segments
        if not segment or each in segment
    ]
    if not segment:
        unnamed = [key for key, stats in deployment._replica.segments.items() if stats.name is None]
        segments += [(None, deployment._status(key, 0.95)) for key in unnamed]
    settings = deployment._replica.settings
    ids = [each for each, _ in segments if settings.experiments and each is not None]
    verdicts: dict[str | None, Verdict[str]] = {each: deployment.verdict(each) for each in ids}
    if as_json:
        print_json(
            {
                "name": name,
                "policy": settings.rule,
                "window": settings.window / 1e6,
                "half_life": settings.half_life and settings.half_life / 1e6,
                "segments": [_document(*each, verdicts.get(each[0])) for each in segments],
            }
        )
        return
    decay = f", half-life {settings.half_life / 1e6:,.15g} s" if settings.half_life else ""
    size = (
        counted(len(deployment.segments), "test")
        if settings.experiments
        else f"{len(deployment.arms):,} arms"
    )
    print(
        printable(f"Deployment {name!r}: {settings.rule} on {size}, ")
        + f"window {settings.window / 1e6:,.15g} s{decay}."
    )
    for each, found in segments:
        if each in verdicts:
            words = paragraph(printable(f"Test {each!r}: ") + str(verdicts[each]))
            words = "\n".join([words, *_lately(found)]) if found.last_change else words
            print(f"\n{words}\n\n{_verdict.arm_table(verdicts[each], top)}")
        else:
            print(f"\n{_description(each, found)}\n\n{_arm_table(found, top)}")
    if not segments:
        print("No decision has been synced yet.")


def _document(
    segment: str | None, status: SegmentStatus[int | str], verdict: Verdict[str] | None
) -> dict[str, object]:
    rule = status.threshold_rule
    columns = {
        "share": status.shares,
        "count": status.counts,
        "mean": status.means,
        "lower": status.lower,
        "upper": status.upper,
    }
    return {
        "segment": segment,
        "state": status.state,
        "threshold": None if status.threshold is None else finite_or_none(status.threshold),
        "threshold_rule": None if rule is None else encode_threshold(rule),
        "leader": status.leader,
        "open_decisions": status.open_decisions,
        "served_count": status.served_count,
        "served_mean": finite_or_none(status.served_mean),
        "served_interval": [finite_or_none(bound) for bound in status.served_interval],
        "recent_count": status.recent_count,
        "recent_mean": finite_or_none(status.recent_mean),
        "recent_interval": [finite_or_none(bound) for bound in status.recent_interval],
        "last_change": status.last_change and asdict(status.last_change),
        "arms": [
            {"arm": arm, **{key: finite_or_none(column[i]) for key, column in columns.items()}}
            for i, arm in enumerate(status.arms)
        ],
        **({} if verdict is None else {"verdict": _verdict.document(verdict)}),
    }


def _description(segment: str | None, status: SegmentStatus[int | str]) -> str:
    titles = {"": "The default segment", None: "A segment known only from its rewards"}
    state = f"{status.state} at threshold {_threshold(status)}; " if status.state else ""
    leader = "no leader yet" if status.leader is None else f"the leader is {status.leader!r}"
    served = "No decision has closed"
    if not math.isnan(status.served_mean):
        served = (
            f"Mean reward served {status.served_mean:.4g} ({_range(*status.served_interval)}) "
            f"over {status.served_count:,.0f} closed decisions"
        )
    heading = printable(f"{titles.get(segment, f'Segment {segment!r}')}: {state}{leader}.")
    return "\n".join([heading, f"{served}; {status.open_decisions:,} open.", *_lately(status)])


def _lately(status: SegmentStatus[int | str]) -> Iterator[str]:
    """Give a sentence on the recent mean, and one on the last change, if there are such."""
    if 0 < status.recent_count < status.served_count * 0.999:
        yield (
            f"Over the last {status.recent_count:,.0f} it is {status.recent_mean:.4g} "
            f"({_range(*status.recent_interval)})."
        )
    if (change := status.last_change) is not None:
        arm = "an arm that is gone" if change.arm is None else repr(change.arm)
        yield printable(
            f"Change {change.number:,} was found at {utc_text(change.at)}: the mean of {arm} "
            f"went from {change.before:.3g} to about {change.after:.3g}."
        )


def _threshold(status: SegmentStatus[int | str]) -> str:
    rule, level = status.threshold_rule, status.threshold
    if isinstance(rule, WithinBest):
        words = f"within {100 * rule.slack:g}% of the best"
    elif isinstance(rule, AboveControl):
        words = f"{100 * rule.margin:g}% above {rule.control!r}"
    else:
        return f"{level:g}"
    return words if level is None or math.isnan(level) else f"{level:.4g} ({words})"


def _range(lower: float, upper: float) -> str:
    return f"{lower:.3g} to {upper:.3g}"


def _arm_table(status: SegmentStatus[int | str], top: int) -> str:
    order = np.lexsort((-status.shares, np.array([arm != status.leader for arm in status.arms])))
    shown, rest = np.split(order, [top or len(order)])
    rows = [["Arm", "Share", "Count", "Mean", "95% interval"]]
    for i in shown:
        figures = [f"{status.means[i]:.4g}", _range(status.lower[i], status.upper[i])]
        rows.append(
            [str(status.arms[i]), f"{status.shares[i]:.1%}", f"{status.counts[i]:,.0f}"]
            + (figures if status.counts[i] >= 1 else ["", ""])
        )
    if len(rest):
        share, count = status.shares[rest].sum(), status.counts[rest].sum()
        rows.append([f"({len(rest):,} more: see --top)", f"{share:.1%}", f"{count:,.0f}", "", ""])
    return table(rows)
