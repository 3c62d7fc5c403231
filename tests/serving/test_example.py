"""The services in examples/, with two worker processes."""

import os
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

import satcore as sc
from loopback import free_port, wait_until
from satcore.serving import Recommender
from support import needs_posix
from support_serving import upworthy_tests

WINDOW = 1.5


def upworthy_rates():
    """Of the test whose best headline is furthest ahead of its second."""
    ranked = ((sorted(rates.values()), rates) for rates in upworthy_tests() if len(rates) > 3)
    return max(ranked, key=lambda each: each[0][-1] - each[0][-2])[1]


@contextmanager
def service(module, **settings):
    port, folder = free_port(), Path(__file__).parents[2] / "examples"
    command = [sys.executable, "-m", "uvicorn", f"{module}:app", "--app-dir", folder]
    command += ["--workers", "2", "--host", "127.0.0.1", "--port", str(port), "--no-access-log"]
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
@pytest.mark.integration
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

    settings = {"ITEMS": ",".join(rates), "STORE": store, "SYNC_EVERY": "0.1"}
    with service("service", **settings, WINDOW=str(WINDOW), THRESHOLD="0.03") as client:
        for _ in range(1500):
            visit(client)
        wait_until(lambda: visit(client) or len(workers) == 2)
        assert client.post("/click/forged").status_code == 400
        assert client.get("/recommend", params={"seen": list(rates)}).status_code == 404
        assert client.get("/health").json()["lost_decisions"] == 0
        assert client.get("/status").json().keys() == {"state", "leader", "served_mean"}

    policy = sc.SatThompson(list(rates), 0.03)
    reader = Recommender(policy, store=store, window=WINDOW, clock=lambda: time.time() + WINDOW)
    reader.close()
    totals = reader.totals("news")
    assert totals.counts.tolist() == [shown[arm] for arm in rates]
    assert totals.sums.tolist() == [clicked[arm] for arm in rates]
    assert clicked.total() > 10


@needs_posix
@pytest.mark.integration
def test_a_headline_test_goes_from_nothing_to_a_verdict(tmp_path):
    settings = {"STORE": f"sqlite:///{tmp_path}/tests.db", "SYNC_EVERY": "0.05"}
    headlines, rng = {"headlines": ["Dull", "<b>Sharp</b>"]}, random.Random(0)

    with service("headlines", **settings, WINDOW="0.5") as client:

        def visit():
            for user in (rng.random() for _ in range(20)):
                shown = client.post("/articles/17/view", params={"user": user}, json=headlines)
                if rng.random() < (0.1 if shown.json()["arm"] == "Dull" else 0.7):
                    client.post(f"/click/{shown.json()['ticket']}")
            return client.get("/articles/17/verdict").json()

        wait_until(lambda: visit().get("beats_control"))
        assert '"<b>Sharp</b>" leads' in visit()["summary"]
        assert client.get("/articles/18/verdict").status_code == 404
        assert client.post("/articles/18/view", json={"headlines": ["One"]}).status_code == 422
        assert client.post("/articles/17/finish", params={"ship": "Other"}).status_code == 422
        assert client.post("/articles/17/finish").json() == {"shipped": "<b>Sharp</b>"}
        wait_until(lambda: visit()["summary"].startswith("The test has ended"))


@needs_posix
@pytest.mark.integration
def test_a_carousel_learns_who_likes_toys_and_a_new_toy_profits(tmp_path):
    settings = {"STORE": f"sqlite:///{tmp_path}/shop.db", "SYNC_EVERY": "0.05"}
    young, old, rng = {"age": 18, "country": "de"}, {"age": 70, "country": "de"}, random.Random(0)

    with service("carousel", **settings, WINDOW="0.5") as client:

        def lead_of_the_young(product):
            found = [client.post("/predictions", json=each).json() for each in (young, old)]
            return found[0].get(product, 0) - found[1].get(product, 1)

        def visit():
            for visitor in rng.choices([young, old], k=20):
                for slot in client.post("/carousel", json=visitor).json():
                    if (slot["product"] in ("ball", "robot")) == (visitor is young):
                        client.post(f"/click/{slot['ticket']}")

        wait_until(lambda: visit() or lead_of_the_young("ball") > 0.8)
        client.put("/products/kite", json={"kind": "toy", "price": 15}).raise_for_status()
        wait_until(lambda: lead_of_the_young("kite") > 0.5)
        client.delete("/products/saw").raise_for_status()
        wait_until(lambda: "saw" not in client.post("/predictions", json=old).json())
        assert "'age' must be a number" in client.post("/carousel", json={"age": "old"}).text
        assert client.put("/products/car", json={"colour": "red"}).status_code == 422
