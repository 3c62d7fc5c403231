"""Every policy with its default options, and some rivals, on every instance and threshold."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import product
from statistics import geometric_mean, median
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

import satcore as sc
from bench import drifting_instances
from bench.common import at_least, show, verdict
from bench.league_instances import (
    BARELY,
    EASY,
    LEVELS,
    OUT_OF_REACH,
    Instance,
    Problem,
    delayed_instances,
    instances,
)
from bench.select_rival import select_pulls
from satcore.bandits._policy import rules
from satcore.evaluation._regret import MEASURES, gaps
from satcore.evaluation._summary import summarise, title, with_error

Rule: TypeAlias = Callable[..., sc.Policy[int | str]]
Player: TypeAlias = Callable[[Instance, Problem, int], Iterable[tuple[str, NDArray[np.int64]]]]

SHOWN = SATISFICING, REGRET = "satisficing_regret", "regret"
NOT_DETECTING = "SatThompson, not detecting"
PROVED: dict[str, Rule] = {
    "SatUCBPlus, Bernoulli": partial(sc.SatUCBPlus, family="bernoulli"),
    "SatUCB, Bernoulli": partial(sc.SatUCB, family="bernoulli"),
}
SELECTS = {"SELECT": False, "SELECT, tuned": True}
BERNOULLI_ONLY = ("SatGittins", "KLUCB", *PROVED)
CLICK_RATES = ("50 rates", "Captions 508", "Captions 651", "Upworthy")
DRIFTING_HORIZON, DRIFTING_RUNS = 500_000, 40


class Cell(NamedTuple):
    instance: str
    level: str
    policy: str
    measure: str


Samples: TypeAlias = dict[Cell, NDArray[np.float64]]


def entrants() -> dict[str, Rule]:
    found: dict[str, Rule] = {"SatGittins": sc.SatGittins, "SatThompson": sc.SatThompson}
    found[NOT_DETECTING] = partial(sc.SatThompson, detect_changes=False)
    return {**found, **PROVED, **rules()}


def measure_at(level: str) -> str:
    """Out of reach, satisficing regret is ordinary regret plus a large constant."""
    return REGRET if level == OUT_OF_REACH else SATISFICING


def pulls_by_level(
    rule: Rule, instance: Instance, problem: Problem, seed: int
) -> Iterator[tuple[str, NDArray[np.int64]]]:
    env = (sc.GaussianBandit if instance.gaussian else sc.BernoulliBandit)(problem.means)
    evaluator = sc.Evaluator(
        env, instance.horizon, instance.runs, seed=seed, checkpoints=1, delay=instance.delay
    )
    parameters = inspect.signature(rule).parameters
    assumes_clicks = "family" in parameters and parameters["family"].default == "bernoulli"
    options = {"family": "gaussian"} if instance.gaussian and assumes_clicks else {}

    def pulls(*threshold: float) -> NDArray[np.int64]:
        return evaluator.run({"it": rule(len(problem.means), *threshold, **options)})["it"].pulls

    baseline = None if "threshold" in parameters else pulls()  # the same at every level
    for level, threshold in problem.thresholds.items():
        yield level, pulls(threshold) if baseline is None else baseline


def select_by_level(
    is_tuned: bool, instance: Instance, problem: Problem, seed: int
) -> Iterator[tuple[str, NDArray[np.int64]]]:
    rng = np.random.default_rng(seed)
    for level, threshold in problem.thresholds.items():
        setting = problem.means, threshold, instance.horizon, instance.gaussian
        yield level, np.array([select_pulls(is_tuned, *setting, rng) for _ in range(instance.runs)])


def play(instance: Instance, players: Mapping[str, Player]) -> Samples:
    """Give each cell's regrets, with a row for each problem and a column for each run."""
    found = defaultdict(list)
    for (seed, problem), (name, player) in product(enumerate(instance.problems), players.items()):
        if instance.gaussian and name.startswith(BERNOULLI_ONLY):
            continue
        for level, pulls in player(instance, problem, seed):
            regrets = pulls @ gaps(problem.means, problem.thresholds[level])
            for measure, runs in zip(MEASURES, regrets.T, strict=True):
                found[Cell(instance.name, level, name, measure)].append(runs)
    return {cell: np.array(runs) for cell, runs in found.items()}


def play_all(
    some: Iterable[Instance], policies: Mapping[str, Rule], with_select: bool = False
) -> Samples:
    players: dict[str, Player] = {n: partial(pulls_by_level, rule) for n, rule in policies.items()}
    if with_select:
        players |= {name: partial(select_by_level, tuned) for name, tuned in SELECTS.items()}
    return {cell: runs for instance in some for cell, runs in play(instance, players).items()}


def mean_and_error(runs: NDArray[np.float64]) -> tuple[float, float]:
    """The error is over the runs of one problem, or over the means of several."""
    mean, error = summarise(runs[0] if len(runs) == 1 else runs.mean(axis=1))
    return float(mean), float(error)


def instance_names(samples: Samples) -> list[str]:
    return list(dict.fromkeys(cell.instance for cell in samples))


def show_cells(samples: Samples, level: str, measure: str) -> None:
    names = instance_names(samples)
    rows = [["Policy", *names]]
    for policy in dict.fromkeys(cell.policy for cell in samples):
        cells = [samples.get(Cell(name, level, policy, measure)) for name in names]
        rows.append([policy, *("" if c is None else with_error(*mean_and_error(c)) for c in cells)])
    show(f"{title(measure)} ± standard error, with the threshold {level}", rows)


