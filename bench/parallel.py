"""One simulation on one thread, two threads, two processes and two running Dask workers."""

from concurrent.futures import Executor, ProcessPoolExecutor
from multiprocessing import get_context
from time import perf_counter

from distributed import Client, LocalCluster

import satcore as sc
from bench.common import THRESHOLD, at_least, show, spread_means, verdict

ARMS, HORIZON, SECONDS = 200, 1_000_000, 11


def seconds(runs: int, workers: int, executor: Executor | None = None) -> float:
    env, start = sc.BernoulliBandit(spread_means(ARMS)), perf_counter()
    evaluator = sc.Evaluator(
        env, HORIZON, runs, THRESHOLD, seed=0, workers=workers, executor=executor
    )
    evaluator.run({"ucb": sc.UCB1(ARMS)})
    return perf_counter() - start


def main() -> None:
    runs = int(SECONDS * 64 / seconds(64, 2))
    one, two = seconds(runs, 1), seconds(runs, 2)
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        seconds(4, 2, pool)
        pooled = seconds(runs, 2, pool)
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            protocol="tcp",
            processes=True,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        seconds(4, 2, client.get_executor())
        dask = seconds(runs, 2, client.get_executor())
    show(
        f"{runs} runs of UCB1 on {ARMS} arms, {HORIZON:,} steps each",
        [
            ["On", "Seconds", "Against two threads", "Goal"],
            ["One thread", f"{one:.1f}", f"{one / two:.2f}x", at_least(one / two, 1.8)],
            ["Two threads", f"{two:.1f}", "", ""],
            ["Two processes", f"{pooled:.1f}", f"{pooled / two:.2f}x", ""],
            [
                "Two Dask workers",
                f"{dask:.1f}",
                f"{dask / two:.2f}x",
                verdict("1.25x", dask <= 1.25 * two),
            ],
        ],
    )
