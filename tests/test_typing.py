"""A strictly typed application sees exact types."""

from pathlib import Path

from mypy import api

import satcore

APPLICATION = """
from typing import assert_type

import satcore as sc
from satcore import logs, serving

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

results = sc.Evaluator(sc.BernoulliBandit([0.1, 0.2])).run({"a": named, "b": numbered})
assert_type(results["a"], sc.Result)
"""


def test_mypy_infers_the_arms_type(tmp_path, monkeypatch):
    (tmp_path / "application.py").write_text(APPLICATION)
    (tmp_path / "satcore").symlink_to(
        Path(satcore.__file__).parent
    )  # mypy misses editable installs
    monkeypatch.chdir(tmp_path)
    report, _, status = api.run(["--strict", "--follow-imports=silent", "application.py"])
    assert status == 0, report
