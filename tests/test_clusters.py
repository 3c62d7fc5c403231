"""Other processes give the results of a local run, even if one is killed."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import asdict
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import satcore as sc
from satcore import mdp
from support import needs_posix

pytestmark = [needs_posix, pytest.mark.integration]
RACES = {
    "bandits": (
        partial(sc.Evaluator, sc.BernoulliBandit(np.arange(20) / 20), 100_000, 70, 0.8, delay=3),
        {"sat": sc.SatThompson(20, 0.8), "ucb": sc.UCB1(20)},
    ),
    "mdps": (
        partial(sc.MDPEvaluator, mdp.river_swim(), 50_000, 70, 0.3),
        {"sat": mdp.SatPSRL(6, 2, 0.3), "ucrl": mdp.UCRL2(6, 2)},
    ),
}
every_race = pytest.mark.parametrize("race", RACES)


def run(race, **options):
    evaluator, policies = RACES[race]
    results = evaluator(seed=0, **options).run(policies)
    return {name: asdict(result) for name, result in results.items()}


def killer(victims):
    """Kills a process once some batches are back, and others are not."""

    def progress(done, total):
        if 0 < done < total and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    return progress


@pytest.fixture(scope="module")
def client():
    # Dask's defaults reach beyond loopback.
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
        yield client


@every_race
def test_dask_survives_a_killed_worker(client, race):
    client.wait_for_workers(2)
    victims = list(client.run(os.getpid).values())[:1]
    found = run(race, executor=client.get_executor(), progress=killer(victims))
    assert not victims
    np.testing.assert_equal(found, run(race))


def test_a_batch_that_an_executor_fails_is_tried_again():
    class Flaky(ThreadPoolExecutor):
        submitted = 0

        def submit(self, *call):
            self.submitted += 1
            return super().submit(*((int, "lost") if self.submitted == 3 else call))

    with Flaky(2) as flaky:
        np.testing.assert_equal(run("bandits", executor=flaky), run("bandits"))


def test_the_manuals_example(client):
    page = (Path(__file__).parents[1] / "docs/evaluation.md").read_text(encoding="utf-8")
    code = page.split("```python cluster\n")[1].split("```")[0]
    names = {"sc": sc, "env": sc.BernoulliBandit([i / 20 for i in range(20)])}
    exec(code.replace("tcp://your-scheduler:8786", client.scheduler.address), names)
    names["client"].close()
    assert names["results"]["ucb"].pulls.shape == (1000, 20)


def test_dask_is_sent_the_model_once(client):
    pickled = []

    class Counted:
        def __call__(self, rng):
            return sc.BernoulliBandit([0.2, 0.8])

        def __reduce__(self):
            pickled.append(1)
            return eval, ("lambda rng: __import__('satcore').BernoulliBandit([0.2, 0.8])",)

    env = Counted()
    evaluator = sc.Evaluator(env, 10, 64, executor=client.get_executor())
    assert evaluator.run({"it": sc.UCB1(2)})["it"].pulls.sum() == 640
    assert 1 <= len(pickled) < 8


WITHOUT_SATCORE = """
import asyncio, sys
sys.modules["satcore"] = None
from distributed import Scheduler, Worker

async def main():
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    async with Scheduler(port=0, dashboard=False, **options) as scheduler:
        async with Worker(scheduler.address, name="bare", nthreads=8, dashboard=False, **options):
            print(scheduler.address, flush=True)
            await asyncio.to_thread(sys.stdin.read)

asyncio.run(main())
"""
WITH_SATCORE = """
import asyncio, sys
from distributed import Worker

async def main():
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    async with Worker(sys.argv[1], name="full", nthreads=1, resources={"sat": 1}, **options):
        await asyncio.to_thread(sys.stdin.read)

asyncio.run(main())
"""


def test_only_the_executors_own_workers_need_satcore():
    def start(*code):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return subprocess.Popen([sys.executable, "-c", *code], text=True, **pipes)

    with start(WITHOUT_SATCORE) as scheduler:
        address = scheduler.stdout.readline().strip()
        with start(WITH_SATCORE, address), Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            for options in ({"workers": ["full"]}, {"resources": {"sat": 1}}):
                executor = client.get_executor(**options)
                np.testing.assert_equal(run("bandits", executor=executor), run("bandits"))
            evaluator = sc.Evaluator(sc.BernoulliBandit([0.5]), 5, 1, executor=executor)
            with pytest.raises(ValueError, match="the policy has 3 arms"):
                evaluator.run({("wrong", 3): lambda rng: sc.UCB1(3)})


def test_a_nightly_job_over_partitions(client):
    rng = np.random.default_rng(0)
    users = pd.DataFrame({"age": rng.normal(40, 9, 4000), "land": rng.choice(["de", "fr"], 4000)})
    features, arms = sc.Features.from_sample(users), ["coat", "hat"]
    policy = sc.ContextualSatThompson(arms, 0.3, features=features, seed=0)
    policy.update_many(users[:400], arms * 200, [1, 0] * 200)
    table = dd.from_pandas(users, npartitions=4)

    def night(table):
        meta = {"arm": str, "propensity": float}
        return table.map_partitions(lambda part: policy.select_many(part).to_frame(), meta=meta)

    def explored(found):
        return [set(np.flatnonzero(part == "hat")) for part in found.arm.to_numpy().reshape(4, -1)]

    found = night(table).compute()
    assert found.index.equals(users.index)
    assert found.equals(night(table).compute())  # So a task that is retried gives the same.
    assert found.propensity.tolist() == pytest.approx(np.where(found.arm == "hat", 0.005, 0.995))
    first, second, *_ = explored(found)
    assert first
    assert not first & second
    policy.update_many(users, found.arm, found.arm == "coat")
    assert not first & explored(night(table).compute())[0]
    some = night(table.map_partitions(lambda part: part[part.index >= 1000])).compute()
    assert (len(some), some.arm.dtype) == (3000, found.arm.dtype)


def test_a_client_is_not_an_executor(client):
    with pytest.raises(TypeError, match=r"client\.get_executor\(\)"):
        run("bandits", executor=client)


@every_race
def test_a_process_pool(race):
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        np.testing.assert_equal(run(race, executor=pool), run(race))
        victims = [pool.submit(os.getpid).result()]
        with pytest.raises(BrokenProcessPool):  # it cannot replace a worker, but must not hang
            run(race, executor=pool, progress=killer(victims))
