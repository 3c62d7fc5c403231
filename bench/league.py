"""Every policy, with its default options, on every instance and threshold."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product
from statistics import geometric_mean, median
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


def show_reachable(means: dict[Cell, float], names: list[str]) -> None:
    """Summarise every instance at both reachable thresholds."""
    against_thompson, against_best, ordinary = [], [], []
    for row in product(names, (EASY, BARELY)):
        regrets = {policy: means[Cell(*row, policy, SATISFICING)] for policy in rules()}
        ours = regrets.pop(OURS)
        against_thompson.append(regrets["Thompson"] / ours)
        against_best.append(ours / min(regrets.values()))
        ordinary.append(means[Cell(*row, OURS, REGRET)] / means[Cell(*row, "Thompson", REGRET)])

    def summary(ratios: list[float]) -> list[str]:
        return [f"{statistic(ratios):.2f}x" for statistic in (geometric_mean, median, min, max)]

    gain = at_least(geometric_mean(against_thompson), 5)
    loss = verdict("1.25x", geometric_mean(against_best) <= 1.25)
    rows = [
        ["Ratio", "Geometric mean", "Median", "Least", "Most", "Goal"],
        ["Thompson's satisficing regret over ours", *summary(against_thompson), gain],
        ["Ours over the best other policy's", *summary(against_best), loss],
        ["Our ordinary regret over Thompson's", *summary(ordinary), ""],
    ]
    show(f"{OURS} on all {len(ordinary)} reachable rows", rows)


def show_out_of_reach(means: dict[Cell, float], names: list[str]) -> None:
    rows = [["Instance", "Our regret over Thompson's", "Goal"]]
    for name in names:
        ours, theirs = (means[Cell(name, OUT_OF_REACH, p, REGRET)] for p in (OURS, "Thompson"))
        rows.append([name, f"{ours / theirs:.2f}x", verdict("1.15x", ours <= 1.15 * theirs)])
    show(f"{OURS} with the threshold out of reach", rows)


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
    means = {cell: float(runs.mean()) for cell, runs in samples.items()}
    show_reachable(means, names)
    show_out_of_reach(means, names)
