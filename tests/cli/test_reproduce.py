import csv
import json

import pytest

from satcore._papers._catalogue import EXPERIMENTS
from satcore._papers._experiment import Experiment


def test_every_experiment_draws_its_figure_and_writes_its_numbers(satcore, tmp_path):
    out = tmp_path / "new" / "folder"
    status, printed, _ = satcore("reproduce", "--out", out, "--runs", 2, "--json")
    reports = json.loads(printed)
    assert (status, [report["name"] for report in reports]) == (0, list(EXPERIMENTS))
    for report in reports:
        name = report["name"]
        assert (out / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert json.loads((out / f"{name}.json").read_text())["claims"] == report["claims"]
        for race in EXPERIMENTS[name].races:
            with (out / f"{name}-{race.lower()}.csv").open() as file:
                assert int(list(csv.DictReader(file))[-1]["step"]) == report["horizon"]
    pulls = json.loads((out / "michel-1.json").read_text())["pulls"]
    assert sum(pulls["UCB1"]) == EXPERIMENTS["michel-1"].horizon


def test_it_reports_claims_that_do_not_hold(satcore, tmp_path):
    status, printed, _ = satcore("reproduce", "rouyer-2", "--out", tmp_path)
    assert status == 0
    assert "10 runs of 100,000 steps. The paper's text gives no horizon" in printed
    assert "DOES NOT HOLD  Just below the best arm: SatUCB" in printed
    assert "lowered by 0.1" in printed


@pytest.fixture
def no_runs(monkeypatch):
    monkeypatch.setattr(Experiment, "run", lambda *_: pytest.fail("a run was started"))


@pytest.mark.usefixtures("no_runs")
def test_mistakes_are_reported_before_any_run(refusal, tmp_path):
    assert "'michel-1', 'michel-2'" in refusal("reproduce", "michel-9", "--out", tmp_path)
    assert "--runs must be at least 2" in refusal("reproduce", "--runs", 1, "--out", tmp_path)
    (tmp_path / "file").touch()
    assert "cannot make the folder" in refusal("reproduce", "--out", tmp_path / "file" / "out")
    (tmp_path / "rouyer-2-right.csv").mkdir()
    assert "cannot write" in refusal("reproduce", "--out", tmp_path)