def show_reachable(means: dict[Cell, float], names: list[str], ours: str) -> None:
    """Summarise every instance that the policy can play, at both reachable thresholds."""
    against_thompson, against_best, ordinary = [], [], []
    others = [
        policy for policy in (*rules(), *PROVED, *SELECTS) if policy not in ("SatGittins", ours)
    ]
    for row in product(names, (EASY, BARELY)):
        if (own := means.get(Cell(*row, ours, SATISFICING))) is not None:
            against_thompson.append(means[Cell(*row, "Thompson", SATISFICING)] / own)
            best = min(means.get(Cell(*row, other, SATISFICING), np.inf) for other in others)
            against_best.append(own / best)
            ordinary.append(means[Cell(*row, ours, REGRET)] / means[Cell(*row, "Thompson", REGRET)])

    def summary(ratios: list[float]) -> list[str]:
        return [f"{statistic(ratios):.2f}x" for statistic in (geometric_mean, median, min, max)]

    gain = at_least(geometric_mean(against_thompson), 5)
    loss = verdict("1.25x", geometric_mean(against_best) <= 1.25)
    rows = [
        ["Ratio", "Geometric mean", "Median", "Least", "Most", "Goal"],
        [f"Satisficing regret: Thompson / {ours}", *summary(against_thompson), gain],
        [
            f"Satisficing regret: {ours} / best rival except SatGittins",
            *summary(against_best),
            loss,
        ],
        [f"Ordinary regret: {ours} / Thompson", *summary(ordinary), ""],
    ]
    show(f"{ours} on all its {len(ordinary)} reachable rows", rows)


def show_out_of_reach(means: dict[Cell, float], names: list[str]) -> None:
    rows = [["Instance", "Regret: SatThompson / Thompson", "Goal"]]
    for name in names:
        ours, theirs = (
            means[Cell(name, OUT_OF_REACH, policy, REGRET)]
            for policy in ("SatThompson", "Thompson")
        )
        rows.append([name, f"{ours / theirs:.2f}x", verdict("1.15x", ours <= 1.15 * theirs)])
    show("SatThompson with the threshold out of reach", rows)


def show_large_catalogues(means: dict[Cell, float]) -> None:
    rows = [["Instance", "Threshold", "SatGittins over the best other policy", "Goal"]]
    for name, level in (
        ("Captions 651", BARELY),
        ("Captions 651", OUT_OF_REACH),
        ("200 arms", OUT_OF_REACH),
    ):
        if Cell(name, level, "SatGittins", REGRET) in means:
            everyone = (*entrants(), *SELECTS)
            ours, *others = (means[Cell(name, level, p, measure_at(level))] for p in everyone)
            ratio = ours / min(others)
            rows.append([name, level, f"{ratio:.2f}x", verdict("0.75x", ratio <= 0.75)])
    show("SatGittins where the catalogue is large and the threshold hard", rows, 2)


def show_against_sat_thompson(means: dict[Cell, float], names: list[str]) -> None:
    """Give geometric means over the Bernoulli instances, at all three thresholds."""
    bernoulli = [name for name in names if Cell(name, EASY, "KLUCB", REGRET) in means]
    rows = [["Policy", "Click rates", "Worst click-rate row", "All Bernoulli rows", "Goal"]]
    for policy in ("SatGittins", *PROVED, "SatUCBPlus", "SatUCB", *SELECTS, "Thompson", "KLUCB"):
        ratios = {
            (name, level): means[Cell(name, level, policy, measure_at(level))]
            / means[Cell(name, level, "SatThompson", measure_at(level))]
            for name, level in product(bernoulli, LEVELS)
        }
        on_clicks = [ratio for (name, _), ratio in ratios.items() if name in CLICK_RATES]
        figures = geometric_mean(on_clicks), max(on_clicks), geometric_mean(ratios.values())
        goal = verdict("1.5x", figures[0] <= 1.5) if policy in PROVED else ""
        rows.append([policy, *(f"{figure:.2f}x" for figure in figures), goal])
    show("Regret over SatThompson's", rows)


def show_drifting() -> None:
    columns = {"Policy": [*entrants(), "Always the best arm"]}
    for scenario in drifting_instances.held_out(DRIFTING_HORIZON):
        size, level = scenario.env.means.shape[1], drifting_instances.THRESHOLD
        policies = {
            name: rule(size, level)
            if "threshold" in inspect.signature(rule).parameters
            else rule(size)
            for name, rule in entrants().items()
        }
        evaluator = sc.Evaluator(
            scenario.env, DRIFTING_HORIZON, DRIFTING_RUNS, level, seed=0, checkpoints=1
        )
        regrets = (each.satisficing_regret.T for each in evaluator.run(policies).values())
        columns[scenario.name] = [with_error(*mean_and_error(runs)) for runs in regrets]
        columns[scenario.name].append(f"{scenario.unavoidable(DRIFTING_HORIZON):,.1f}")
    rows = [list(columns), *map(list, zip(*columns.values(), strict=True))]
    show("Satisficing regret ± standard error, on rates that move", rows)


def main() -> None:
    samples = play_all(instances(), entrants(), with_select=True)
    late = play_all(delayed_instances(), entrants())
    for level in LEVELS:
        for measure in [REGRET] if level == OUT_OF_REACH else SHOWN:
            show_cells(samples, level, measure)
    for level in LEVELS:
        show_cells(late, level, measure_at(level))
    show_drifting()
    means, names = (
        {cell: float(runs.mean()) for cell, runs in samples.items()},
        instance_names(samples),
    )
    for policy in ("SatGittins", "SatThompson"):
        show_reachable(means, names, policy)
    show_out_of_reach(means, names)
    show_large_catalogues(means)
    show_against_sat_thompson(means, names)
