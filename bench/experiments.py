"""What relative thresholds earn on the Upworthy tests, and how often a test's advice is right.

A test's observed rates are taken as the truth. Clicks are expected ones: each view counts as the
true rate of the arm that it showed. The baseline is `Thompson`, which sees each reward at once and
explores no further.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import satcore as sc
from bench.common import show, verdict
from bench.newsroom import FADE, Newsroom, Rates, level_at, on_all_cores, upworthy_tests
from satcore.serving import Experiments

SHORT, LONG = 5_500, 100_000
RUNS = {SHORT: 20, LONG: 2}  # of each test
SERVED_RUNS = {SHORT: 4, LONG: 1}
WINDOW, BETWEEN_LOOKS, SLACK = 100, 1_000, 0.1
THRESHOLDS: dict[str, sc.WithinBest | sc.AboveControl] = {
    "WithinBest(0.1)": sc.WithinBest(SLACK),
    "AboveControl(0)": sc.AboveControl(0),
}
GOALS = {  # by threshold, views and whether it is served; where rates fade, the goal is to be ahead
    ("WithinBest(0.1)", SHORT, False): 0.02,
    ("WithinBest(0.1)", LONG, False): 0.008,
    ("WithinBest(0.1)", SHORT, True): 0.015,
    ("WithinBest(0.1)", LONG, True): 0.005,
    ("AboveControl(0)", SHORT, False): 0.01,
}


class Served(NamedTuple):
    clicks: list[float]  # of each test
    right_when_done: list[bool]  # for each test that was ever done, at the first such look


def bare_clicks(
    make: Callable[..., sc.Policy[int]], tests: Sequence[Rates], views: int, fades: bool, run: int
) -> list[float]:
    earned, rng = [], np.random.default_rng(run)
    for rates in tests:
        policy, clicks = make(len(rates), seed=rng), 0.0
        for start in range(0, views, WINDOW):
            chances = [rate * level_at(start / views, fades) for rate in rates]
            for luck in rng.random(WINDOW).tolist():
                arm = policy.select()
                clicks += chances[arm]
                policy.update(arm, 1.0 if luck < chances[arm] else 0.0)
        earned.append(clicks)
    return earned


def served_run(name: str, views: int, fades: bool, job: tuple[int, Sequence[Rates]]) -> Served:
    seed, tests = job
    room, right = Newsroom(partial(Experiments, THRESHOLDS[name]), tests, seed), {}
    for served in room.serve(views, WINDOW, fades):
        if views == LONG and served % BETWEEN_LOOKS == 0:
            for id, rates in room.truths.items():
                if id not in right and (found := room.tests.verdict(id)).done and found.leader:
                    right[id] = rates[found.leader] >= (1 - SLACK) * max(rates.values())
    return Served(list(room.expected_rewards.values()), list(right.values()))


def gain(clicks: NDArray[np.float64], baseline: NDArray[np.float64]) -> tuple[float, float]:
    """Give the relative gain in all the clicks, and its standard error over the tests."""
    differences = clicks.mean(axis=0) - baseline.mean(axis=0)
    error = differences.std(ddof=1) / np.sqrt(len(differences))
    return differences.mean() / baseline.mean(), error / baseline.mean()


def main() -> None:
    if not (tests := upworthy_tests()):
        return
    rows = [["Threshold", "Through", "Rates", "Views", "Clicks against Thompson", "Goal"]]
    halves = [tests[: len(tests) // 2], tests[len(tests) // 2 :]]
    advice = [["Rates", "Done", "Goal", "Right when done", "Goal"]]
    for views, fades in ((SHORT, False), (LONG, False), (SHORT, True), (LONG, True)):
        runs, rates = range(RUNS[views]), "fading" if fades else "steady"
        clicks = {}
        baseline = on_all_cores(partial(bare_clicks, sc.Thompson, tests, views, fades), runs)
        for name, threshold in THRESHOLDS.items():
            make = partial(sc.SatThompson, threshold=threshold, detect_changes=False)
            clicks[name, False] = on_all_cores(
                partial(bare_clicks, make, tests, views, fades), runs
            )
        for name in THRESHOLDS if views == SHORT else ["WithinBest(0.1)"]:
            jobs = enumerate(halves * SERVED_RUNS[views])
            outcomes = on_all_cores(partial(served_run, name, views, fades), jobs)
            flat = np.concatenate([each.clicks for each in outcomes])
            clicks[name, True] = flat.reshape(-1, len(tests)).tolist()
        for (name, is_served), earned in clicks.items():
            mean, error = gain(np.array(earned), np.array(baseline))
            goal = GOALS.get((name, views, is_served))
            goal = 0 if fades and goal else goal
            met = "" if goal is None else verdict(f"{goal:+.1%}", mean >= goal)
            through = "Experiments" if is_served else "a policy"
            rows.append([name, through, rates, f"{views:,}", f"{mean:+.2%} ± {error:.2%}", met])
        if views == LONG:
            looks = [right for each in outcomes for right in each.right_when_done]
            done, right = len(looks) / SERVED_RUNS[views] / len(tests), float(np.mean(looks))
            goals = verdict("90%", done >= 0.9), verdict("93%", right >= 0.93)
            advice.append([rates, f"{done:.1%}", goals[0], f"{right:.1%}", goals[1]])
    show(f"{len(tests)} Upworthy tests; fading ones end at {FADE:.0%} of their rates", rows, 3)
    show(f"Advice to stop, read every {BETWEEN_LOOKS:,} of {LONG:,} views", advice)
