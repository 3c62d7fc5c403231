"""`solve` on a random model, from CSR arrays in to answer out, beside its peers."""

from collections.abc import Callable
from functools import partial
from time import perf_counter

import mdpsolver
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from bench.common import at_least, medians, show
from satcore import mdp

STATES, ACTIONS, SUCCESSORS = 10_000, 4, 5
TOLERANCE = 1e-8  # the peers'; satcore's is 1e-12

Floats = NDArray[np.float64]
Solver = Callable[[csr_array, Floats], NDArray[np.int64]]


def ours(transitions: csr_array, rewards: Floats) -> NDArray[np.int64]:
    return mdp.solve(mdp.TabularMDP(transitions, rewards)).policy


def relative_value_iteration(transitions: csr_array, rewards: Floats) -> NDArray[np.int64]:
    values, flat = np.zeros(STATES), rewards.ravel()
    while True:
        scores = (flat + transitions @ values).reshape(rewards.shape)
        best = scores[:, 0].copy()
        for action in range(1, ACTIONS):  # several times quicker than max(axis=1)
            np.maximum(best, scores[:, action], out=best)
        if np.ptp(best - values) < TOLERANCE:
            return np.asarray(scores.argmax(axis=1), dtype=np.int64)
        values = best - best[0]


def with_mdpsolver(transitions: csr_array, rewards: Floats) -> NDArray[np.int64]:
    model, shape = mdpsolver.model(), (STATES, ACTIONS, SUCCESSORS)
    model.mdp(
        rewards=rewards.tolist(),
        tranMatProbs=transitions.data.reshape(shape).tolist(),
        tranMatColumns=transitions.indices.reshape(shape).tolist(),
    )
    model.solve(criterion="average", tolerance=TOLERANCE, parallel=False)
    return np.array(model.getPolicy())


def seconds(solver: Solver, seed: int) -> float:
    rng, pairs = np.random.default_rng(seed), STATES * ACTIONS
    successors = np.sort(rng.integers(STATES - SUCCESSORS, size=(pairs, SUCCESSORS)))
    columns = (successors + np.arange(SUCCESSORS)).astype(np.int32).ravel()  # so all distinct
    chances = rng.dirichlet(np.ones(SUCCESSORS), pairs).ravel()
    offsets = np.arange(0, len(columns) + 1, SUCCESSORS, dtype=np.int32)
    transitions = csr_array((chances, columns, offsets), shape=(pairs, STATES))
    rewards = rng.random((STATES, ACTIONS))
    start = perf_counter()
    policy = solver(transitions, rewards)
    elapsed = perf_counter() - start
    model = mdp.TabularMDP(transitions, rewards)
    np.testing.assert_allclose(mdp.gain(model, policy), mdp.solve(model).gain, atol=TOLERANCE)
    return elapsed


def main() -> None:
    solvers: dict[str, tuple[Solver, int | None]] = {
        "satcore": (ours, None),
        "mdpsolver": (with_mdpsolver, 5),
        "Relative value iteration, SciPy": (relative_value_iteration, 1),
    }
    times = medians({name: partial(seconds, solver) for name, (solver, _) in solvers.items()})
    rows = [["Solver", "ms", "satcore's lead", "Goal"]]
    for name, (_, goal) in solvers.items():
        ratio = times[name] / times["satcore"]
        rows.append([name, f"{times[name] * 1e3:.1f}", f"{ratio:.2f}x", at_least(ratio, goal)])
    show(f"solve: {STATES:,} states, {ACTIONS} actions, {SUCCESSORS} successors", rows)
