"""The memory and the time of `satcore status` and `satcore report`, on a large catalogue."""

import os
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

import satcore as sc
from bench.common import in_fresh_process, peak_mib, show, verdict
from bench.live import Clock, sqlite_store
from satcore import cli
from satcore.serving import Recommender

SEGMENTS, DECISIONS = 1000, 20  # the second in each segment
MOST_MIB = 300


def deploy(url: str, arms: int) -> None:
    policy, clock = sc.SatThompson(arms, 0.02), Clock()
    with Recommender(policy, store=url, window=60, clock=clock, seed=0) as recommender:
        for segment in map(str, range(SEGMENTS)):
            decisions = [recommender.decide(segment) for _ in range(DECISIONS)]
            recommender.reward(decisions[0].ticket)
        clock.time += 60


def command_cost(*arguments: str) -> tuple[float, float]:
    """Give the seconds and the process's peak MiB. The output is discarded."""
    sys.argv, start = ["satcore", *arguments], time.perf_counter()
    with Path(os.devnull).open("w", encoding="utf-8") as sink, redirect_stdout(sink):
        try:
            cli.main()
        except SystemExit as stop:
            if stop.code:
                raise
    return time.perf_counter() - start, peak_mib()


def main() -> None:
    rows = [["Command", "Arms", "Seconds", "Peak MiB", "Goal"]]
    for arms in (1000, 100_000):
        with sqlite_store() as store:
            deploy(store.url, arms)
            page = Path(store.url.removeprefix("sqlite:///")).with_suffix(".html")
            for command in ("status", "status --details", "status --json", "report"):
                out = ["--out", str(page)] if command == "report" else []
                seconds, peak = in_fresh_process(command_cost, *command.split(), store.url, *out)
                goal = verdict(f"{MOST_MIB} MiB", peak <= MOST_MIB)
                rows.append([command, f"{arms:,}", f"{seconds:.1f}", f"{peak:.0f}", goal])
    show(f"Reading {SEGMENTS:,} segments, each with {DECISIONS} decisions", rows)
