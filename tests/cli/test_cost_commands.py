"""`satcore compare --costs` and `satcore advise --costs`."""

import json

import pytest
from matplotlib import pyplot

COLUMNS = "--columns", "r_*", "--costs", "c_*"
QUICK = "--horizon", 2000, "--runs", 2
HEADER = "task,r_small,c_small,r_medium,c_medium,r_large,c_large,r_poor,c_poor"
ROWS = ["chat,0.85,1.5,0.85,5,0.95,30,0.5,9", "proof,0.35,0.5,0.85,3,0.95,10,0.5,9"]
ARMS = [("small", 0.6, 1), ("medium", 0.85, 4), ("large", 0.95, 20), ("poor", 0.5, 9)]


@pytest.fixture
def table(tmp_path):
    def write(header=HEADER, rows=ROWS):
        (path := tmp_path / "table.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
        return path

    return write


def arms_of(document):
    return [(each["arm"], round(each["mean"], 9), each["cost"]) for each in document["arms"]]


def test_compare_gives_each_policys_cost_and_quality(satcore, table):
    command = "compare", table(), *COLUMNS, "--features", "task", "--threshold", 0.75, *QUICK
    found = json.loads(satcore(*command, "--json")[1])
    assert (arms_of(found), found["least_cost"]) == (ARMS, pytest.approx(2.8))
    costs = {name: each["cost"]["mean"] for name, each in found["policies"].items()}
    assert costs["ContextualCheapest"] < costs["Cheapest"] < 3.3 < costs["Thompson"]
    assert found["policies"]["Cheapest"]["mean_reward"]["mean"] == pytest.approx(0.755, abs=0.005)
    assert found["policies"]["Cheapest"]["runs_below"] == 0
    text = " ".join(satcore(*command)[1].split())
    assert "Read 2 rows, with 1 feature and the scores and costs of 4 arms." in text
    assert "reaches 0.75 alone is 'medium', at 4. The cheapest fixed mix costs 2.8." in text
    assert f"Cheapest {costs['Cheapest']:.3f} ±" in text
    assert "on average" in text


def test_compare_with_numbers_and_a_relative_threshold(satcore):
    command = "compare", "--means", "0.5,0.9", "--costs", "0,2", "--horizon", 1, "--runs", 1
    found = json.loads(satcore(*command, "--within-best", 0.2, "--json")[1])
    assert (found["threshold"], found["least_cost"]) == pytest.approx((0.72, 1.1))
    out = satcore(*command, "--threshold", 0.95)[1]
    assert ("So no arm alone reaches 0.95." in out, "After 1 request, one run" in out) == (
        True,
        True,
    )


def test_advise_finds_where_quality_becomes_dear(satcore, table):
    command = "advise", table(), *COLUMNS, *QUICK
    found = json.loads(satcore(*command, "--threshold", "0.9,0.7,0.99", "--json")[1])
    assert found["frontier"] == ["small", "medium", "large"]
    low, high, too_high = found["candidates"]
    for each, least in ((low, 2.2), (high, 12)):
        assert each["least_cost"] == pytest.approx(least)
        assert each["Cheapest"]["cost"]["mean"] == pytest.approx(least, rel=0.2)
    assert (too_high["least_cost"], too_high["Cheapest"]["runs_below"]) == (None, 1)
    text = " ".join(satcore(*command)[1].split())
    assert "Quality becomes expensive above 0.85, the mean of 'medium'" in text
    assert "costs 0.12 below that, and 1.6 above" in text


def test_advise_when_the_cheapest_arm_is_the_best(satcore, table):
    path = table("r_a,r_b", ["0.9,0.5"])
    out = satcore("advise", path, "--columns", "r_*", "--costs", "1,1", *QUICK)[1]
    assert "The cheapest arm, 'a', is also the best." in " ".join(out.split())


@pytest.mark.parametrize(
    ("header", "row", "columns", "costs"),
    [
        ("c_b,r_a,c_a,r_b", "2,0.5,1,0.9", "r_*", "c_*"),
        ("R_a,R_b,C_A,C_B", "0.5,0.9,1,2", "r_*", "c_*"),
        ("a score;b score;Cost (b);Cost (a)", "0,5;0,9;2;1", "* score", "cost*"),
        ("y,b,x,a", "2,0.9,1,0.5", "a,b", "x,y"),
        ("b,a", "0.9,0.5", "a,b", "1,2"),
    ],
)
def test_each_arm_gets_its_own_costs(satcore, table, header, row, columns, costs):
    options = "--columns", columns, "--costs", costs, "--threshold", 0.7, "--horizon", 1, "--json"
    found = json.loads(satcore("compare", table(header, [row] * 2), *options)[1])
    assert arms_of(found) == [("a", 0.5, 1), ("b", 0.9, 2)]


@pytest.mark.parametrize("command", ["compare", "advise"])
def test_hostile_names_stay_text(satcore, table, tmp_path, monkeypatch, command):
    figures, names = [], ["$\\frac{$", "\x1b[31m<b>\nx"]
    header = ",".join(f'"{kind}_{name}"' for kind in "rc" for name in names)
    monkeypatch.setattr(pyplot, "close", figures.append)
    options = "--threshold", 0.7, "--horizon", 20, "--runs", 1, "--plot", tmp_path / "plot.svg"
    status, out, err = satcore(command, table(header, ["0.5,0.9,1,200"]), *COLUMNS, *options)
    monkeypatch.undo()
    pyplot.close("all")
    assert (status, "\x1b" in out + err, "\\x1b[31m<b>\\nx" in out) == (0, False, True)
    labels = [each.get_text() for each in figures[-1].axes[0].texts]
    assert labels == [names[0], "\\x1b[31m<b>\\nx"]
    assert "<b>" not in (tmp_path / "plot.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("command", ["compare", "advise"])
@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("r_a,r_b,c_a,c_b", "0.5,0.9,1,-2", "row 2 has -2 in 'c_b'"),
        ("r_a,r_b,c_a,c_b", "0.5,0.9,,2", "row 2 has a blank in 'c_a'"),
        ("r_a,r_b,c_a,c_b", "0.5,0.9,1,free", "costs of 0 or more, but row 2 has 'free'"),
        ("r_a,r_b,c_a,c_b", "0.5,good,1,2", "rates from 0 to 1, but row 2 has 'good'"),
        ("r_a,r_b,c_a,c_b", "0.5,90,1,2", "row 2 has 90 for the arm 'r_b'"),
        ("r_a,r_b,c_a,x", "0.5,0.9,1,2", "2 columns, but --costs names 1"),
        ("r_a,r_b,c_x,c_y", "0.5,0.9,1,2", "cannot be matched"),
    ],
)
def test_bad_tables(refusal, table, command, header, row, message):
    path = table(header, ["0.5,0.9,1,2", row])
    assert message in refusal(command, path, *COLUMNS, "--threshold", 0.7)


def test_mistakes(refusal, table):
    compare = "compare", "--means", "0.5,0.9", "--threshold", 0.7
    assert "--costs[1] must lie in" in refusal(*compare, "--costs", "1,-1")
    assert "2 arms, but --costs has 3" in refusal(*compare, "--costs", "1,2,3")
    assert "needs a file" in refusal(*compare, "--costs", "c_*")
    assert "give --costs" in refusal(*compare, "--policy", "Cheapest")
    assert "--features" in refusal(*compare, "--costs", "1,2", "--policy", "ContextualCheapest")
    assert "--within-best" in refusal("compare", table(), *COLUMNS, "--above-control", 0.1)
    assert "both name" in refusal("advise", table(), *COLUMNS, "--features", "c_poor")
    assert "--warm-start" in refusal("advise", table(), *COLUMNS, "--warm-start")
    assert "--threshold[0]" in refusal("advise", table(), *COLUMNS, "--threshold", 90)
    assert "are for --costs" in refusal("advise", table(), "--features", "task")
