import json
import subprocess
import sys

import pytest

import satcore as sc
from support import data_file, run_python

SMALL = ["--threshold", 0.5, "--horizon", 200, "--runs", 3]
COLUMNS = ["--arm", "name", "--count", "n", "--reward", "wins"]


@pytest.fixture
def csv(tmp_path):
    def write(rows):
        (tmp_path / "arms.csv").write_text("name,n,wins\n" + rows)
        return tmp_path / "arms.csv"

    return write


def test_the_table_shows_both_regrets_and_the_arms_that_reach_the_threshold(satcore):
    status, out, err = satcore("compare", "--means", "0.1,0.5,0.9", *SMALL)
    assert (status, err) == (0, "")
    assert "2 of 3 arms reach the threshold of 0.5" in out
    assert out.splitlines()[4].split() == ["Policy", "Satisficing", "regret", "Regret"]


def test_json_has_the_evaluators_numbers_for_rows_added_up(satcore, csv):
    path = csv("a,5,1\nb,10,7\na,5,1\n")
    options = ["--policy", "sat-ucb+", "--policy", "UCB1", "--seed", 4, "--delay", 2, "--json"]
    report = json.loads(satcore("compare", path, *COLUMNS, *SMALL, *options)[1])
    evaluator = sc.Evaluator(sc.BernoulliBandit([0.2, 0.7]), 200, 3, 0.5, seed=4, delay=2)
    regret = evaluator.run({"it": sc.UCB1(2)})["it"].regret[:, -1]
    assert (report["arms"], report["arms_reaching_threshold"]) == (2, 1)
    assert list(report["policies"]) == ["SatUCBPlus", "UCB1"]
    assert report["policies"]["UCB1"]["regret"] == pytest.approx(
        {"mean": regret.mean(), "standard_error": regret.std(ddof=1) / 3**0.5}
    )


def test_rows_with_a_count_of_0_are_reported(satcore, csv):
    status, out, err = satcore("compare", csv("a,0,0\na,4,1\n\x1b[2Jb,0,0\n"), *COLUMNS, *SMALL)
    assert status == 0
    assert "0 of 1 arms" in out
    assert err == "satcore: 2 rows have a count of 0; left out for lack of trials: '\\x1b[2Jb'\n"


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("a,1,1\na,2,3\n", [], "row 2 below the header (arm 'a') has more successes (3) than"),
        ("a,9,$3\n", [], "amounts of money ($), not numbers of successes"),
        ("a,9,-3\n", [], "negative number of successes"),
        ("a,1,1\n", ["--columns", "w*"], "--columns takes the place of"),
        ("a,0,0\n", [], "every row has a count of 0"),
        ("a,1,1\n", ["--arm", "id"], "no column 'id'; the columns are 'name', 'n', 'wins'"),
        ("a,1,1\n", ["--policy", "best"], "no policy 'best'; choose from "),
        ("a,1,1\n", ["--threshold", "nan"], "--threshold must be a finite number"),
        ("a,1,1\n", ["--runs", "many"], "'--runs'"),
        ("a,1,1\n", ["--runs", 10**12], "GiB of memory"),
        ("a,1,1\n", ["--means", "0.1"], "either a file"),
        ("a,1,1\n", ["--plot", "out.doc"], "must end in one of"),
        ("a,1,1\n", ["--plot", "no/such/folder.png"], "cannot write"),
    ],
)
def test_mistakes(refusal, csv, rows, options, message):
    assert message in refusal("compare", csv(rows), *COLUMNS, *SMALL, *options)


def test_other_mistakes(refusal):
    assert "none.csv: No such file" in refusal("compare", "none.csv", *COLUMNS, *SMALL)
    assert "--means takes numbers" in refusal("compare", "--means", "a,b", *SMALL)
    assert "--threshold" in refusal("compare", "--means", "0.1")
    assert "No such command" in refusal("compete")


@pytest.mark.parametrize("arm", ["target_id", "caption"])
def test_the_caption_contest(satcore, tmp_path, arm):
    path, plot = data_file("captions/651_summary_KLUCB.csv"), tmp_path / "regret.png"
    columns = ["--arm", arm, "--count", "count", "--reward", "funny", "--threshold", 0.15]
    status, out, _ = satcore("compare", path, *columns, "--horizon", 50, "--plot", plot)
    assert status == 0
    assert "153 of 9,250 arms reach" in out
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_it_runs_as_a_module():
    out = subprocess.check_output([sys.executable, "-P", "-m", "satcore", "--version"], text=True)
    assert out == f"satcore {sc.__version__}\n"


def test_a_missing_extra_gives_the_install_command():
    out = run_python("""
        import contextlib, sys
        sys.modules["typer"] = None
        sys.stderr = sys.stdout
        from satcore.cli import main
        with contextlib.suppress(SystemExit):
            main()
    """)
    assert out.startswith("satcore: this needs the package typer, which comes with satcore's extra")
    assert 'run pip install "PATH[cli]"' in out


def test_a_name_stands_for_the_bernoulli_family(satcore):
    options = ["--policy", "satucb+-bernoulli", "--policy", "kl-ucb", "--seed", 4, "--json"]
    report = json.loads(satcore("compare", "--means", "0.1,0.2,0.3", *SMALL, *options)[1])
    evaluator = sc.Evaluator(sc.BernoulliBandit([0.1, 0.2, 0.3]), 200, 3, 0.5, seed=4)
    result = evaluator.run({"it": sc.SatUCBPlus(3, 0.5, family="bernoulli")})["it"]
    assert list(report["policies"]) == ["SatUCBPlus-bernoulli", "KLUCB"]
    mean = report["policies"]["SatUCBPlus-bernoulli"]["regret"]["mean"]
    assert mean == pytest.approx(result.regret[:, -1].mean())
