"""A service with default options under gunicorn, through a reload and a normal stop."""

import os
import random
import shutil
import signal
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from loopback import wait_until
from satcore import serving
from support import needs_posix
from support_serving import shared_stores, totals_of

pytestmark = [needs_posix, pytest.mark.integration]

WINDOW = 1.5
RATES = {"poor": 0.05, "good": 0.7, "recalled": 0.05, "new": 0.05}
SERVICE = """
import os, pathlib
import prometheus_client
import satcore as sc
from satcore import serving

policy = sc.SatThompson(pathlib.Path("arms").read_text().split(), 0.5)
recommender = serving.Recommender(policy, window={window}, store={store!r})
prometheus_client.REGISTRY.register(serving.metrics(recommender))

def app(request, respond):
    respond("200 OK", [("X-Worker", str(os.getpid()))])
    path = request["PATH_INFO"][1:]
    if path == "metrics":
        return [prometheus_client.generate_latest()]
    if path:
        return [recommender.reward(path).encode()]
    decision = recommender.decide()
    return [f"{{decision.arm}} {{decision.ticket}}".encode()]
"""


class Site:
    """A running server, with a count of what it has shown and of the clicks that it accepted."""

    def __init__(self, server, client):
        self.server, self.client, self.rng = server, client, random.Random(0)
        self.shown, self.clicked, self.workers, self.scrapes = Counter(), Counter(), set(), []

    def visit(self):
        answer = self.client.get("/")
        arm, ticket = answer.text.split()
        self.shown[arm] += 1
        self.workers.add(int(answer.headers["X-Worker"]))
        if self.rng.random() < RATES[arm]:
            outcomes = {self.client.get(f"/{ticket}").text for _ in range(2)}
            assert outcomes <= {"accepted", "expired"}
            self.clicked[arm] += "accepted" in outcomes
        if self.shown.total() % 10 == 0:
            self.scrape()
        return arm

    def scrape(self):
        """Check that no counter has fallen, and that the decisions are exact."""
        text = self.client.get("/metrics").text
        counters = {
            (sample.name, *sample.labels.values()): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if family.name.startswith("satcore") and family.type in ("counter", "summary")
        }
        for earlier in self.scrapes[-1:]:
            assert [key for key in earlier if counters[key] < earlier[key]] == []
        assert counters["satcore_decisions_total", "default"] == self.shown.total()
        self.scrapes.append(counters)
        return text

    def visit_until_it_has_learned(self):
        wait_until(lambda: [self.visit() for _ in range(40)].count("good") >= 38, 60)

    def reload(self):
        """Replace the workers, with requests coming in all the while."""
        old = set(self.workers)
        self.server.send_signal(signal.SIGHUP)
        wait_until(lambda: self.visit() and len(self.workers - old) == 3, 60)
        wait_until(lambda: not any(map(is_alive, old)))


def is_alive(process):
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    return True


@contextmanager
def site(folder, store, *options):
    (folder / "service.py").write_text(SERVICE.format(window=WINDOW, store=store))
    command = [
        sys.executable,
        "-m",
        "gunicorn",
        "-w3",
        "-b",
        "unix:socket",
        *options,
        "service:app",
    ]
    variables = os.environ | dict.fromkeys(["HOME", "XDG_RUNTIME_DIR", "TMPDIR"], str(folder))
    transport = httpx.HTTPTransport(uds=str(folder / "socket"))
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=variables, stderr=log) as server,
        httpx.Client(transport=transport, base_url="http://site", timeout=60) as client,
    ):
        try:
            # This waits for the log, since the socket's file exists before it takes connections.
            wait_until(lambda: "Listening at" in (folder / "log").read_text())
            running = Site(server, client)
            wait_until(lambda: running.visit() and len(running.workers) == 3, 60)
            yield running
        finally:
            server.terminate()
    assert (server.returncode, (folder / "log").read_text().count("lost")) == (0, 0)


def assert_exact(store, running, arms):
    found = wait_until(lambda: not (each := serving.read(store)).status().open_decisions and each)
    expected = {arm: (running.shown[arm], running.clicked[arm]) for arm in arms}
    assert totals_of(found) == {arm: figures for arm, figures in expected.items() if figures[0]}
    assert found.status().served_count == running.shown.total()


@shared_stores
def test_it_learns_counts_exactly_and_shows_no_removed_arm(store, tmp_path):
    (tmp_path / "arms").write_text("poor good recalled")
    with site(tmp_path, store) as running:
        running.visit_until_it_has_learned()
        (tmp_path / "arms").write_text("poor good new")
        running.reload()
        assert "recalled" not in [running.visit() for _ in range(300)]
    assert serving.read(store).arms == ("poor", "good", "new")
    assert_exact(store, running, ["poor", "good", "new"])


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is missing")
def test_a_preloaded_service_and_its_metrics(sqlite, tmp_path):
    (tmp_path / "arms").write_text("poor good")
    with site(tmp_path, sqlite, "--preload") as running:
        running.visit_until_it_has_learned()
        running.reload()
        own = [line for line in running.scrape().splitlines() if "satcore_" in line]
        subprocess.run(
            ["promtool", "check", "metrics"], input="\n".join([*own, ""]), text=True, check=True
        )
        assert running.scrapes[-1]["satcore_served_reward_count", "default"] > 0
    assert_exact(sqlite, running, ["poor", "good"])
