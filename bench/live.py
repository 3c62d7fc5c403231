"""What the serving suites share: a clock, stores, and the instance of 200 click rates."""

import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import redis
from numpy.typing import NDArray

from satcore.serving import Recommender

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


@contextmanager
def sqlite_store() -> Iterator[Store]:
    with TemporaryDirectory() as folder:
        path = Path(folder, "clicks.db")
        yield Store(f"sqlite:///{path}", lambda: path.stat().st_size)


@contextmanager
def redis_store() -> Iterator[Store]:
    """A server of its own, on loopback, with an append-only file."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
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
            )
        finally:
            client.close()
            server.kill()


STORES = {"SQLite": sqlite_store, "Redis": redis_store}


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
