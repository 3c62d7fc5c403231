"""`solve` on models that mix slowly, beside one sparse factorisation, NumPy and the release."""

import signal
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import perf_counter, process_time

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from bench.common import at_least, in_fresh_process, medians, show, verdict
from satcore import mdp

HALF = 1000  # states
LARGE = 2_000_000  # states
MODELS: dict[str, Callable[[], mdp.TabularMDP]] = {
    "river_swim(10000)": lambda: mdp.river_swim(10_000),
    "river_swim(6)": mdp.river_swim,
    "river_swim(50)": lambda: mdp.river_swim(50),
    "grid_world(8, 8)": lambda: mdp.grid_world(8, 8),
    "random_mdp(100, 4)": lambda: mdp.random_mdp(100, 4, seed=0),
    "random_mdp(10000, 4)": lambda: mdp.random_mdp(10_000, 4, seed=0),
    "random_deterministic_mdp(10000, 4)": lambda: mdp.random_deterministic_mdp(10_000, 4, seed=0),
}


def seconds(work: Callable[[], object], _seed: int = 0) -> float:
    """Repeat the work for a fifth of a second, or do it once."""
    start, repeats = perf_counter(), 0
    while not repeats or perf_counter() - start < 0.2:
        work()
        repeats += 1
    return (perf_counter() - start) / repeats


def solve_seconds(name: str, _seed: int = 0) -> float:
    return seconds(partial(mdp.solve, MODELS[name]()))


def weakly_joined_halves() -> mdp.TabularMDP:
    """Two random models, in which each step crosses to the other's twin state with chance 1e-6."""
    first, second = (mdp.random_mdp(HALF, 4, seed=seed) for seed in (0, 1))
    pairs = np.arange(4 * HALF)
    crossing = sparse.csr_array((np.full(len(pairs), 1e-6), (pairs, pairs // 4)))
    own = [half.transitions * (1 - 1e-6) for half in (first, second)]
    transitions = sparse.block_array([[own[0], crossing], [crossing, own[1]]])
    return mdp.TabularMDP(transitions, np.vstack([first.rewards, second.rewards]))


def dense_policy_iteration(transitions: sparse.csr_array, rewards: NDArray[np.float64]) -> float:
    """Give the gain. The unknown in the first state's place is the gain, as its bias is 0."""
    states, policy = np.arange(len(rewards)), rewards.argmax(axis=1)
    while True:
        system = np.eye(len(states)) - transitions[states * rewards.shape[1] + policy].toarray()
        system[:, 0] = 1
        bias = np.linalg.solve(system, rewards[states, policy])
        gain, bias[0] = float(bias[0]), 0
        scores = rewards + (transitions @ bias).reshape(rewards.shape)
        improves = scores.max(axis=1) > scores[states, policy] + 1e-9
        if not improves.any():
            return gain
        policy = np.where(improves, scores.argmax(axis=1), policy)


def show_peers() -> None:
    grid, halves = mdp.grid_world(300, 300), weakly_joined_halves()
    chain = grid.transitions[np.arange(grid.n_states) * 4 + mdp.solve(grid).policy]
    system = sparse.csc_array(sparse.eye_array(grid.n_states) - chain)[:-1, :-1]
    peer = partial(dense_policy_iteration, halves.transitions, halves.rewards)
    np.testing.assert_allclose(mdp.solve(halves).gain, peer(), rtol=1e-8)
    works: list[Callable[[], object]] = [
        partial(mdp.solve, grid),
        partial(splu, system),
        partial(mdp.solve, halves),
        peer,
    ]
    times = list(medians({str(i): partial(seconds, w) for i, w in enumerate(works)}, 3).values())
    cells = [f"{each:.2f} s" for each in times]
    factorisations, lead = times[0] / times[1], times[3] / times[2]
    rows = [
        ["Model", "Peer", "satcore", "Peer", "Ratio", "Goal"],
        [
            *("300 x 300 grid", "One splu", *cells[:2], f"{factorisations:.1f} of them"),
            verdict("20", factorisations <= 20),
        ],
        ["Two halves", "Dense policy iteration", *cells[2:], f"{lead:.1f}x", at_least(lead, 1)],
    ]
    show("solve, on models that mix slowly", rows, 2)


def show_release() -> None:
    rows = [["Model", "ms", "The release", "Speed-up", "Goal"]]
    for name in MODELS:
        is_slow = name == "river_swim(10000)"
        ours, theirs = medians(
            {
                str(released): partial(in_fresh_process, solve_seconds, name, released=released)
                for released in (False, True)
            },
            1 if is_slow else 3,
        ).values()
        figures = f"{ours * 1e3:,.3f}", f"{theirs * 1e3:,.3f}", f"{theirs / ours:.2f}x"
        rows.append([name, *figures, at_least(theirs / ours, 50 if is_slow else 0.91)])
    show("solve, against the release", rows)


def longest_wait(work: Callable[[], object], limit: float = 3) -> float:
    """Give the most CPU seconds for which a signal waited. After the limit, one stops the work."""
    times = [process_time()]

    def handle(*_: object) -> None:
        times.append(process_time())
        if times[-1] - times[0] > limit:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise TimeoutError

    previous = signal.signal(signal.SIGALRM, handle)
    with suppress(TimeoutError):
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        work()
        signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)
    return float(np.diff([*times, process_time()]).max())


def show_ctrl_c() -> None:
    rows = [["Model", "solve", "gain", "Goal"]]
    for make in (mdp.random_mdp, mdp.random_deterministic_mdp):
        model = make(LARGE, 4, seed=0)
        works = partial(mdp.solve, model), partial(mdp.gain, model, np.ones(LARGE, int))
        waits = [longest_wait(work) for work in works]
        cells = [f"{wait:.2f} s" for wait in waits]
        rows.append([make.__name__, *cells, verdict("1 s", max(waits) <= 1)])
    show(f"The longest wait for Ctrl-C, with {LARGE:,} states and 4 actions", rows)


def main() -> None:
    show_peers()
    show_release()
    show_ctrl_c()
