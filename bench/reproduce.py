"""The wall time of `satcore reproduce`, at the papers' numbers of runs."""

import subprocess
import sys
from tempfile import TemporaryDirectory
from time import perf_counter

from bench.common import show, verdict

SECONDS = 60


def main() -> None:
    with TemporaryDirectory() as out:
        start = perf_counter()
        command = [sys.executable, "-m", "satcore", "reproduce", "--out", out]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds = perf_counter() - start
    goal = verdict(f"under {SECONDS} s", seconds < SECONDS)
    show("satcore reproduce", [["Figures", "Seconds", "Goal"], ["all", f"{seconds:.1f}", goal]])
