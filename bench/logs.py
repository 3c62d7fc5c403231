"""Reading, estimating and replaying 10,000,000 rows shaped like the Open Bandit Dataset's."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import duckdb
import pandas as pd
from river.bandit import UCB

import satcore as sc
from bench.common import at_least, in_fresh_process, medians, show, verdict
from satcore import logs

ROWS, ARMS, RIVER_ROWS = 10_000_000, 34, 50_000
REPEATS = 15  # the wall time of one read varies by half


def write(path: Path, rows: int, propensity: str) -> Path:
    duckdb.execute(
        f"""COPY (SELECT strftime(TIMESTAMP '2019-11-24' + to_microseconds(50_001 * i),
                '%Y-%m-%d %H:%M:%S.%f+00:00') AS timestamp,
            hash(i) % {ARMS} AS item_id, 1 + i % 3 AS position,
            (hash(i, 1) % 200 = 0)::INT AS click, {propensity} AS propensity_score,
            md5((hash(i, 2) % 4)::VARCHAR) AS user_feature_0
        FROM range({rows}) AS t(i)) TO ?""",
        [str(path)],
    )
    return path


def totals(path: Path) -> object:
    """The same work as the bare query's. The suite `file_speed` times it with the dates."""
    return logs.read_totals(path, arm="item_id", reward="click", period=None, user=None)


def bare_group_by(path: Path) -> object:
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        query = "SELECT item_id, count(*), sum(click) FROM read_csv(?) GROUP BY item_id"
        return connection.execute(query, [str(path)]).fetchall()


def read(path: Path) -> logs.Log[str]:
    return logs.read(path, arm="item_id", reward="click", propensity="propensity_score")


def read_and_estimate(path: Path) -> object:
    log = read(path)
    return logs.estimate(log, dict.fromkeys(log.arms, 1 / ARMS))


def pandas_read(path: Path) -> object:
    """The same three columns, with pandas's fastest parser."""
    return pd.read_csv(path, usecols=["item_id", "click", "propensity_score"], engine="pyarrow")


def river_replay(log: logs.Log[str]) -> None:
    policy, arms = UCB(delta=1, seed=0), list(log.arms)
    for shown, reward in zip(
        log.arm_indices[:RIVER_ROWS].tolist(), log.rewards[:RIVER_ROWS].tolist(), strict=True
    ):
        if (arm := policy.pull(arms)) == arms[shown]:
            policy.update(arm, reward)


def wall_times(work: dict[str, Callable[[], object]]) -> dict[str, float]:
    def seconds(job: Callable[[], object], _seed: int) -> float:
        start = perf_counter()
        job()
        return perf_counter() - start

    return medians({name: partial(seconds, job) for name, job in work.items()}, REPEATS)


def seconds_to_estimate(path: str) -> float:
    start = perf_counter()
    read_and_estimate(Path(path))
    return perf_counter() - start


def against_release(path: Path) -> dict[str, float]:
    """Time `read` and `estimate` in fresh processes: with this satcore, then the released one."""

    def seconds(released: bool, _seed: int) -> float:
        return in_fresh_process(seconds_to_estimate, str(path), released=released)

    return medians({"now": partial(seconds, False), "released": partial(seconds, True)}, REPEATS)


def peak_mib(job: Callable[[Path], object], path: Path) -> float:
    """Of a whole fresh process, with this module's imports."""
    code = (
        f"from bench.logs import *; {job.__name__}(Path({str(path)!r})); "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    return int(subprocess.check_output([sys.executable, "-c", code])) / 1024


def main() -> None:
    with TemporaryDirectory() as folder:
        # Over this range the uniform target's weights average 1, as in a true log.
        varied = "round(0.02 + hash(i, 3) % 21_400 / 1e6, 6)"
        path = write(Path(folder, "log.csv"), ROWS, varied)
        jobs = (totals, bare_group_by, read_and_estimate, pandas_read)
        ours, bare, estimated, parsed = wall_times(
            {job.__name__: partial(job, path) for job in jobs}
        ).values()
        now, before = against_release(path).values()
        large, whole = peak_mib(totals, path), peak_mib(read_and_estimate, path)
        small = peak_mib(totals, write(path, ROWS // 4, varied))
        log = read(write(path, ROWS, f"1 / {ARMS}"))
    replayed, looped = wall_times(
        {
            "satcore": partial(logs.replay, log, sc.SatUCB(log.arms, 0.006, seed=0)),
            "river": partial(river_replay, log),
        }
    ).values()
    replayed, looped = replayed / ROWS * 1e9, looped / RIVER_ROWS * 1e9
    show(
        f"{ROWS:,} rows of CSV, in wall time",
        [
            ["Work", "satcore", "Against", "Ratio", "Goal"],
            [
                "read_totals, bare GROUP BY",
                f"{ours:.2f} s",
                f"{bare:.2f} s",
                f"{ours / bare:.2f}x",
                verdict("1.5x", ours <= 1.5 * bare),
            ],
            [
                "its memory, that at a quarter of the rows",
                f"{large:.0f} MiB",
                f"{small:.0f} MiB",
                f"{large / small:.2f}x",
                verdict("flat", large < 1.2 * small),
            ],
            [
                "read and estimate, pandas reading those columns",
                f"{estimated:.2f} s",
                f"{parsed:.2f} s",
                f"{estimated / parsed:.2f}x",
                "",
            ],
            [
                "the same in a fresh process, the released commit's",
                f"{now:.2f} s",
                f"{before:.2f} s",
                f"{now / before:.2f}x",
                verdict("1.25x", now <= 1.25 * before),
            ],
            ["its memory", f"{whole:.0f} MiB", "", "", verdict("1 GiB", whole < 1024)],
            [
                "a replayed row, river's",
                f"{replayed:.1f} ns",
                f"{looped:,.0f} ns",
                f"{looped / replayed:.0f}x",
                at_least(looped / replayed, 50),
            ],
        ],
    )
