import csv
import io

import numpy as np
import pytest
from matplotlib import pyplot

import satcore as sc
from satcore import bounds

HOSTILE = ["=1+1", "_hidden", r"$\oops$", "\x1b[2Jtwo\nlines"]


def results(names, runs=2):
    """The runs' regrets end at 10 and 14: their mean is 12 and its standard error 2."""
    regret = np.array([[1.0, 10.0], [1.0, 14.0]])[:runs]
    result = sc.Result(np.array([5, 1000]), regret, regret / 2, regret / 4, np.ones((runs, 1)))
    return sc.Results(dict.fromkeys(names, result), ["regret", "satisficing_regret"])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_the_table():
    assert str(results(["a", "longer name"])).splitlines() == [
        "After 1,000 steps, mean ± standard error of 2 runs:",
        "",
        "Policy           Regret  Satisficing regret",
        "-----------  ----------  ------------------",
        "a            12.0 ± 2.0         6.00 ± 1.00",
        "longer name  12.0 ± 2.0         6.00 ± 1.00",
    ]
    assert str(results(["a"], runs=1)).split()[-3:] == ["a", "10.0", "5.00"]


def test_the_table_shows_control_characters():
    assert str(results(HOSTILE)).splitlines()[-1].startswith(r"\x1b[2Jtwo\nlines ")


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_csv(tmp_path):
    path = tmp_path / "out.csv"
    results(["é"]).to_csv(path)
    assert read(path) == [
        ["policy", "step", "regret", "regret_se", "satisficing_regret", "satisficing_regret_se"],
        ["é", "5", "1.0", "0.0", "0.5", "0.0"],
        ["é", "1000", "12.0", "2.0", "6.0", "1.0"],
    ]
    results(["a"]).to_csv(path, per_run=True)
    assert read(path)[::4] == [
        ["policy", "run", "step", "regret", "satisficing_regret"],
        ["a", "1", "1000", "14.0", "7.0"],
    ]
    results(HOSTILE, runs=1).to_csv(path)
    assert [row[0] for row in read(path)[1::2]] == ["'=1+1", *HOSTILE[1:]]
    assert read(path)[1][3] == ""


def test_a_plot_has_a_panel_a_measure_and_bands_of_two_errors():
    figure = results(["a", "b"]).plot()
    assert [ax.get_ylabel() for ax in figure.axes] == ["Regret", "Satisficing regret"]
    assert figure.axes[0].lines[1].get_xydata().tolist() == [[5, 1], [1000, 12]]
    band = figure.axes[0].collections[0].get_paths()[0].vertices
    assert set(band[band[:, 0] == 1000, 1]) == {8, 16}


def test_a_plot_shows_names_as_text():
    figure = results(HOSTILE).plot("regret")
    figure.savefig(io.BytesIO())
    shown = [text.get_text() for text in figure.legends[0].get_texts()]
    assert shown == [*HOSTILE[:3], r"\x1b[2Jtwo\nlines"]


def test_bounds_lie_on_the_panels_of_their_measures():
    loose, close = bounds.michel_theorem_4([0, 1], 1, 500), bounds.michel_theorem_1([0, 9], 0.2)
    figure = results(["a"]).plot(bounds=[close, loose])
    regret, satisficing = figure.axes
    assert regret.lines[1].get_xydata().tolist() == [[0, loose.value], [500, loose.value]]
    assert satisficing.lines[1].get_xydata().tolist() == [[0, close.value], [1000, close.value]]
    assert (regret.get_yscale(), satisficing.get_yscale()) == ("symlog", "linear")
    assert regret.get_ylim()[1] > loose.value
    assert satisficing.get_ylim()[1] > close.value
    assert "for SimpleSat" in figure.legends[0].get_texts()[2].get_text()
    with pytest.raises(ValueError, match="bounds satisficing_regret, which is not drawn"):
        results(["a"]).plot("regret", bounds=close)


@pytest.mark.parametrize(
    ("horizon", "checkpoints", "scale"),
    [(10**6, None, "log"), (10**6, 200, "linear"), (10**6, 5000, "linear"), (300, None, "linear")],
)
def test_an_axis_shows_the_early_steps_if_there_are_any(horizon, checkpoints, scale):
    evaluator = sc.Evaluator(sc.BernoulliBandit([0, 1]), horizon, 2, 0.5, checkpoints=checkpoints)
    bound = bounds.michel_theorem_1([0, 1], 0.5)
    figure = evaluator.run({"a": sc.SimpleSat(2, 0.5)}).plot("satisficing_regret", bounds=bound)
    figure.savefig(io.BytesIO())
    (ax,), first = figure.axes, int(scale == "log")
    assert (ax.get_xscale(), ax.get_xlim()[0]) == (scale, first)
    assert ax.get_xlim()[1] >= horizon
    assert ax.lines[1].get_xdata().tolist() == [first, horizon]


def test_a_plot_on_given_axes():
    figure, ax = pyplot.subplots()
    assert results(["a"]).plot("satisficing_regret", ax=ax) is figure
    assert ax.lines[0].get_ydata().tolist() == [0.5, 6]
    with pytest.raises(ValueError, match="name one measure"):
        results(["a"]).plot(ax=ax)
    with pytest.raises(ValueError, match="one of 'regret', 'satisficing_regret', not 'loss'"):
        results(["a"]).plot("loss")


def test_arms_stay_text_in_a_verdicts_words_and_plot(tmp_path):
    arms = ["$\\frac{$", "\x1b[2Jred", "_hidden"]
    found = sc.verdict(sc.Totals(arms, [900] * 3, [9, 90, 9]))
    assert "\x1b" not in str(found)
    figure = found.plot()
    figure.savefig(tmp_path / "verdict.png")
    labels = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert len(labels) == 3
    assert "_hidden" in labels
    assert [text.get_text().split(":")[0] for text in figure.axes[1].texts] == [
        "better",
        "unproven",
    ]
