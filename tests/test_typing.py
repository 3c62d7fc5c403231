"""A strictly typed application sees exact types."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import get_type_hints

import pytest
from mypy import api

import satcore

APPLICATION = """
from typing import assert_type

import satcore as sc
from satcore import logs, mdp, serving

named = sc.SatThompson(["a", "b"], threshold=0.02)
assert_type(named.select(), str)
assert_type(named.slate(2, exclude=["a"]), list[str])
assert_type(named.probabilities(), dict[str, float])
assert_type(named.status().leader, str | None)
named.update(0, 1.0)  # type: ignore[arg-type]

numbered = sc.UCB1(arms=20)
assert_type(numbered.select(), int)
numbered.update("a", 1.0)  # type: ignore[arg-type]

assert_type(sc.load("policy.json", arm_type=str), sc.Policy[str])
assert_type(logs.read_totals("a.csv", arm="a", reward="b").arms, tuple[str, ...])

recommender = serving.Recommender(named, window=60)
assert_type(recommender.decide().arm, str)
assert_type(recommender.slate(2), list[serving.Decision[str]])
assert_type(recommender.status().leader, str | None)
recommender.decide(among=[1])  # type: ignore[list-item]

tests = serving.Experiments(sc.WithinBest(0.1), window=60)
assert_type(tests.decide("id", user="cookie").arm, str)
assert_type(tests.verdict("id"), sc.Verdict[str])
assert_type(sc.verdict(sc.Totals([1, 2], [9, 9], [0, 1])).leader, int | None)
assert_type(sc.SatThompson(["a", "b"], sc.AboveControl(0.05)).select(), str)
sc.SatUCB(2, sc.WithinBest(0.1))  # type: ignore[arg-type]

results = sc.Evaluator(sc.BernoulliBandit([0.1, 0.2])).run({"a": named, "b": numbered})
assert_type(results["a"], sc.Result)
assert_type(results, sc.Results[sc.Result])
levels: dict[tuple[str, float], sc.Policy[int]] = {("SatUCB", 0.5): sc.SatUCB(2, 0.5)}
swept = sc.Evaluator(sc.BernoulliBandit([0.1, 0.2])).run(levels)
assert_type(swept, sc.Results[sc.Result, tuple[str, float]])
assert_type(swept["SatUCB", 0.5], sc.Result)
swept["SatUCB"]  # type: ignore[index]
sc.Evaluator(sc.BernoulliBandit([0.1, 0.2])).run({("a", 1): named, "b": numbered})


class Own:
    def __init__(self, rng: object) -> None: ...
    def select(self, context: dict[str, float]) -> int:
        return 0

    def update(self, context: dict[str, float], arm: int, reward: float) -> None: ...


sc.Evaluator(sc.ContextualBandit([{"age": 1}], [[0.1, 0.2]])).run({"own": Own})

log = logs.read("a.csv", arm_type=int)
assert_type(log.totals().arms, tuple[int, ...])
assert_type(logs.replay(log, numbered).policy.select(), int)
assert_type(logs.estimate(log, {1: 0.5, 2: 0.5}).interval, tuple[float, float])
assert_type(logs.advise_threshold(log.totals()).threshold, float)
logs.replay(log, named)  # type: ignore[misc]
logs.read("a.csv", sheets="a")  # type: ignore[call-overload]
logs.read_totals("a.csv", columns="*", missing="skip")  # type: ignore[call-overload]

visitor = {"age": 31, "country": "de"}
personal = sc.ContextualSatThompson(["a", "b"], 0.05, features=sc.Features.from_sample([visitor]))
assert_type(personal.select(visitor), str)
assert_type(personal.predict(visitor)["a"].interval, tuple[float, float])
personal.update(visitor, 0, 1.0)  # type: ignore[arg-type]
assert_type(sc.LinUCB(3, features=2).slate([0.5, 1.0], 2), list[int])
assert_type(serving.Recommender(personal, window=60).decide(context=visitor).arm, str)
assert_type(logs.replay(logs.read("a.csv", features="*"), personal).policy.select(visitor), str)
sc.Evaluator(sc.ContextualBandit([visitor], [[0.1, 0.2]])).run({"a": personal, "b": named})

router = sc.Cheapest({"a": 1, "b": 2.5}, 0.9, limits={"slow": sc.AtMost(0.05)})
assert_type(router.select(), str)
assert_type(router.costs, dict[str, float])
assert_type(router.status().best_arm, str | None)
assert_type(router.status().limits["slow"].interval, tuple[float, float])
router.update("a", None)
router.update_many(["a", "b"], [None, 0.5])
router.record("a", {"cost": 0.4, "slow": True})
router.record(0, {"cost": 0.4})  # type: ignore[arg-type]
named.update("a", None)  # type: ignore[arg-type]
sc.Cheapest({"a": 1}, sc.AboveControl(0.1))  # type: ignore[arg-type]
sc.SatThompson(2, 0.5, limits={"slow": 0.05})  # type: ignore[dict-item]
assert_type(serving.Recommender(router, window=60, missing="ignore").decide().arm, str)

by_task = sc.ContextualCheapest({1: 0.5, 2: 3.0}, sc.WithinBest(0.1), features=2)
assert_type(by_task.select([0.5, 1.0]), int)
assert_type(by_task.status(), sc.CheapestStatus[int])
by_task.update([0.5, 1.0], 1, None)
by_task.record([0.5, 1.0], 1, {"cost": 0.4})
by_task.add_arm(3, 0.1)
by_task.set_costs({"a": 1.0})  # type: ignore[dict-item]

learner = mdp.SatUCRL(6, 2, threshold=0.3)
assert_type(learner.select(0), int)
assert_type(sc.MDPEvaluator(mdp.river_swim(), threshold=0.3).run({"a": learner})["a"], sc.MDPResult)
assert_type(list(sc.MDPEvaluator(mdp.river_swim()).run({1: learner})), list[int])
assert_type(sc.max_mean_cycle([0], [0], [1.0]), sc.Cycle | None)
"""
PACKAGE = Path(satcore.__file__).parent
pytestmark = pytest.mark.integration


@pytest.fixture(autouse=True)
def application(tmp_path, monkeypatch):
    (tmp_path / "application.py").write_text(APPLICATION)
    if PACKAGE.parent.name != "site-packages":  # the checkers miss an editable install
        (tmp_path / "satcore").symlink_to(PACKAGE)
    monkeypatch.chdir(tmp_path)


def pyright(*arguments):
    command = [sys.executable, "-m", "pyright", "--pythonpath", sys.executable, *arguments]
    variables = {**os.environ, "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}  # or it asks for updates
    return subprocess.run(command, capture_output=True, text=True, env=variables)


def test_mypy_sees_exact_types():
    options = ["--strict", "--follow-imports=silent"]
    report, _, status = api.run([*options, "application.py"])
    assert status == 0, report


def test_pyright_sees_exact_types():
    settings = {"typeCheckingMode": "strict", "reportUnnecessaryTypeIgnoreComment": True}
    Path("pyrightconfig.json").write_text(json.dumps(settings))
    done = pyright("application.py")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("function", [satcore.logs.read, satcore.logs.read_totals])
def test_a_readers_overloads_have_all_its_keywords(function):
    keywords = get_type_hints(sys.modules[function.__module__]._Keywords)
    others = {"source", "arm_type", "return"}
    assert keywords == {k: v for k, v in get_type_hints(function).items() if k not in others}
