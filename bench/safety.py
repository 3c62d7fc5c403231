"""Whether memory stays flat over 10,000,000 calls, and what importing costs."""

import compileall
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

import satcore as sc
from bench.common import arm_names, medians, show, verdict
from satcore import mdp
from satcore.serving import Recommender

CALLS = 10_000_000


def growth_mib(calls: list[Callable[[int], object]]) -> float:
    """After a warm-up. Each call makes new objects, so that a leaked reference shows."""
    sizes = []
    for rounds in (20_000, CALLS // len(calls)):
        for i in range(rounds):
            for call in calls:
                with suppress(ValueError, KeyError, TypeError):
                    call(i + 1000)
        sizes.append(psutil.Process().memory_info().rss)
    return float(sizes[1] - sizes[0]) / 2**20


def import_seconds(module: str, _seed: int) -> float:
    code = f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(4))


def main() -> None:
    policy, learner = sc.SatThompson(arm_names(20), 0.8), mdp.UCRL2(6, 2)
    recommender = Recommender(policy, window=60, queue_limit=1000, sync_every=None)
    work: dict[str, list[Callable[[int], object]]] = {
        "Policy": [
            lambda i: policy.update(policy.select(), i % 3 / 2),
            lambda i: policy.slate(2, among=[f"item-{i % 20}", "item-0"]),
            lambda i: policy.update_many([f"item-{i % 20}"], [1 / i]),
            lambda i: policy.update(f"{i}", 1),
            lambda i: policy.select(exclude=["item-0", f"{i}"]),
            lambda i: policy.update_totals(["item-0", f"{i}"], [i, i], [1, 1]),
        ],
        "Learner": [
            lambda i: learner.update(i % 6, learner.select(i % 6), 1 / i, i % 5),
            lambda i: learner.update(0, 0, i, 0),
            learner.select,
        ],
        "Recommender": [
            lambda i: recommender.reward(recommender.decide().ticket, 1 / i),
            lambda i: recommender.decide(among=[f"{i}"]),
            lambda i: recommender.reward(f"{i:080}"),
            lambda i: recommender.reward("", i),
        ],
    }
    rows = [["Calls to", "Growth, MiB", "Goal"]]
    for name, calls in work.items():
        growth = growth_mib(calls)
        rows.append([name, f"{growth:.2f}", verdict("flat", growth < 1)])
    show(f"{CALLS:,} calls, of which half or more raise", rows)
    compileall.compile_dir(Path(sc.__file__).parent, quiet=1)  # as pip does
    ours, numpy = medians(
        {name: partial(import_seconds, name) for name in ("satcore", "numpy")}
    ).values()
    cells = [
        f"{ours * 1e3:.0f}",
        f"{numpy * 1e3:.0f}",
        f"{ours / numpy:.2f}x",
        verdict("1.5x", ours <= 1.5 * numpy),
    ]
    show("Importing", [["satcore, ms", "numpy, ms", "Ratio", "Goal"], cells], 0)
