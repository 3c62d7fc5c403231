"""Frames, and what a notebook shows."""

import pandas as pd
import pytest
from jupyter_client.manager import start_new_kernel

import satcore as sc
from satcore.serving import Recommender

HOSTILE = "<script>$x$</script>"


def results():
    evaluator = sc.Evaluator(sc.BernoulliBandit([0.2, 0.8]), 50, 3, 0.5, seed=0, checkpoints=4)
    return evaluator.run({"b": sc.UCB1(2), HOSTILE: sc.Thompson(2)})


@pytest.mark.parametrize("per_run", [False, True])
def test_a_frame_has_the_rows_of_the_csv_file(per_run, tmp_path):
    results().to_csv(tmp_path / "it.csv", per_run=per_run)
    frame = results().to_frame(per_run=per_run)
    assert len(frame) == 8 * (3 if per_run else 1)
    pd.testing.assert_frame_equal(frame, pd.read_csv(tmp_path / "it.csv"), check_dtype=False)


def test_a_status_has_a_row_for_each_arm():
    policy = sc.SatThompson(["007", HOSTILE], 0.5)
    policy.update_totals(["007"], [10], [4])
    frame = policy.status().to_frame()
    assert frame["arm"].tolist() == ["007", HOSTILE]
    assert frame.loc[0, ["count", "mean"]].tolist() == [10, 0.4]
    served = Recommender(sc.SatThompson(2, 0.5), window=1).status().to_frame()
    assert list(served) == ["arm", "count", "mean", "lower", "upper", "share"]


def test_names_stay_text_in_html():
    for shown in (results(), sc.UCB1([HOSTILE]).status()):
        assert "<script>" not in shown._repr_html_()
        assert "&lt;script&gt;$x$" in shown._repr_html_()


@pytest.mark.integration
@pytest.mark.filterwarnings("ignore")  # the client's own
def test_a_notebook_shows_a_bar_a_table_and_each_plot_once(monkeypatch, tmp_path):
    monkeypatch.delenv("MPLBACKEND")
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    manager, client = start_new_kernel()

    def outputs(cell):
        messages = []
        client.execute_interactive(cell, output_hook=messages.append, timeout=120)
        assert not [m for m in messages if m["msg_type"] in ("error", "stream")]
        return [m["content"]["data"] for m in messages if "data" in m["content"]]

    try:
        *bars, table = outputs(
            "import satcore as sc\n"
            "r = sc.Evaluator(sc.BernoulliBandit([.2, .8]), progress=True).run({'a': sc.UCB1(2)})\n"
            "r"
        )
        assert '<progress value="100"' in bars[-1]["text/html"]
        assert "<table" in table["text/html"]
        for cell in (
            "r.plot()",
            "r.plot(); pass",
            "sc.verdict(sc.Totals('a b'.split(), [9, 9], [1, 2])).plot()",
        ):
            assert ["image/png" in each for each in outputs(cell)] == [True]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
