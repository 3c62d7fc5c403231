"""Maximum mean cycles, beside LEMON. Needs a C++ compiler and Debian's liblemon-dev.

A graph is a Hamiltonian cycle plus three random arcs from each node, with uniform weights.
"""

import ctypes
import math
import statistics
import subprocess
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from typing import Literal, NamedTuple

import numpy as np

import satcore as sc
from bench.common import REPEATS, at_least, show, verdict
from bench.memory import peak_bytes

Method = Literal["karp", "howard"]
GOALS: list[tuple[Method, int, int]] = [
    ("karp", 5000, 3),
    ("howard", 100_000, 2),
    ("howard", 1_000_000, 2),
]
ARCS_PER_NODE = 4


class Measurement(NamedTuple):
    seconds: float
    memory: float
    mean: float


def measure(library: Path | None, method: Method, nodes: int, seed: int) -> Measurement:
    """In a fresh process. Without a library, it measures satcore."""
    rng = np.random.default_rng(seed)
    tour = rng.permutation(nodes)
    sources = np.concatenate([tour, np.arange(nodes).repeat(ARCS_PER_NODE - 1)])
    targets = np.concatenate([np.roll(tour, -1), rng.integers(nodes, size=len(sources) - nodes)])
    weights = rng.random(len(sources))
    lemon = library and getattr(ctypes.CDLL(str(library)), method)

    Path("/proc/self/clear_refs").write_text("5")  # resets the peak, which the lines above raised
    before, start = peak_bytes(), process_time()
    if lemon:
        lemon.restype = ctypes.c_double
        mean = lemon(nodes, len(sources), sources.ctypes, targets.ctypes, weights.ctypes)
    else:
        cycle = sc.max_mean_cycle(sources, targets, weights, method)
        mean = cycle.mean if cycle else math.nan
    return Measurement(process_time() - start, peak_bytes() - before, mean)


def compare(library: Path, method: Method, nodes: int) -> list[Measurement]:
    """The medians of satcore and of LEMON."""
    pairs = []
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for seed in range(REPEATS):
            ours, theirs = (
                pool.submit(measure, side, method, nodes, seed) for side in (None, library)
            )
            pairs.append((ours.result(), theirs.result()))
            if not math.isclose(*(each.mean for each in pairs[-1])):
                raise AssertionError(f"the answers differ: {pairs[-1]}")
    return [
        Measurement(*map(statistics.median, zip(*side, strict=True)))
        for side in zip(*pairs, strict=True)
    ]


def main() -> None:
    rows = [["Method", "Nodes", "s", "LEMON s", "Ratio", "Goal", "MiB", "LEMON MiB", "Memory"]]
    with TemporaryDirectory() as folder:
        library, source = Path(folder, "lemon.so"), Path(__file__).with_name("lemon_driver.cpp")
        flags = ["-O3", "-DNDEBUG", "-w", "-std=c++14", "-shared", "-fPIC"]
        subprocess.run(["c++", *flags, source, "-o", library, "-llemon"], check=True)
        for method, nodes, goal in GOALS:
            ours, theirs = compare(library, method, nodes)
            ratio = theirs.seconds / ours.seconds
            memory = f"{ours.memory / nodes / ARCS_PER_NODE:.0f} bytes an arc"
            if method == "karp":
                memory = verdict("half", ours.memory <= theirs.memory / 2)
            times = [f"{side.seconds:.3f}" for side in (ours, theirs)]
            sizes = [f"{side.memory / 2**20:,.1f}" for side in (ours, theirs)]
            met = at_least(ratio, goal)
            rows.append([method, f"{nodes:,}", *times, f"{ratio:.1f}x", met, *sizes, memory])
    show("A maximum mean cycle, from arrays in to answer out", rows)
