"""The command as a process of its own, whose arguments and output Windows treats differently."""

import os
import subprocess
import sys

import satcore as sc
from satcore.serving import Recommender


def run(folder, *arguments):
    """Gives what the command writes into a pipe, in the system's own default encoding."""
    variables = {k: v for k, v in os.environ.items() if k not in ("PYTHONUTF8", "PYTHONIOENCODING")}
    command = [sys.executable, "-m", "satcore", *arguments]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, timeout=120)
    return (done.stdout + done.stderr).decode()


def test_redirected_output_keeps_users_text_and_a_pattern_matches_columns_not_files(tmp_path):
    (tmp_path / "r_scores.csv").write_text("r_größer,r_日本\n1,0\n0,1\n1,1\n", encoding="utf-8")
    said = run(tmp_path, "verdict", "r_*.csv", "--columns", "r_*")
    assert "r_größer" in said
    assert "r_日本" in said
    assert "'値'" in run(tmp_path, "verdict", "r_scores.csv", "--arm", "値")


def test_a_store_opens_at_an_unusual_path(tmp_path):
    # On Windows, this is the form that a path on a share has.
    folder = f"\\\\?\\{tmp_path}" if sys.platform == "win32" else f"/{tmp_path}"
    url = f"sqlite:///{folder}{os.sep}50% #1 日本.db"
    with Recommender(sc.SatThompson(2, 0.5), window=60, store=url) as recommender:
        recommender.decide()
    assert [path.name for path in tmp_path.iterdir()] == ["50% #1 日本.db"]
    assert "is sound" in run(tmp_path, "check", url)
