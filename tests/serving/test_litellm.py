"""The example that routes LiteLLM's requests. Every answer is a mock, so nothing is called."""

import json
from pathlib import Path

import pytest

from satcore import serving
from support import run_python

pytestmark = pytest.mark.integration

START = f"""
import asyncio, json, os, random, sys
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
sys.path.insert(0, {str(Path(__file__).parents[2] / "examples")!r})
from cheapest_model import *
random.seed(0)
"""
WITH_MOCKS = """
now = [0]
recommender = Recommender(
    sc.Cheapest(COSTS, 0.9), window=1, missing="ignore", seed=0, clock=lambda: now[0]
)
router = make_router(recommender, {mocks})

async def serve():
    answers = []
    for request in range({requests}):
        answers.append(await ask(router, recommender, "Hello"))
        if request % 10 == 9:
            now[0] += 10
            recommender.sync()
    return answers

answers = asyncio.run(serve())
status = recommender.status()
print(json.dumps([answers, status.requests, status.served_count, *map(list, (
    status.shares, status.means, status.costs
))]))
"""
WITH_OWN_PRICES = """
def priced(model_list, make=litellm.Router, **options):
    for each in model_list:
        each["litellm_params"] |= {"input_cost_per_token": 1e-5, "output_cost_per_token": 1e-5}
    return make(model_list=model_list, **options)

litellm.Router = priced
"""


def served(requests, setup="", **mocks):
    mocks = {arm: arm for arm in ("small", "medium", "large")} | mocks
    output = run_python(START + setup + WITH_MOCKS.format(mocks=mocks, requests=requests))
    return json.loads(output.splitlines()[-1])


def test_the_example_runs_as_it_is(tmp_path):
    output = run_python(f"{START}os.chdir({str(tmp_path)!r}); asyncio.run(main(600))")
    assert "The promise is " in output
    assert serving.read(f"sqlite:///{tmp_path}/models.db").status().served_count > 100


def test_litellm_calls_the_model_that_was_decided_and_its_bill_is_learned():
    answers, requests, graded, shares, _, costs = served(1000)
    assert requests == 1000
    assert 450 < graded < 550
    counts = [answers.count(arm) for arm in ("small", "medium", "large")]
    assert counts == pytest.approx([1000 * share for share in shares])
    assert counts[2] < 300
    assert costs == pytest.approx([9e-6, 3.6e-5, 1.8e-4], rel=0.02)


def test_the_bill_is_at_a_deployments_own_prices():
    *_, costs = served(1000, WITH_OWN_PRICES)
    assert costs == pytest.approx([3e-4] * 3, rel=0.2)  # A mock uses 30 tokens.


def test_a_model_that_fails_is_replaced_and_counts_as_bad():
    answers, requests, _, shares, means, _ = served(60, small="litellm.InternalServerError")
    assert set(answers) <= {"medium", "large"}
    assert requests - 60 == pytest.approx(requests * shares[0])
    assert means[0] == 0
