"""`satcore verdict`, and the other commands' relative thresholds and revenue."""

import json
import random

import pytest

import satcore as sc
from satcore import logs
from support import sale

COLUMNS = "--arm", "Headline", "--count", "Views", "--reward", "Clicks"
REVENUE = "--family", "revenue"


@pytest.fixture
def export(tmp_path):
    path = tmp_path / "test.csv"
    rows = ["Report", "Headline,Views,Clicks", 'old,"20,000",200', "[red]$x,40000,520"]
    path.write_text("\n".join([*rows, "old,20000,200", "Total,80000,920", ""]))
    return path


@pytest.fixture
def orders(tmp_path):
    rng, path = random.Random(0), tmp_path / "orders.csv"
    sizes = {"old": 20, "new": 45}
    rows = (f"{arm},{sale(rng, 0.05, sizes[arm]):.2f}\n" for _ in range(6000) for arm in sizes)
    path.write_text("arm,reward\n" + "".join(rows))
    return path


def test_it_judges_an_export_against_its_first_arm(satcore, export, tmp_path):
    status, out, err = satcore("verdict", export, *COLUMNS, "--plot", tmp_path / "verdict.png")
    assert (status, (tmp_path / "verdict.png").read_bytes()[1:4]) == (0, b"PNG")
    assert "took 'old' for the control" in err
    assert "Read 920 successes in 80,000 trials of 2 arms." in out
    expected = sc.verdict(sc.Totals(["old", "[red]$x"], [40_000] * 2, [400, 520]))
    assert str(expected) in " ".join(out.split())
    assert "No column of users was used" in " ".join(out.split())


def test_its_json(satcore, export):
    found = json.loads(satcore("verdict", export, *COLUMNS, "--json")[1])
    assert (found["leader"], found["done"], found["beats_control"]) == ("[red]$x", True, True)
    assert found["lift"] == pytest.approx(0.3)
    found = json.loads(satcore("verdict", export, *COLUMNS, "--control", "[red]$x", "--json")[1])
    assert (found["control"], found["beats_control"]) == ("[red]$x", False)


def test_a_file_without_clicks(satcore, tmp_path):
    (path := tmp_path / "none.csv").write_text("arm,reward\na,0\nb,0\n")
    assert "there has been no click in 2 views" in satcore("verdict", path)[1]
    assert json.loads(satcore("verdict", path, "--json")[1])["lift"] is None


def test_mistakes(refusal, export, orders):
    assert "'new?' is not one of" in refusal("verdict", orders, *REVENUE, "--control", "new?")
    assert "slack" in refusal("verdict", export, *COLUMNS, "--slack", 10)
    assert "--nonzero" in refusal("verdict", export, *COLUMNS, *REVENUE)
    assert "--family revenue" in refusal("verdict", orders, "--family", "bernoulli")
    for option in ("--period", "--user", "--by"):
        assert "there is no column 'nope'" in refusal("verdict", orders, option, "nope")
    assert "must name each of the arms" in refusal("verdict", orders, "--split", "old=1,odd=1")
    assert "--split takes" in refusal("verdict", orders, "--split", "50/50")
    assert "missing must be one of" in refusal("verdict", orders, "--missing", "drop")
    orders.write_text("arm,reward\na,5\nb,-9\n")
    assert "less than 0" in refusal("verdict", orders, *REVENUE)
    orders.write_text("arm,reward\na,1\n")
    assert "at least two arms" in refusal("verdict", orders)


def test_the_control_is_the_same_as_in_python(satcore, tmp_path):
    for arms, control in (["treatment", "Control"], "Control"), (["old", "new"], "old"):
        (path := tmp_path / "test.csv").write_text("arm,reward\n{},1\n{},0\n".format(*arms))
        totals = logs.read_totals(path, arm="arm", reward="reward")
        assert json.loads(satcore("verdict", path, "--json")[1])["control"] == control
        assert sc.verdict(totals).control == sc.verdict(logs.read(path).totals()).control == control


@pytest.mark.parametrize(
    "arms",
    [
        ["A", "B", "C"],
        ["old", "new"],
        ["old_page", "new_page"],
        ["Current", "Bold", "A"],
        ["control", "old"],
        ["Variant A", "Variant B"],
        ["v1", "v2", "v10"],
        ["0", "1"],
    ],
)
def test_the_order_of_the_rows_does_not_choose_among_usual_names(arms, tmp_path):
    for order in (arms, arms[::-1]):
        (path := tmp_path / "test.csv").write_text("arm,reward\n" + ",1\n".join([*order, ""]))
        listed = sc.Totals(order, [9] * len(arms), [1] * len(arms))
        for totals in (logs.read_totals(path, arm="arm", reward="reward"), listed):
            assert sc.verdict(totals).control == arms[0]
            assert sc.verdict(totals, arms[1]).control == arms[1]


@pytest.mark.parametrize("arms", [["red", "blue"], ["New", "Old Navy"], ["20", "10"], ["b", "1 a"]])
def test_other_names_leave_the_first_arm_as_the_control(arms):
    assert sc.verdict(sc.Totals(arms, [9, 9], [1, 1])).control == arms[0]


