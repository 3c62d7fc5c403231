"""Every command reads exports as people download them, and says what it left out."""

import json

import pandas as pd
import pytest

EXPORT = """\
Ad report
"March 1, 2024 - March 31, 2024"
Status,Ad,Impr.,Clicks
Enabled,kite,"1,000",40
Enabled,kite,10,
Enabled,kite,1,2
Paused,moon,,
Enabled,lamp,"3,000",60
Total: Filtered ads, --,"4,011",102
Total: Search, --,"4,011",102
Total: Account, --,"9,000",300
"""
COLUMNS = ["--arm", "Ad", "--count", "Impr.", "--reward", "Clicks"]
COMMANDS = [["advise", "--runs", 2], ["compare", "--threshold", 0.03, "--runs", 2]]
every_command = pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])


@every_command
def test_an_export_with_a_title_blanks_and_summary_rows(satcore, tmp_path, command):
    (path := tmp_path / "ads.csv").write_text(EXPORT)
    status, out, err = satcore(*command, path, *COLUMNS, "--horizon", 50)
    assert status == 0
    assert out.startswith("Read 102 successes in 4,011 trials of 2 arms.")
    for note in ("2 lines above", "3 summary rows", "1 row without", "blank reward", "kept 1 row"):
        assert note in err


@every_command
def test_a_sheet_with_a_column_for_each_arm(satcore, tmp_path, command):
    with pd.ExcelWriter(path := tmp_path / "ads.xlsx") as book:
        for sheet, clicks in {"March": [1, 0, 0], "April": [1, 1, 0]}.items():
            pd.DataFrame({"Ad 1": clicks, "Ad 2": [0, 0, 1]}).to_excel(book, sheet_name=sheet)
    for columns in ("Ad *", "Ad 1,Ad 2"):
        options = ["--sheet", "April", "--columns", columns, "--horizon", 50, "--json"]
        report = json.loads(satcore(*command, path, *options)[1])
        assert (report["arms"], report["trials"], report["successes"]) == (2, 6, 3)


def test_estimate_takes_a_sheet_and_a_time_format(satcore, refusal, tmp_path):
    log = pd.DataFrame({"arm": ["a", "b"], "reward": ["Yes", "No"], "propensity": 0.5})
    log.assign(day=20240131).to_excel(path := tmp_path / "log.xlsx", sheet_name="Log")
    command = ("estimate", path, "--sheet", "Log", "--time", "day")
    assert "time_format" in refusal(*command)
    assert json.loads(satcore(*command, "--time-format", "%Y%m%d", "--json")[1])["rows"] == 2
    (tmp_path / "deep.json").write_text("[" * 100_000)
    assert "nested too deeply" in refusal(*command, "--target", tmp_path / "deep.json")
