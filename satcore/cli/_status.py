"""`satcore status`: what a live deployment has learned."""

import json
import math
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from itertools import pairwise
from textwrap import indent
from typing import Annotated

import numpy as np
from typer import Option

from satcore import _checks as check
from satcore._text import printable, table
from satcore.bandits import AtMost
from satcore.bandits._thresholds import encode_threshold
from satcore.cli import _verdict_output
from satcore.cli._numbers import interval_text, number_text
from satcore.cli._options import DeploymentName, Segments, StoreURL
from satcore.cli._output import json_text, paragraph
from satcore.cli._segments import (
    Segment,
    arm_columns,
    busiest_first,
    by_urgency,
    heading,
    segments_of,
)
from satcore.serving import Deployment, SegmentStatus
from satcore.serving._deployment import read_from
from satcore.serving._stores import store_at

_MOST_IN_DETAIL = 3  # segments, unless more are asked for
_LONGEST_CELL = 40

# An arm in the JSON document, indented as `json_text` would.
_BEFORE_LABEL = """
        {
          "arm": """
_AFTER_LABEL = """,
          "share": {},
          "count": {},
          "mean": {},
          "lower": {},
          "upper": {}
        }}"""
_ARMS_IN_PIECE = 1000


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
        head = {
            "name": name,
            "deployments": names,
            "policy": settings.rule,
            "window": settings.window / 1e6,
            "wait": deployment._replica.head.wait / 1e6,
            "half_life": settings.half_life and settings.half_life / 1e6,
        }
        sys.stdout.writelines(_json_pieces(head, deployment, segments))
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
            found = deployment._status(deployment._excerpt(each.key, top or each.size))
            print("", *words, "", _arm_table(found, each, top), sep="\n")
        else:
            print(
                "",
                *map(paragraph, words),
                "",
                _verdict_output.arm_table(each.verdict, top),
                sep="\n",
            )


def _overview(segments: list[Segment], kind: str) -> str:
    more = list(segments[0].spending) or ["Lately"]  # A router keeps no recent mean.
    lifts = ["Lift", "95% interval"] * (kind == "Test")
    titles = kind, "Attention", "State", segments[0].leader_title
    rows = [[*titles, "Closed", "Mean served", *more, *lifts]]
    for each in segments:
        leader, found = "" if each.leader is None else str(each.leader), each.status
        if len(leader) > _LONGEST_CELL:
            leader = leader[: _LONGEST_CELL - 3] + "..."
        mean, lately = number_text(found.served_mean, 4), number_text(found.recent_mean, 4)
        words = each.label, each.concern or "", each.state, leader
        rows.append([*words, f"{each.closed:,.0f}", mean, *(each.spending.values() or [lately])])
        rows[-1] += each.lift[: len(lifts)]
    return table(rows, text_columns=4)


def _json_pieces(
    head: dict[str, object], deployment: Deployment, segments: list[Segment]
) -> Iterator[str]:
    """Give the text of the document piece by piece, since all its arms may not fit in memory."""
    before, after = _around({**head, "segments": []}, "segments", "")
    yield before
    catalogue = list(map(json.dumps, deployment.arms))
    for number, segment in enumerate(segments):
        status = deployment._status(deployment._excerpt(segment.key, segment.size))
        start, end = _around(_document(segment, status), "arms", " " * 4)
        yield f"{',' * bool(number)}\n{start}"
        yield from _json_arms(status, catalogue or list(map(json.dumps, status.arms)))
        yield f"\n      {end}"
    yield "\n  " * bool(segments) + after + "\n"


def _around(document: dict[str, object], key: str, margin: str) -> tuple[str, str]:
    """Indent a document's text, and cut it inside the empty list that it has under that key."""
    opening = f'\n{margin}  "{key}": ['
    before, _, after = indent(json_text(document), margin).partition(opening)
    return before + opening, after


def _json_arms(status: SegmentStatus[int | str], labels: list[str]) -> Iterator[str]:
    """Give the text of the arms. Neighbours with the same figures have them formatted only once."""
    rows = np.column_stack([status.shares, status.counts, status.means, status.lower, status.upper])
    bits = rows.view(np.uint64)  # These compare equal even for NaN.
    starts = np.flatnonzero(np.append(True, (bits[1:] != bits[:-1]).any(axis=1)))
    for start, end in pairwise([*starts.tolist(), len(rows)]):
        figures = (repr(x) if math.isfinite(x) else "null" for x in rows[start].tolist())
        rest = _AFTER_LABEL.format(*figures)
        for first in range(start, end, _ARMS_IN_PIECE):
            some = labels[first : min(first + _ARMS_IN_PIECE, end)]
            yield "," * bool(first) + _BEFORE_LABEL + f"{rest},{_BEFORE_LABEL}".join(some) + rest


def _document(segment: Segment, status: SegmentStatus[int | str]) -> dict[str, object]:
    """Describe a segment, with an empty list in the place of its arms."""
    verdict, rule, values = segment.verdict, status.threshold_rule, segment.values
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
        **_promises(status),
        **({} if values is None else {"values": [values[arm] for arm in status.arms]}),
        "arms": [],
        **({} if verdict is None else {"verdict": _verdict_output.document(verdict)}),
    }


def _promises(status: SegmentStatus[int | str]) -> dict[str, object]:
    """Describe any limits and any promise. Their lists are in the order of the arms."""
    found: dict[str, object] = {}
    if status.limits:
        found["limits"] = {
            name: {
                "at_most" if isinstance(each.limit, AtMost) else "at_least": each.limit.level,
                **{key: getattr(each, key) for key in ("state", "count", "mean", "interval")},
            }
            for name, each in status.limits.items()
        }
    if status.mix is not None and status.costs is not None:
        names = "promise", "requests", "mean_cost", "price", "best_arm", "saving"
        found |= {name: getattr(status, name) for name in names}
        found |= {"mix": status.mix.tolist(), "costs": status.costs.tolist()}
    return found


def _arm_table(status: SegmentStatus[int | str], segment: Segment, top: int) -> str:
    """Tabulate a segment's first `top` arms. Those that the status leaves out have no traffic."""
    size = segment.size
    shown, rest = np.split(busiest_first(status, segment.leader), [top or size])
    columns = arm_columns(status, segment.values)
    rows = [["Arm", "Share", "Count", "Mean", "95% interval", *columns]]
    for i in shown:
        figures = [number_text(status.means[i], 4), interval_text(status.lower[i], status.upper[i])]
        rows.append(
            [str(status.arms[i]), f"{status.shares[i]:.1%}", f"{status.counts[i]:,.0f}"]
            + (figures if status.counts[i] >= 1 else ["", ""])
            + [cell(i) for cell in columns.values()]
        )
    if more := size - len(shown):
        share, count = status.shares[rest].sum(), status.counts[rest].sum()
        rows.append([f"({more:,} more: see --top)", f"{share:.1%}", f"{count:,.0f}", "", ""])
        rows[-1] += [""] * len(columns)
    return table(rows)
