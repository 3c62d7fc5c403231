import json

import pytest

import satcore as sc
from support import data_file

OBD = ("--arm", "item_id", "--reward", "click", "--propensity", "propensity_score")


def test_advise(satcore, refusal, tmp_path):
    path = tmp_path / "counts.csv"
    path.write_text("arm,n,reward\n[red],900,90\n=1+1,850,12\n")
    command = ("advise", path, "--count", "n", "--horizon", 500)
    status, out, _ = satcore(*command, "--plot", tmp_path / "advice.png")
    assert (status, (tmp_path / "advice.png").read_bytes()[1:4]) == (0, b"PNG")
    assert "'[red]' looks best" in out
    found = json.loads(satcore(*command, "--threshold", "0.05,0.5", "--json")[1])
    assert [each["chance"] for each in found["candidates"]] == [1, 0]
    assert found["threshold"] == 0.05
    assert "more successes (90) than trials (1, as no count column" in refusal("advise", path)


def test_estimate_takes_each_form_of_a_target(satcore, tmp_path):
    path = data_file("obd/men_bts.csv")

    def value(*target):
        status, out, _ = satcore("estimate", path, *OBD, *target, "--method", "ipw", "--json")
        assert status == 0
        return json.loads(out)["estimates"][0]["value"]

    sc.UCB1(34).save(tmp_path / "policy.json")
    (tmp_path / "rows.json").write_text(json.dumps([1 / 34] * 10_000))
    for target in (
        (),
        ("--policy", tmp_path / "policy.json"),
        ("--target", tmp_path / "rows.json"),
        [f"--target={arm}={1 / 34}" for arm in range(34)],
    ):
        assert value(*target) == pytest.approx(0.003008626327256, rel=1e-10)


def test_estimate_warns_and_refuses(satcore, refusal, tmp_path):
    shown, clicks = tmp_path / "shown.csv", tmp_path / "clicks.csv"
    shown.write_text("ticket,time,arm,propensity\na,0,x,0.5\nb,1,y,0.5\nc,99,x,0.5\n")
    clicks.write_text("ticket,time\na,2\n")
    command = ("estimate", shown, "--rewards", clicks, "--window", 10)
    status, out, err = satcore(*command)
    assert status == 0
    assert "snipw     0.5" in out
    assert "left out 1 open decision" in err
    assert err.count("effective sample size is only 2") == 1
    assert "never shows" in refusal(*command, "--target", "z=1")
    assert "--target takes" in refusal(*command, "--target", "z")
