"""A Recommender over a long life: what it holds, and what it loses to delay."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context

import numpy as np
import psutil

import satcore as sc
from bench.common import show, verdict
from bench.live import OUT_OF_REACH, REACHABLE, SECRET, STORES, Clock, click_rates, serve
from satcore.serving import Recommender

RATES = dict(enumerate(click_rates(200).tolist()))
RUNS = 20


@contextmanager
def deployment(store_name: str) -> Iterator[tuple[Callable[[], float], Callable[[], int]]]:
    """A function that serves 10,000 decisions and gives their sync's ms, and the store's size."""
    clock, rng = Clock(), np.random.default_rng(0)
    with STORES[store_name]() as store:
        policy = sc.SatThompson(len(RATES), REACHABLE)
        with Recommender(
            policy, store=store.url, window=10, retention=40, secret=SECRET, seed=0, clock=clock
        ) as recommender:

            def batch() -> float:
                serve(recommender, RATES, 10_000, rng)
                clock.time += 1
                start = time.perf_counter()
                recommender.sync()
                return (time.perf_counter() - start) * 1e3

            yield batch, store.size


def age(store_name: str) -> list[tuple[float, float, float]]:
    """The worker's MiB, the store's MiB and a sync's ms, at 1 and at 10 million decisions."""
    sizes = []
    with deployment(store_name) as (old, store_size):
        for batches in (100, 900):
            for _ in range(batches):
                old()
            sizes.append((psutil.Process().memory_info().rss / 2**20, store_size() / 2**20))
        # A young twin takes turns with it, since the machine's speed drifts by more than 10%.
        with deployment(store_name) as (young, _size):
            for _ in range(80):
                young()
            syncs = np.median([(young(), old()) for _ in range(40)], axis=0)
    return [(*size, sync) for size, sync in zip(sizes, syncs, strict=True)]


def show_ageing() -> None:
    rows = [["Store", "Measure", "At 1,000,000", "At 10,000,000", "Goal"]]
    for name in STORES:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # for a clean measure of memory
            young, old = pool.submit(age, name).result()
        for measure, before, after in zip(
            ("Worker, MiB", "Store, MiB", "Sync, ms"), young, old, strict=True
        ):
            flat = verdict("flat, within 10%", after <= 1.1 * before)
            rows.append([name, measure, f"{before:.2f}", f"{after:.2f}", flat])
    show("Syncs of 10,000 decisions, with a window of 10 syncs and a retention of 40", rows, 2)


def regrets(policy: sc.Policy[int], explore: float, seed: int) -> tuple[float, float]:
    """Satisficing regret at the reachable threshold, and regret, over 48 windows of 18,000."""
    clock, rng, shown = Clock(), np.random.default_rng(seed), []
    with Recommender(policy, window=1800, explore=explore, seed=seed, clock=clock) as recommender:
        for _ in range(48):
            shown.append(serve(recommender, RATES, 18_000, rng)[0])
            clock.time += 1800
            recommender.sync()
    rates = np.concatenate(shown)
    return np.maximum(REACHABLE - rates, 0).sum(), (max(RATES.values()) - rates).sum()


def show_regret() -> None:
    rows = [["Threshold", "Measure", "explore", "Thompson", "SatThompson", "Ratio", "Goal"]]
    for explore in (0, 0.01):
        thompson = np.array([regrets(sc.Thompson(200), explore, seed) for seed in range(RUNS)]).T
        for column, (threshold, measure, goal) in enumerate(
            [(REACHABLE, "satisficing regret", 1 / 3), (OUT_OF_REACH, "regret", 1.15)]
        ):
            policy = sc.SatThompson(200, threshold)
            ours = np.array([regrets(policy, explore, seed)[column] for seed in range(RUNS)])
            ratio = ours.mean() / thompson[column].mean()
            cells = (
                f"{each.mean():,.0f} ± {each.std(ddof=1) / RUNS**0.5:,.0f}"
                for each in (thompson[column], ours)
            )
            met = verdict(f"{goal:.2f}x", ratio <= goal)
            rows.append([str(threshold), measure, str(explore), *cells, f"{ratio:.2f}x", met])
    show(f"Regret under delay, over {RUNS} runs", rows, 3)


def main() -> None:
    show_ageing()
    show_regret()
