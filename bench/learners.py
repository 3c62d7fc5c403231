"""The MDP learners: their speed on RiverSwim and on Taxi, and what satisficing saves."""

import json
import subprocess
import sys
from pathlib import Path
from time import process_time

import numpy as np

import satcore as sc
from bench.common import at_least, in_fresh_process, medians, show, verdict
from satcore import mdp
from satcore.evaluation._summary import summarise, with_error

RIVER = mdp.river_swim()
PEER_PYTHON = Path(sys.prefix, "statisticalrl/bin/python")  # which `make bench` sets up
TIMED_STEPS, TIMED_RUNS = 100_000, 20
TAXI_STEPS, TAXI_THRESHOLD = 2000, 0.34
FALLBACKS = {"SatUCRL": "UCRL2", "SatPSRL": "PSRL"}


def our_step(seed: int) -> float:
    start = process_time()
    sc.MDPEvaluator(RIVER, TIMED_STEPS, TIMED_RUNS, seed=seed, workers=1).run(
        {"it": mdp.UCRL2(6, 2)}
    )
    return (process_time() - start) / (TIMED_STEPS * TIMED_RUNS)


def peer_step(seed: int) -> float:
    cumulative = RIVER.transitions.toarray().reshape(6, 2, 6).cumsum(axis=2)
    task = json.dumps([cumulative.tolist(), RIVER.rewards.tolist(), TIMED_STEPS, seed])
    command = [PEER_PYTHON, Path(__file__).with_name("statisticalrl_loop.py")]
    return float(subprocess.check_output(command, input=task, text=True).split()[-1]) / TIMED_STEPS


def taxi_speed(name: str) -> float:
    """Give the steps a second of a loop in Python, from a cold start, when it plans most often."""
    model, state = mdp.from_gymnasium("Taxi-v4", rescale=True, seed=0), 314
    options = {"threshold": TAXI_THRESHOLD} if name in FALLBACKS else {}
    learner = getattr(mdp, name)(500, 6, **options, seed=0)
    start = process_time()
    for _ in range(TAXI_STEPS):
        action = learner.select(state)
        reward, next_state = model.step(state, action)
        learner.update(state, action, reward, next_state)
        state = next_state
    return TAXI_STEPS / (process_time() - start)


def race(horizon: int, runs: int, threshold: float) -> sc.Results[sc.MDPResult]:
    return sc.MDPEvaluator(RIVER, horizon, runs, threshold, seed=0, checkpoints=2).run(
        {
            "UCRL2": mdp.UCRL2(6, 2),
            "PSRL": mdp.PSRL(6, 2),
            "SatUCRL": mdp.SatUCRL(6, 2, threshold),
            "SatPSRL": mdp.SatPSRL(6, 2, threshold),
            "SatRL": mdp.SatRL(6, 2, threshold),
        }
    )


def show_speed() -> None:
    seconds = medians({"satcore": our_step, "statisticalrl": peer_step})
    rows = [["UCRL2", "Steps a second", "Against statisticalrl", "Goal"]]
    for name, each in seconds.items():
        ratio = seconds["statisticalrl"] / each
        goal = at_least(ratio, 100 if name == "satcore" else None)
        rows.append([name, f"{1 / each:,.0f}", f"{ratio:.0f}x", goal])
    show(f"RiverSwim, {TIMED_STEPS:,} steps a run", rows)


def show_taxi() -> None:
    rows = [["Learner", "Steps a second", "In 0.2.0", "Against 0.2.0", "Goal"]]
    for name, goal in {"SatPSRL": 20, "PSRL": None}.items():
        now = in_fresh_process(taxi_speed, name)
        before = in_fresh_process(taxi_speed, name, released="0.2.0")
        ratio = now / before
        rows.append([name, f"{now:,.0f}", f"{before:,.0f}", f"{ratio:.0f}x", at_least(ratio, goal)])
    show(f"Taxi, the first {TAXI_STEPS:,} steps", rows)


def show_reachable() -> None:
    steps = {name: result.unsatisfying_steps for name, result in race(10**6, 20, 0.3).items()}
    rows = [["Learner", "Median", "Fewer than UCRL2", "Goal", "Runs that add any late", "Goal"]]
    for name, runs in steps.items():
        median, late = np.median(runs[:, 1]), np.count_nonzero(runs[:, 1] - runs[:, 0])
        ratio, judged = float(np.median(steps["UCRL2"][:, 1]) / median), name in FALLBACKS
        goals = at_least(ratio, 20 if judged else None), verdict("none", not late) * judged
        rows.append([name, f"{median:,.0f}", f"{ratio:.0f}x", goals[0], str(late), goals[1]])
    show("Unsatisfying steps: threshold 0.3, 20 runs of 1,000,000 steps (late: second half)", rows)


def show_unreachable() -> None:
    regrets = {name: summarise(each.regret[:, -1]) for name, each in race(10**4, 200, 0.5).items()}
    rows = [["Learner", "Regret", "Against its fallback", "Goal"]]
    for name, (mean, error) in regrets.items():
        judgement = ["", ""]
        if name in FALLBACKS:
            ratio = float(mean / regrets[FALLBACKS[name]].mean)
            judgement = [f"{ratio:.2f}x", verdict("within 2x", ratio <= 2)]
        rows.append([name, with_error(float(mean), float(error)), *judgement])
    show("Regret: threshold 0.5, out of reach, 200 runs of 10,000 steps", rows)


def main() -> None:
    show_speed()
    show_taxi()
    show_reachable()
    show_unreachable()
