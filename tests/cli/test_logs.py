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
    assert "dm " not in out
    assert "dm " in satcore(*command, "--method", "dm")[1]
    assert "left out 1 open decision" in err
    assert err.count("effective sample size is only 2") == 1
    assert "never shows" in refusal(*command, "--target", "z=1")
    assert "--target takes" in refusal(*command, "--target", "z")


def test_estimate_leaves_out_restricted_rows_when_told_to(satcore, refusal, tmp_path):
    path = tmp_path / "log.csv"
    rows = "a,0,1,true\n" * 50 + "a,0,0.5,false\nb,1,0.5,false\n" * 100
    path.write_text(f"arm,reward,propensity,restricted\n{rows}")
    assert "--unrestricted" in refusal("estimate", path)
    _, out, err = satcore("estimate", path, "--unrestricted", "--json")
    assert [each["value"] for each in json.loads(out)["estimates"]] == [0.5] * 3
    assert "left out 50 restricted rows" in err
    path.write_text(f"arm,reward,propensity,filtered\n{rows}")
    assert (
        satcore("estimate", path, "--restricted", "filtered", "--unrestricted", "--json")[1] == out
    )


def test_estimate_allows_for_users_unless_told_that_there_are_none(satcore, tmp_path):
    path = tmp_path / "log.csv"
    rows = "".join(f"a,{user % 2},1,u{user}\n" * 4 for user in range(200))

    def size(column, *options):
        path.write_text(f"arm,reward,propensity,{column}\n{rows}")
        found = json.loads(satcore("estimate", path, "--json", *options)[1])
        return round(found["estimates"][0]["effective_size"])

    assert size("visitor") == size("Gast", "--user", "Gast") == 200
    assert size("visitor", "--user", "none") == 800


def test_an_end_that_few_amounts_leave_open_is_null(satcore, tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("arm,reward,propensity\n" + "a,0,1\n" * 200 + "a,12.5,1\n")
    found = json.loads(satcore("estimate", path, "--json")[1])
    assert [each["interval"] for each in found["estimates"]] == [[0, None]] * 3


def test_estimate_takes_the_options_of_a_join(satcore, tmp_path):
    shown, clicks = tmp_path / "shown.csv", tmp_path / "clicks.csv"
    shown.write_text("id,time,arm,propensity\na,0,x,1\nb,50,x,1\nc,60,x,1\n")
    clicks.write_text("id,time\nb,1970-01-01 01:00:52\n")
    options = "--ticket", "id", "--since", 40, "--now", 99, "--reward-timezone", "+01:00"
    _, out, err = satcore("estimate", shown, "--rewards", clicks, "--window", 10, *options)
    assert "its mean is 0.5" in out
    assert "left out 1 early decision" in err
