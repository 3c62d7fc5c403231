"""Names of policies that are not strings."""

import csv
import io
import pickle
from typing import NamedTuple

import pytest
from matplotlib import pyplot

import satcore as sc
from satcore import mdp

pandas = pytest.importorskip("pandas")


class Setting(NamedTuple):
    rule: str
    level: float


class Clashing(NamedTuple):
    policy: str
    step: int


def race(*names):
    evaluator = sc.Evaluator(sc.BernoulliBandit([0.2, 0.8]), 20, 2, seed=0, checkpoints=1)
    return evaluator.run(dict.fromkeys(names, sc.UCB1(2)))


def name_cells(results, tmp_path):
    """Give the CSV's cells before the step, and check that the frame has the same headings."""
    results.to_csv(path := tmp_path / "out.csv")
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    assert rows[0] == list(results.to_frame().columns)
    return [row[: rows[0].index("step")] for row in rows]


def shown(results):
    """Give the names in the table, and check that the plot has the same."""
    labels = [line.split("  ")[0] for line in str(results).splitlines()[4:]]
    figure = results.plot()
    figure.savefig(io.BytesIO())
    assert [text.get_text() for text in figure.legends[0].get_texts()] == labels
    pyplot.close(figure)
    return labels


def test_tuples_become_columns_of_their_own_types():
    results = pickle.loads(pickle.dumps(race(("SatUCB", 0.5), ("SatUCB", 0.7), ("UCB1",), "mine")))
    assert results["SatUCB", 0.5].pulls.sum() == 40
    assert shown(results) == ["SatUCB, 0.5", "SatUCB, 0.7", "UCB1", "mine"]
    frame = results.to_frame(per_run=True)
    assert list(frame.columns[:4]) == ["policy", "policy_0", "policy_1", "run"]
    assert frame.policy_0[::2].tolist() == ["SatUCB", "SatUCB", "UCB1", "mine"]
    assert frame.policy_1.dtype == float
    assert frame.policy_1.fillna(-1)[::2].tolist() == [0.5, 0.7, -1, -1]


def test_a_named_tuples_fields_head_its_columns(tmp_path):
    assert name_cells(race(Setting("a", -1), "b", Clashing("c", 2)), tmp_path) == [
        ["policy", "rule", "level", "policy_policy", "policy_step"],
        ["rule=a, level=-1", "a", "-1", "", ""],
        ["b", "", "", "", ""],
        ["policy=c, step=2", "", "", "c", "2"],
    ]


def test_other_names(tmp_path):
    results = race(-1, None, sc.UCB1, (), ("a", ("b", 1)))
    assert shown(results) == ["-1", "None", "UCB1", "()", "a, (b, 1)"]
    assert name_cells(results, tmp_path)[-1] == ["a, (b, 1)", "a", "b, 1"]
    assert race(0.5, 2).to_frame().policy.tolist() == [0.5, 2]


def test_names_whose_text_collides_stay_apart(tmp_path):
    class Twin:
        def __repr__(self):
            return "twin"

    results = race("a, 1", ("a", 1), ("a", "1"), "1", 1, Twin(), Twin())
    labels = ["a, 1", "('a', 1)", "('a', '1')", "1", "1 (int)", "twin (Twin)", "twin (2)"]
    assert shown(results) == labels
    assert [row[0] for row in name_cells(results, tmp_path)[1:]] == labels


def test_the_parts_of_a_name_stay_text(tmp_path):
    results = race(("=1+1", "@x"), ("_a", r"$\oops$"), ("<b>", "\x1b[2J"))
    assert shown(results) == ["=1+1, @x", r"_a, $\oops$", r"<b>, \x1b[2J"]
    assert name_cells(results, tmp_path)[1] == ["'=1+1, @x", "'=1+1", "'@x"]
    assert "<b>" not in results._repr_html_()


def test_learners_and_errors_have_such_names():
    evaluator = sc.MDPEvaluator(mdp.river_swim(), 20, 2, checkpoints=1)
    frame = evaluator.run({Setting("PSRL", 1): mdp.PSRL(6, 2)}).to_frame()
    assert (frame.rule[0], frame.level[0]) == ("PSRL", 1)
    with pytest.raises(ZeroDivisionError, match=r"the policy \('a', 1\)"):
        evaluator.run({("a", 1): lambda rng: 1 / 0})


def test_a_unit_other_than_the_reward_has_a_column(tmp_path):
    env = sc.ContextualBandit([[0.0]], [[0.2, 0.8]])
    policy = sc.LinUCB(2, features=1, values={0: 5, 1: 1})
    results = sc.Evaluator(env, 20, 2, checkpoints=2).run({"it": policy})
    for per_run in (False, True):
        results.to_csv(path := tmp_path / "out.csv", per_run=per_run)
        for frame in (pandas.read_csv(path), results.to_frame(per_run=per_run)):
            assert frame.unit.tolist() == ["reward times value"] * (2 + 2 * per_run)
    assert "unit" not in race("it").to_frame()
