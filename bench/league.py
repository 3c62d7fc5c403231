"""Every policy, with its default options, on every instance and threshold."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import satcore as sc
from bench.common import at_least, show, verdict
from bench.league_instances import (
    BARELY,
    EASY,
    LEVELS,
    OUT_OF_REACH,
    Instance,
    Problem,
    instances,
)
from satcore.bandits._policy import rules
from satcore.evaluation._regret import MEASURES, gaps
from satcore.evaluation._summary import summarise, title, with_error

SHOWN = SATISFICING, REGRET = "satisficing_regret", "regret"
OURS = "SatThompson"
# The rows on which the goals were set.
REACHABLE_ROWS = [
    *((name, EASY) for name in ("20 arms", "200 arms", "50 rates", "Captions 651", "Upworthy")),
    ("20 arms", BARELY),
]
UNREACHABLE_ROWS = ["20 arms", "50 rates", "Upworthy"]


class Cell(NamedTuple):
    instance: str
    level: str
    policy: str
    measure: str


def pulls_by_level(
    rule: Callable[..., sc.Policy[int | str]], instance: Instance, problem: Problem, seed: int
) -> Iterator[tuple[str, NDArray[np.int64]]]:
    env = (sc.GaussianBandit if instance.gaussian else sc.BernoulliBandit)(problem.means)
    evaluator = sc.Evaluator(env, instance.horizon, instance.runs, seed=seed, checkpoints=1)
    parameters = inspect.signature(rule).parameters
    options = {"family": "gaussian"} if instance.gaussian and "family" in parameters else {}

    def pulls(*threshold: float) -> NDArray[np.int64]:
        return evaluator.run({"it": rule(len(problem.means), *threshold, **options)})["it"].pulls

    baseline = None if "threshold" in parameters else pulls()  # the same at every level
    for level, threshold in problem.thresholds.items():
        yield level, pulls(threshold) if baseline is None else baseline


def play(instance: Instance) -> dict[Cell, NDArray[np.float64]]:
    """Independent samples of each cell: its runs, or each problem's mean if there are several."""
    found = defaultdict(list)
    for seed, problem in enumerate(instance.problems):
        for name, rule in rules().items():
            for level, pulls in pulls_by_level(rule, instance, problem, seed):
                regrets = pulls @ gaps(problem.means, problem.thresholds[level])
                for measure, runs in zip(MEASURES, regrets.T, strict=True):
                    found[Cell(instance.name, level, name, measure)].append(runs)
    return {
        cell: runs[0] if len(runs) == 1 else np.mean(runs, axis=1) for cell, runs in found.items()
    }


def show_goals(means: dict[Cell, float]) -> None:
    def satisficing(row: tuple[str, str], policy: str) -> float:
        return means[Cell(*row, policy, SATISFICING)]

    def best_other(row: tuple[str, str]) -> float:
        return min(satisficing(row, policy) for policy in rules() if policy != OURS)

    gain = geometric_mean(satisficing(r, "Thompson") / satisficing(r, OURS) for r in REACHABLE_ROWS)
    loss = geometric_mean(satisficing(r, OURS) / best_other(r) for r in REACHABLE_ROWS)
    rows = [
        ["Measure", "Ratio", "Goal"],
        ["Thompson's satisficing regret over ours", f"{gain:.2f}x", at_least(gain, 5)],
        ["Ours over the best other policy's", f"{loss:.2f}x", verdict("1.25x", loss <= 1.25)],
    ]
    for name in UNREACHABLE_ROWS:
        ours, theirs = (means[Cell(name, OUT_OF_REACH, p, REGRET)] for p in (OURS, "Thompson"))
        goal = verdict("1.15x", ours <= 1.15 * theirs)
        rows.append([f"Our regret over Thompson's: {name}", f"{ours / theirs:.2f}x", goal])
    show(f"{OURS}: geometric means over reachable rows, then rows out of reach", rows)


def main() -> None:
    samples = {cell: runs for instance in instances() for cell, runs in play(instance).items()}
    names = list(dict.fromkeys(cell.instance for cell in samples))
    for level in LEVELS:
        for measure in SHOWN:
            rows = [["Policy", *names]]
            for policy in rules():
                curves = (summarise(samples[Cell(name, level, policy, measure)]) for name in names)
                rows.append([policy, *(with_error(*map(float, curve)) for curve in curves)])
            show(f"{title(measure)} ± standard error, with the threshold {level}", rows)
    if {name for name, _ in REACHABLE_ROWS} <= set(names):
        show_goals({cell: float(runs.mean()) for cell, runs in samples.items()})
