"""How soon a fall is noticed, and how serving with detect_changes compares with half-lives."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor

import numpy as np

import satcore as sc
from bench.common import show, verdict
from bench.drifting_instances import THRESHOLD, Scenario, held_out, tuned_on
from bench.league import mean_and_error, measure_at
from bench.league_instances import instances
from satcore.evaluation._summary import with_error
from satcore.serving import Recommender

TRAFFIC = sc.Traffic(per_second=50, click_delay=5)
WINDOW, SYNC_EVERY = 60, 15  # seconds
VIEWS_IN_WINDOW = round(TRAFFIC.per_second * WINDOW)
HALF_LIVES = 1, 3, 10, 30, 100  # in windows
HORIZON, RUNS = 600_000, 8
AFTER_FALL = 30_000  # views


def policies(arms: int) -> dict[str, sc.Policy[int]]:
    return {rule.__name__: rule(arms, THRESHOLD) for rule in (sc.SatThompson, sc.SatGittins)}


def served(policy: sc.Policy[int], half_life: float | None = None) -> Recommender[int]:
    return Recommender(policy, window=WINDOW, sync_every=SYNC_EVERY, half_life=half_life)


def wasted_views(name: str, good_run: int, is_served: bool, executor: Executor) -> float:
    """Give the median views of the fallen arm. It starts with its good run behind it.

    Served, it then has two more good windows, so that as many decisions are open as usual.
    """
    before, after = [0.06, 0.01, 0.02, 0.04, 0.015], [0.005, 0.01, 0.02, 0.04, 0.015]
    policy, lead = policies(5)[name], 2 * VIEWS_IN_WINDOW
    counts = np.array([good_run - lead, 100, 100, 100, 100])
    history = sc.Totals(range(5), counts, counts * before)
    entrant: sc.Policy[int] | Recommender[int] = served(policy) if is_served else policy
    if isinstance(entrant, Recommender):
        entrant.warm_start(history, key="good run")
    else:
        entrant.update_totals(history.arms, history.counts, history.sums)
    env = sc.DriftingBandit([before, after], [0, lead])
    pulls = [
        sc.Evaluator(env, horizon, 41, seed=0, traffic=TRAFFIC, executor=executor)
        .run({name: entrant})[name]
        .pulls[:, 0]
        for horizon in (lead, lead + AFTER_FALL)
    ]
    return float(np.median(pulls[1] - pulls[0]))


def show_falls(executor: Executor) -> None:
    good_runs = 10**4, 10**5, 10**6, 10**7
    rows = [["Policy", *(f"{run:,}" for run in good_runs), "Goal"]]
    for is_served in (False, True):
        for name in policies(5):
            wasted = [wasted_views(name, run, is_served, executor) for run in good_runs]
            most = 1000 + 2 * VIEWS_IN_WINDOW * is_served
            cells = [
                *(f"{each:,.0f}" for each in wasted),
                verdict(f"{most:,}", max(wasted) <= most),
            ]
            rows.append([name + ", served" * is_served, *cells])
    show("Median views wasted after a fall from 6% to 0.5%, by the length of the good run", rows)


def show_served(title: str, make: Callable[[int], Iterator[Scenario]], executor: Executor) -> None:
    columns = {}
    for scenario in make(HORIZON):
        size = scenario.env.means.shape[1]
        plain = sc.SatThompson(size, THRESHOLD, detect_changes=False)
        detecting = {f"{name}, detecting": served(each) for name, each in policies(size).items()}
        decaying = {f"Half-life of {h} windows": served(plain, h * WINDOW) for h in HALF_LIVES}
        results = sc.Evaluator(
            scenario.env,
            HORIZON,
            RUNS,
            THRESHOLD,
            seed=0,
            checkpoints=1,
            traffic=TRAFFIC,
            executor=executor,
        ).run({**detecting, **decaying, "Neither": served(plain)})
        found = {name: mean_and_error(r.satisficing_regret.T) for name, r in results.items()}
        best, floor = min(found[name][0] for name in decaying), scenario.unavoidable(HORIZON)
        cells = {name: with_error(*each) for name, each in found.items()}
        cells["Always the best arm"] = f"{floor:,.1f}"
        for name in detecting:
            ratio = found[name][0] / best
            cells[f"{name} / best half-life"] = f"{ratio:.2f}x, {verdict('1.25x', ratio <= 1.25)}"
            cells[f"{name}, above the best arm's"] = (
                f"{(found[name][0] - floor) / (best - floor):.2f}x"
            )
        columns[scenario.name] = cells
    names = list(next(iter(columns.values())))
    rows = [["", *columns], *([name, *(c[name] for c in columns.values())] for name in names)]
    show(f"Satisficing regret when served, {title}", rows)


def show_steady(executor: Executor) -> None:
    """Serve both policies on rates that stand still, with a hundred windows in a run."""
    rows = [["Instance", "Threshold", "SatGittins", "SatThompson, not detecting"]]
    for instance in instances():
        if instance.name not in ("20 arms", "50 rates", "Captions 651"):
            continue
        (means, thresholds), horizon = instance.problems[0], instance.horizon
        traffic = sc.Traffic(horizon / 100 / WINDOW, TRAFFIC.click_delay)
        for level, threshold in thresholds.items():
            racers = {
                type(policy).__name__: Recommender(policy, window=WINDOW, sync_every=30)
                for policy in (
                    sc.SatGittins(len(means), threshold),
                    sc.SatThompson(len(means), threshold, detect_changes=False),
                )
            }
            results = sc.Evaluator(
                sc.BernoulliBandit(means),
                horizon,
                RUNS,
                threshold,
                seed=0,
                checkpoints=1,
                traffic=traffic,
                executor=executor,
            ).run(racers)
            regrets = (getattr(each, measure_at(level)).T for each in results.values())
            rows.append([instance.name, level, *(with_error(*mean_and_error(r)) for r in regrets)])
    show("Served on steady rates: satisficing regret, or out of reach, regret", rows, 2)


def main() -> None:
    with ProcessPoolExecutor() as executor:
        show_falls(executor)
        show_served("on the scenarios that the detector was tuned on", tuned_on, executor)
        show_served("on others", held_out, executor)
        show_steady(executor)
