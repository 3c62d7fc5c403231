"""`satcore status`: what a live deployment has learned."""

import math
from contextlib import closing
from dataclasses import asdict
from typing import Annotated

import numpy as np
from typer import Option

from satcore import _checks as check
from satcore._text import printable, table
from satcore.bandits._thresholds import encode_threshold
from satcore.cli import _verdict_output
from satcore.cli._options import DeploymentName, Segments, StoreURL
from satcore.cli._output import paragraph, print_json
from satcore.cli._segments import Segment, by_urgency, heading, interval_text, segments_of
from satcore.serving import SegmentStatus
from satcore.serving._deployment import read_from
from satcore.serving._stores import store_at

_MOST_IN_DETAIL = 3  # segments, unless more are asked for
_LONGEST_CELL = 40


def status(
    store: StoreURL,
    *,
    name: DeploymentName = "default",
    segment: Segments = None,
    top: Annotated[
        int, Option(help="The arms in each table: the leader, then by share. 0 is all.")
    ] = 20,
    details: Annotated[
        bool, Option("--details", help="Show every segment's arms, however many there are.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every arm.")] = False,
) -> None:
    """Show a line for each segment or test, those that need attention first. It only reads.

    For a few segments, or those named by --segment, it also shows the arms, and a test's verdict.
    """
    check.whole("--top", top, 0)
    with closing(store_at(store, name)) as opened:
        deployment, names = read_from(opened, name), sorted(opened.deployments())
    segments, settings = segments_of(deployment, segment), deployment._replica.settings
    if as_json:
        print_json(
            {
                "name": name,
                "deployments": names,
                "policy": settings.rule,
                "window": settings.window / 1e6,
                "half_life": settings.half_life and settings.half_life / 1e6,
                "segments": [_document(each) for each in segments],
            }
        )
        return
    print(printable(f"Deployments in this store: {', '.join(map(repr, names))}."))
    print(heading(deployment))
    if not segments:
        print("No decision has been synced yet.")
        return
    segments = by_urgency(segments)
    print(f"\n{_overview(segments, 'Test' if settings.kind == 'tests' else 'Segment')}")
    if not (details or segment or len(segments) <= _MOST_IN_DETAIL):
        print("\nFor the arms, give --segment NAME or --details.")
        return
    for each in segments:
        words = each.sentences()
        if each.verdict is None:
            print("", *words, "", _arm_table(each.status, top), sep="\n")
        else:
            print(
                "",
                *map(paragraph, words),
                "",
                _verdict_output.arm_table(each.verdict, top),
                sep="\n",
            )


def _overview(segments: list[Segment], kind: str) -> str:
    rows = [[kind, "Attention", "State", "Leader", "Closed", "Mean served", "Lately"]]
    for each in segments:
        leader, found = "" if each.leader is None else str(each.leader), each.status
        if len(leader) > _LONGEST_CELL:
            leader = leader[: _LONGEST_CELL - 3] + "..."
        means = (
            "" if math.isnan(x) else f"{x:.4g}" for x in (found.served_mean, found.recent_mean)
        )
        words = each.label, each.concern or "", each.state, leader
        rows.append([*words, f"{found.served_count:,.0f}", *means])
    return table(rows, text_columns=4)


def _document(segment: Segment) -> dict[str, object]:
    status, verdict, rule = segment.status, segment.verdict, segment.status.threshold_rule
    columns = {
        "share": status.shares,
        "count": status.counts,
        "mean": status.means,
        "lower": status.lower,
        "upper": status.upper,
    }
    return {
        "segment": segment.name,
        "attention": segment.concern,
        "state": status.state,
        "threshold": status.threshold,
        "threshold_rule": None if rule is None else encode_threshold(rule),
        "leader": status.leader,
        "open_decisions": status.open_decisions,
        "served_count": status.served_count,
        "served_mean": status.served_mean,
        "served_interval": list(status.served_interval),
        "served_weight": status.served_weight,
        "recent_count": status.recent_count,
        "recent_mean": status.recent_mean,
        "recent_interval": list(status.recent_interval),
        "last_change": status.last_change and asdict(status.last_change),
        "arms": [
            {"arm": arm, **{key: column[i] for key, column in columns.items()}}
            for i, arm in enumerate(status.arms)
        ],
        **({} if verdict is None else {"verdict": _verdict_output.document(verdict)}),
    }


def _arm_table(status: SegmentStatus[int | str], top: int) -> str:
    order = np.lexsort((-status.shares, np.array([arm != status.leader for arm in status.arms])))
    shown, rest = np.split(order, [top or len(order)])
    rows = [["Arm", "Share", "Count", "Mean", "95% interval"]]
    for i in shown:
        figures = [f"{status.means[i]:.4g}", interval_text(status.lower[i], status.upper[i])]
        rows.append(
            [str(status.arms[i]), f"{status.shares[i]:.1%}", f"{status.counts[i]:,.0f}"]
            + (figures if status.counts[i] >= 1 else ["", ""])
        )
    if len(rest):
        share, count = status.shares[rest].sum(), status.counts[rest].sum()
        rows.append([f"({len(rest):,} more: see --top)", f"{share:.1%}", f"{count:,.0f}", "", ""])
    return table(rows)
