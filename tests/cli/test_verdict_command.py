"""`satcore verdict`, and the other commands' relative thresholds and revenue."""

import json
import random

import pytest

import satcore as sc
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
    assert "took the first arm, 'old', for the control" in err
    assert "Read 920 successes in 80,000 trials of 2 arms." in out
    expected = sc.verdict(sc.Totals(["old", "[red]$x"], [40_000] * 2, [400, 520]))
    assert str(expected) in " ".join(out.split())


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
    assert "revenue" in refusal("verdict", orders)
    orders.write_text("arm,reward\na,5\nb,-1\n")
    assert "negative" in refusal("verdict", orders, *REVENUE)
    orders.write_text("arm,reward\na,1\n")
    assert "at least two arms" in refusal("verdict", orders)


def test_revenue(satcore, orders):
    found = json.loads(satcore("verdict", orders, *REVENUE, "--json")[1])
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
