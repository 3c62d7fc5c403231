"""examples/service.py, with two worker processes."""

import csv
import os
import random
import subprocess
import sys
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from pathlib import Path

import httpx

import satcore as sc
from loopback import free_port, wait_until
from satcore.serving import Recommender
from support import data_file, needs_posix

WINDOW = 1.5


def upworthy_rates():
    """Of the test whose best headline is furthest ahead of its second."""
    tests = defaultdict(dict)
    with data_file("upworthy/tests.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            tests[row["test_id"]][row["variant"]] = int(row["clicks"]) / int(row["impressions"])
    ranked = ((sorted(rates.values()), rates) for rates in tests.values() if len(rates) > 3)
    return max(ranked, key=lambda each: each[0][-1] - each[0][-2])[1]


@contextmanager
def service(**settings):
    port, folder = free_port(), Path(__file__).parents[2] / "examples"
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        "service:app",
        "--app-dir",
        folder,
        "--workers",
        "2",
    ]
    command += ["--host", "127.0.0.1", "--port", str(port), "--no-access-log"]
    with subprocess.Popen(
        command, env={**os.environ, **settings}, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            for _ in range(2):
                assert any("startup complete" in line for line in server.stderr)
            # Each request takes a new connection, and so either worker.
            with httpx.Client(
                base_url=f"http://127.0.0.1:{port}",
                headers={"Connection": "close"},
                transport=httpx.HTTPTransport(retries=5),
                trust_env=False,
            ) as client:
                yield client
        finally:
            server.terminate()
            server.communicate(timeout=60)


@needs_posix
def test_two_workers_count_every_click_once(tmp_path):
    rates, rng, store = upworthy_rates(), random.Random(0), f"sqlite:///{tmp_path}/clicks.db"
    shown, clicked, workers = Counter(), Counter(), set()

    def visit(client):
        decision = client.get("/recommend", params={"segment": "news"}).json()
        shown[decision["arm"]] += 1
        workers.add(decision["ticket"][:10])
        if rng.random() < rates[decision["arm"]]:
            answers = [client.post(f"/click/{decision['ticket']}").json() for _ in range(2)]
            clicked[decision["arm"]] += {"outcome": "accepted"} in answers

    settings = {"ITEMS": ",".join(rates), "SECRET": "key", "STORE": store, "SYNC_EVERY": "0.1"}
    with service(**settings, WINDOW=str(WINDOW), THRESHOLD="0.03") as client:
        for _ in range(1500):
            visit(client)
        wait_until(lambda: visit(client) or len(workers) == 2)
        assert client.post("/click/forged").status_code == 400
        assert client.get("/recommend", params={"seen": list(rates)}).status_code == 404
        assert client.get("/health").json()["lost_decisions"] == 0
        assert client.get("/status").json().keys() == {"state", "leader", "served_mean"}

    policy = sc.SatThompson(["unused"], 0.03)
    reader = Recommender(policy, store=store, window=WINDOW, clock=lambda: time.time() + WINDOW)
    reader.close()
    totals = reader.totals("news")
    assert totals.counts.tolist() == [shown[arm] for arm in rates]
    assert totals.sums.tolist() == [clicked[arm] for arm in rates]
    assert clicked.total() > 10
