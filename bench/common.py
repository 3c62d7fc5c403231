"""The instance that the speed suites share, and the way they report."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

import satcore as sc
from satcore._text import table

T = TypeVar("T")

THRESHOLD = 0.8
REPEATS = 5
# The options of a SatThompson that does not detect changes. The first release has no other.
NO_DETECTION: dict[str, Any] = {} if sc.__version__ == "0.1.0" else {"detect_changes": False}


def data_file(name: str) -> Path | None:
    path = Path(os.environ.get("SATCORE_DATA", Path(__file__).parents[2] / "shared/data"), name)
    if path.exists():
        return path
    print(f"Skipping {name}: point SATCORE_DATA at the folder that holds it.")
    return None


def spread_means(arms: int) -> NDArray[np.float64]:
    return np.linspace(0.1, 0.9, arms)


def arm_names(arms: int) -> list[str]:
    return [f"item-{i}" for i in range(arms)]


def medians(
    measurements: Mapping[str, Callable[[int], float]], repeats: int = REPEATS
) -> dict[str, float]:
    """Each gets the same seeds, and they take turns, so that a slow spell hits them alike."""
    rounds = [[measure(seed) for measure in measurements.values()] for seed in range(repeats)]
    return dict(zip(measurements, map(statistics.median, zip(*rounds, strict=True)), strict=True))


def verdict(goal: str, met: bool) -> str:
    return f"{goal}: {'met' if met else 'MISSED'}"


def at_least(ratio: float, goal: float | None) -> str:
    return "" if goal is None else verdict(f"{goal:g}x", ratio >= goal)


def show(title: str, rows: Sequence[Sequence[str]], text_columns: int = 1) -> None:
    print(f"\n{title}\n\n{table(rows, text_columns)}", flush=True)


def peak_mib() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def in_fresh_process(
    function: Callable[..., T], *arguments: object, released: bool | Literal["0.2.0"] = False
) -> T:
    """Call a function of a suite in a new interpreter: with this satcore, or with a release.

    True stands for the first release.
    """
    call = f"{function.__name__}(*{arguments!r})"
    code = f"import json; from {function.__module__} import *; print(json.dumps({call}))"
    return cast("T", json.loads(run_python("-c", code, released=released)))


def run_python(*arguments: str, released: bool | Literal["0.2.0"] = False) -> bytes:
    """Give the output of a new interpreter, which imports this satcore or a release."""
    root = Path(__file__).parents[1]
    build = "build/released" if released is True else f"build/released-{released}"
    folders = [root / build, root] if released else [root]
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, folders))}
    return subprocess.check_output([sys.executable, "-P", *arguments], env=variables)


def play_run(
    policy: "sc.Policy[Any]", env: sc.Bandit, horizon: int, seed: int, leaps: bool
) -> NDArray[np.int64]:
    """Give the pulls of one run, which the evaluator's own loop plays with or without leaps."""
    world: Any = sc.Evaluator(env, horizon, 1, THRESHOLD, seed=seed, checkpoints=1)._surroundings(
        []
    )
    run = world.kernel_run(policy._rule, policy._snapshot()[1], 0)
    run.stretch = leaps
    while run.step < horizon:
        run.advance()
    return np.asarray(run.outcome()[-1])