def test_a_policy_keeps_the_first_arm_that_was_listed_as_its_control():
    policy = sc.SatThompson(["new", "old"], sc.AboveControl())
    policy.update_totals(["new", "old"], [10_000] * 2, [100, 200])
    policy.select()
    assert policy.threshold == pytest.approx(0.01)


def test_a_refusal_names_the_way_on(refusal, tmp_path):
    path = tmp_path / "test.csv"
    path.write_text("page,n,revenue\na,900,512.4\nb,900,790.2\n")
    assert "--arm" in refusal("verdict", path)
    assert "--reward" in refusal("verdict", path, "--arm", "page")
    command = "verdict", path, "--arm", "page", "--count", "n", "--reward", "revenue"
    for options in ((), REVENUE):
        assert "such as orders, with the same" in refusal(*command, *options)
    path.write_text("arm,reward\ngrün,vielleicht\n", "cp1252")
    assert "--encoding" in refusal("verdict", path)
    assert "1 for yes and 0 for no" in refusal("verdict", path, "--encoding", "cp1252")


def test_each_test_of_a_file_is_judged_by_itself(satcore, refusal, tmp_path):
    tests = {
        "up": {"old": 400, "new": 520},
        "down": {"new": 400, "old": 520},
        "\x1b[2Jlone": {"old": 400},
        "flat": {"new": 401, "control": 400},
    }
    rows = (f"{t},{arm},40000,{n}\n" for t, arms in tests.items() for arm, n in arms.items())
    (path := tmp_path / "tests.csv").write_text("test_id,arm,n,reward\n" + "".join(rows))
    command = "verdict", path, "--count", "n"
    assert "'test_id' names 3 tests, which must not be pooled" in refusal(*command)
    assert "must not be pooled" in refusal(*command, "--period", "none")
    status, out, _ = satcore(*command, "--by", "test_id")
    assert (status, "\x1b" in out) == (0, False)
    assert "has no verdict: a test needs at least two arms" in out
    assert "Of 3 tests, an arm is better than the control in 1; one is worse" in out
    found = {
        t["test"]: t for t in json.loads(satcore(*command, "--by", "test_id", "--json")[1])["tests"]
    }
    assert "two arms" in found.pop("\x1b[2Jlone")["error"]
    for test, document in found.items():
        totals = sc.Totals(list(tests[test]), [40_000] * 2, list(tests[test].values()))
        alone = sc.verdict(totals, "control" if test == "flat" else "old")
        ((arm, expected),) = alone.comparisons.items()
        assert document["comparisons"][arm]["interval"] == pytest.approx(expected.interval)
    assert "no test can be judged" in refusal(*command, "--by", "test_id", "--control", "z")


def test_several_metrics_and_their_directions(satcore, refusal, tmp_path):
    path = tmp_path / "metrics.csv"
    path.write_text("arm,n,clicks,errors\nold,50000,400,250\nnew,50000,600,500\n")

    def outcomes(*options):
        found = json.loads(satcore("verdict", path, "--count", "n", *options, "--json")[1])
        return [each["comparisons"]["new"]["outcome"] for each in found.get("metrics", [found])]

    assert "--lower-is-better" in refusal("verdict", path, "--count", "n", "--reward", "errors")
    assert outcomes("--reward", "errors", "--lower-is-better") == ["worse"]
    assert (
        outcomes("--reward", "clicks", "--reward", "errors", "--higher-is-better") == ["better"] * 2
    )
    assert outcomes("--reward", "clicks", "--harm", "errors") == ["better", "worse"]
    assert outcomes("--reward", "clicks", "--split", "even", "--fixed-horizon") == ["better"]
    assert outcomes("--reward", "clicks", "--split", "old=90%, new=10%") == ["unproven"]


def test_a_long_read_shows_its_progress(satcore, monkeypatch, tmp_path):
    monkeypatch.setattr("satcore.cli._output.shows_progress", lambda: True)
    monkeypatch.setattr("satcore.cli._output._SECONDS_WITHOUT_A_BAR", 0)
    monkeypatch.setattr("satcore.logs._reading.connection._SECONDS_BETWEEN_LOOKS", 0)
    (path := tmp_path / "long.csv").write_text("arm,reward\n" + "control,0\nb,1\n" * 300_000)
    status, out, err = satcore("verdict", path, "--json")
    assert (status, json.loads(out)["trials"], "Reading" in err) == (0, 600_000, True)


def test_revenue(satcore, orders):
    found = json.loads(satcore("verdict", orders, "--json")[1])
    assert (found["leader"], found["beats_control"]) == ("new", True)
    assert found["lift_interval"][0] < 45 / 20 - 1 < found["lift_interval"][1]
    advice = satcore("advise", orders, *REVENUE, "--horizon", 2000, "--json")[1]
    means = {each["arm"]: each["mean"] for each in found["arms"]}
    assert means["old"] < json.loads(advice)["threshold"] < means["new"]


@pytest.mark.parametrize(
    ("options", "level"),
    [(["--within-best", 0.25], 0.6), (["--above-control", 0.5], 0.3)],
)
def test_compare_takes_a_relative_threshold(options, level, satcore, refusal):
    command = "compare", "--means", "0.2,0.5,0.8", "--horizon", 200, "--runs", 2, *options
    found = json.loads(satcore(*command, "--json")[1])
    assert found["threshold"] == pytest.approx(level)
    assert "--threshold" in refusal(*command, "--threshold", 0.5)
