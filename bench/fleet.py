"""128 worker processes that sync with one store every two seconds."""

import time
from multiprocessing import get_context

import numpy as np

from bench.common import show, verdict
from bench.live import STORES, fill, worker
from satcore.serving import Recommender, StoreError

WORKERS, PAUSE, SECONDS = 128, 2.0, 20
DECISIONS = 200  # of each worker, between its syncs


def synced(live: Recommender[str]) -> bool:
    try:
        live.sync()
    except StoreError:
        return False
    return True


def work(url: str, segments: int, arms: int, start: float, number: int) -> tuple[list[float], int]:
    """Serve until the time is up. Give the seconds of each sync, and how many failed."""
    rng, seconds, failed = np.random.default_rng(number), [], 0
    time.sleep(number * (start - time.time()) / WORKERS * 0.8)  # a rolling start
    with worker(url, arms, time.time, window=6) as live:
        failed += not synced(live)
        time.sleep(max(0, start - time.time()) + rng.random() * PAUSE)
        while time.time() < start + SECONDS:
            for segment in rng.integers(segments, size=DECISIONS).astype(str).tolist():
                decision = live.decide(segment)
                if rng.random() < 0.075:
                    live.reward(decision.ticket)
            began = time.perf_counter()
            failed += not synced(live)
            seconds.append(time.perf_counter() - began)
            time.sleep(PAUSE)
        time.sleep(max(0, start + SECONDS + 5 - time.time()) + number / 20)  # a rolling stop
    return seconds, failed


def main() -> None:
    header = ["Store", "Segments x arms", "Syncs", "Failed", "Fewest of a worker", "Median, ms"]
    rows = [[*header, "Slowest, ms", "Goal"]]
    for name, open_store in STORES.items():
        for segments, arms in ((1, 200), (100, 1000)):
            with open_store() as store:
                with worker(store.url, arms, time.time, window=6) as founder:
                    fill(founder, segments, arms)
                with get_context("fork").Pool(WORKERS) as pool:
                    start = time.time() + (4 if segments == 1 else 15)
                    jobs = [(store.url, segments, arms, start, i) for i in range(WORKERS)]
                    outcomes = pool.starmap(work, jobs, chunksize=1)
            seconds = np.concatenate([each for each, _ in outcomes])
            failed = sum(failures for _, failures in outcomes)
            fewest = min(len(each) - failures for each, failures in outcomes)
            times = f"{np.median(seconds) * 1e3:.0f}", f"{seconds.max() * 1e3:.0f}"
            met = verdict("none fails or starves", not failed and fewest >= SECONDS / PAUSE / 2)
            counts = str(len(seconds)), str(failed), str(fewest)
            rows.append([name, f"{segments} x {arms:,}", *counts, *times, met])
    show(f"{WORKERS} workers for {SECONDS} s, with {DECISIONS} decisions in each sync", rows, 2)
