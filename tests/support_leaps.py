"""Plays single runs with leaps, without them, or with leaps that are too long."""

import numpy as np
from scipy import stats

import satcore as sc


def play_runs(policy, env, horizon, runs, stretch, **options):
    """Give the finished runs. Leaps are `stretch` times as long as they should be."""
    options = {"seed": round(100 * stretch), "checkpoints": 1, **options}
    world = sc.Evaluator(env, horizon, 1, 0.6, **options)._surroundings([])
    statistics, finished = policy._snapshot()[1], []
    for number in range(runs):
        run = world.kernel_run(policy._rule, statistics, number)
        run.stretch = stretch
        while run.step < horizon:
            run.advance()
        finished.append(run)
    return finished


def pulls_of(runs):
    return np.array([run.outcome()[-1] for run in runs])


def summarise(runs):
    """Give the first and last arms' pulls, and the checkpoints of the first and last switch."""
    found = []
    for run in runs:
        regret, *_, pulls = run.outcome()
        switches = np.flatnonzero(abs(np.diff(regret, n=2, prepend=0)) > 1e-6)
        found.append((pulls[0], pulls[-1], *(switches[[0, -1]] if len(switches) else (-1, -1))))
    return np.array(found).T


def compare(policy, env, horizon, runs, stretch=1, **options):
    """Give the least p-value of leaping against stepping, and the share of the steps in leaps."""
    options["checkpoints"] = np.arange(1, 201) * (horizon // 200)
    leaping, stepping = (play_runs(policy, env, horizon, runs, s, **options) for s in (stretch, 0))
    pairs = zip(summarise(leaping), summarise(stepping), strict=True)
    p_value = min(stats.ks_2samp(a, b, method="asymp").pvalue for a, b in pairs)
    return p_value, np.mean([min(run.leapt / horizon, 1) for run in leaping])
