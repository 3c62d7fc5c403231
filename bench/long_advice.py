"""The whole `satcore advise` command at a long horizon, in wall time, against 0.2.0."""

from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Literal

import numpy as np

from bench.common import at_least, run_python, show

HORIZON, GOAL = 10**8, 10
SEEDS = 3  # The time of a run with leaps depends on how close its best arms happen to be.
CHANCE = np.random.default_rng(1).binomial(5000, [0.02] * 10)  # clicks that differ only by chance
# Each arm's views and clicks.
FILES: dict[str, tuple[list[int], list[int]]] = {
    "The tutorial's 4 arms": ([40_000, 900, 40_000, 40_000], [560, 14, 400, 380]),
    "30 click rates": ([20_000] * 30, [round(100 + i * 700 / 29) for i in range(30)]),
    "10 arms that look equal": ([5000] * 10, CHANCE.tolist()),
    "4 rates from 0.3 to 0.6": ([500] * 4, [150, 250, 275, 300]),
}


def seconds(file: Path, seed: int, released: Literal[False, "0.2.0"]) -> float:
    options = "--count", "views", "--reward", "clicks", f"--horizon={HORIZON}", f"--seed={seed}"
    start = perf_counter()
    run_python("-m", "satcore", "advise", str(file), *options, released=released)
    return perf_counter() - start


def main() -> None:
    rows = [["Counts", "Seconds", "Range", "0.2.0", "Speed-up", "Goal"]]
    with TemporaryDirectory() as folder:
        file = Path(folder, "counts.csv")
        for name, (views, clicks) in FILES.items():
            lines = (f"arm {i},{views[i]},{clicks[i]}\n" for i in range(len(views)))
            file.write_text("arm,views,clicks\n" + "".join(lines), encoding="utf-8")
            times = [seconds(file, seed, False) for seed in range(SEEDS)]
            now, before = float(np.mean(times)), seconds(file, 0, "0.2.0")
            spread = f"{min(times):.1f} to {max(times):.1f}"
            figures = f"{now:.1f}", spread, f"{before:.0f}", f"{before / now:.1f}x"
            rows.append([name, *figures, at_least(before / now, GOAL)])
    show(f"advise at a horizon of {HORIZON:,}, with default options", rows)
