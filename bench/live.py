"""What the serving suites share: a clock, stores, and the instance of 200 click rates."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import satcore as sc
from bench.common import arm_names
from satcore.serving import Recommender, Totals

REACHABLE, OUT_OF_REACH = 0.033, 0.05
SECRET = "a benchmark's secret"


def click_rates(arms: int) -> NDArray[np.float64]:
    return np.linspace(0.003, 0.04, arms)


class Clock:
    time = 1.7e9

    def __call__(self) -> float:
        return self.time


class Store(NamedTuple):
    url: str
    size: Callable[[], int]
    server: int | None = None  # its process

    def server_seconds(self) -> float:
        """Give the CPU time that the server has used so far, in all its processes."""
        import psutil  # here, so that it does not count in a worker's memory

        if self.server is None:
            return 0
        first = psutil.Process(self.server)
        return float(sum(sum(each.cpu_times()[:4]) for each in (first, *first.children())))


@contextmanager
def sqlite_store() -> Iterator[Store]:
    with TemporaryDirectory() as folder:
        path = Path(folder, "clicks.db")
        yield Store(f"sqlite:///{path}", lambda: path.stat().st_size)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def redis_store() -> Iterator[Store]:
    """A server of its own, on loopback, with an append-only file."""
    import redis  # here, so that it does not count in the memory of other stores' workers

    port = free_port()
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--appendonly", "yes"]
    with (
        TemporaryDirectory() as folder,
        subprocess.Popen(
            ["redis-server", *options], cwd=folder, stdout=subprocess.DEVNULL
        ) as server,
    ):
        client: Any = redis.Redis("127.0.0.1", port)
        try:
            time.sleep(0.5)
            yield Store(
                f"redis://127.0.0.1:{port}",
                lambda: sum(client.memory_usage(key, samples=0) for key in client.scan_iter()),
                server.pid,
            )
        finally:
            client.close()
            server.kill()


@contextmanager
def postgres_store() -> Iterator[Store]:
    """A server of its own, on loopback, with its default durability."""
    import psycopg

    programs, port = max(Path("/usr/lib/postgresql").glob("*/bin")), free_port()
    url = f"postgresql://satcore@127.0.0.1:{port}/postgres"

    def size() -> int:
        with psycopg.connect(url) as client:
            return int(
                client.execute("SELECT sum(length(value)) FROM satcore_rows").fetchall()[0][0]
            )

    with TemporaryDirectory() as folder:
        user = "postgres" if os.geteuid() == 0 else None
        if user:
            shutil.chown(folder, user)
        run = partial(subprocess.run, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)
        options = f"-h 127.0.0.1 -k '' -p {port} -c max_connections=200"
        run([programs / "initdb", "-U", "satcore", "-A", "trust", "data"])
        run([programs / "pg_ctl", "-D", "data", "-l", "log", "-o", options, "start"])
        try:
            yield Store(url, size, int(Path(folder, "data/postmaster.pid").read_text().split()[0]))
        finally:
            run([programs / "pg_ctl", "-D", "data", "-m", "immediate", "stop"])


STORES = {"SQLite": sqlite_store, "Redis": redis_store, "PostgreSQL": postgres_store}


def serve(
    recommender: Recommender[Any], rates: dict[Any, float], size: int, rng: np.random.Generator
) -> tuple[NDArray[np.float64], float]:
    """Decides and clicks. Gives the true rate of each arm shown, and the seconds spent deciding."""
    shown, seconds = [], 0.0
    for uniforms in np.array_split(rng.random(size), size // 100):
        start = time.perf_counter()
        decisions = [recommender.decide() for _ in range(len(uniforms))]
        seconds += time.perf_counter() - start
        for decision, uniform in zip(decisions, uniforms.tolist(), strict=True):
            shown.append(rates[decision.arm])
            if uniform < shown[-1]:
                recommender.reward(decision.ticket)
    return np.array(shown), seconds


def worker(
    url: str | None, arms: int, clock: Callable[[], float], window: float = 10
) -> Recommender[str]:
    """Make a worker in the slow regime: its threshold is out of reach, so it always samples.

    The suites make and time its syncs themselves.
    """
    policy = sc.SatThompson(arm_names(arms), 0.5)
    return Recommender(
        policy, store=url, window=window, secret=SECRET, clock=clock, sync_every=None
    )


def with_leaders(arms: int, seed: int) -> Totals[str]:
    """Every arm has had 1,000 views at 0.3% to 4%, but the first ten 20,000 at 7% to 8%."""
    counts, rates = np.full(arms, 1000), click_rates(arms)
    counts[:10], rates[:10] = 20_000, np.linspace(0.08, 0.07, 10)
    return Totals(arm_names(arms), counts, np.random.default_rng(seed).binomial(counts, rates))


def fill(recommender: Recommender[str], segments: int, arms: int) -> None:
    """Give each of the segments "0", "1" and so on statistics with clear leaders."""
    for segment in range(segments):
        recommender.warm_start(with_leaders(arms, segment), key="start", segment=str(segment))
        if segment % 1000 == 999:
            recommender.sync()
    recommender.sync()
