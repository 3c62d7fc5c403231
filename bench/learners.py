"""The MDP learners on RiverSwim: UCRL2's speed beside statisticalrl, and what satisficing saves."""

import json
import subprocess
import sys
from pathlib import Path
from time import process_time

import numpy as np

import satcore as sc
from bench.common import at_least, medians, show, verdict
from satcore import mdp
from satcore.evaluation._summary import summarise, with_error

RIVER = mdp.river_swim()
PEER_PYTHON = Path(sys.prefix, "statisticalrl/bin/python")  # which `make bench` sets up
TIMED_STEPS, TIMED_RUNS = 100_000, 20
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
    show_reachable()
    show_unreachable()
