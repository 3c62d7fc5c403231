"""`select_many` on a million rows, beside NumPy on the same threads.

NumPy works on parts that fit the cache, with one BLAS thread for each of its own, which is its
fastest way. It neither checks nor scales the contexts, and gives no draw and no propensity.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import perf_counter

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import satcore as sc
from bench.common import at_least, medians, show
from bench.context_sets import Floats
from satcore._memory import usable_cores

ROWS, FEATURES, ARMS = 1_000_000, 32, 100


def trained(threshold: float, rows: int) -> sc.ContextualPolicy[int]:
    rng = np.random.default_rng(0)
    policy = sc.ContextualSatThompson(ARMS, threshold, features=FEATURES, seed=0)
    contexts, arms = rng.normal(size=(rows, FEATURES)), rng.integers(ARMS, size=rows)
    scores = (contexts * rng.normal(0, FEATURES**-0.5, (ARMS, FEATURES))[arms]).sum(axis=1)
    policy.update_many(contexts, arms.tolist(), rng.random(rows) < 1 / (1 + np.exp(2.5 - scores)))
    return policy


def timed(work: Callable[[], object], _seed: int) -> float:
    start = perf_counter()
    work()
    return perf_counter() - start


def in_parts(work: Callable[[Floats], object], contexts: Floats, size: int) -> None:
    def take(own: Floats) -> list[object]:
        return [work(own[start : start + size]) for start in range(0, len(own), size)]

    with threadpool_limits(1), ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(take, np.array_split(contexts, usable_cores())))


def main() -> None:
    rng = np.random.default_rng(1)
    contexts, weights = rng.normal(size=(ROWS, FEATURES)), rng.normal(size=(FEATURES, ARMS))
    covariances = rng.normal(size=(FEATURES, ARMS * FEATURES))
    frame = pd.DataFrame(contexts, columns=[f"x{i}" for i in range(FEATURES)])

    def best(part: Floats) -> object:
        return (part @ weights).argmax(axis=1)

    def moments(part: Floats) -> object:
        steps = (part @ covariances).reshape(len(part), ARMS, FEATURES)
        return (part @ weights)[:, 0].sum() + (steps @ part[:, :, None])[:, 0].sum()

    settled, unsettled, young = trained(0, 200_000), trained(1, 200_000), trained(1, 2000)
    cases: dict[str, tuple[Callable[[], object], str, float]] = {
        "settled": (partial(settled.select_many, contexts), "best", 1),
        "settled, from a frame": (partial(settled.select_many, frame), "best", 1),
        "unsettled, after 200,000 rewards": (
            partial(unsettled.select_many, contexts),
            "moments",
            2,
        ),
        "unsettled, after 2,000": (partial(young.select_many, contexts), "moments", 2),
    }
    peers: dict[str, Callable[[], object]] = {
        "whole": partial(best, contexts),
        **{f"best {size}": partial(in_parts, best, contexts, size) for size in (256, 1024, 4096)},
        **{f"moments {size}": partial(in_parts, moments, contexts, size) for size in (32, 256)},
    }
    work = {name: own for name, (own, _, _) in cases.items()} | peers
    seconds = medians({name: partial(timed, each) for name, each in work.items()})
    rows = [["Rows", "ms", "NumPy, ms", "Against NumPy", "Goal"]]
    for name, (_, peer, goal) in cases.items():
        fastest = min(each for other, each in seconds.items() if other.startswith(peer))
        ratio, times = fastest / seconds[name], (seconds[name], fastest)
        rows.append(
            [name, *(f"{t * 1e3:.0f}" for t in times), f"{ratio:.2f}x", at_least(ratio, goal)]
        )
    whole = f"{seconds['whole'] * 1e3:.0f}"
    rows.append(["NumPy's product and argmax in one call", "", whole, "", ""])
    show(f"{ROWS:,} rows of {FEATURES} features, {ARMS} arms and {usable_cores()} threads", rows)
