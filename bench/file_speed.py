"""What it costs to read a file's dates and users, and to judge each of a file's many tests."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import duckdb

from bench.common import data_file, in_fresh_process, medians, peak_mib, show, verdict
from satcore import logs

ROWS, REPEATS = 10_000_000, 15  # the wall time of one read varies by half
TIME = "TIMESTAMP '2026-11-01' + to_seconds({row} * 1_209_600 // {rows})"
COLUMNS = {
    "time": "{time}",
    "user_id": "'u' || hash(i) % 2_000_000",
    "variant": "['control', 'b', 'c'][1 + (hash(hash(i) % 2_000_000) % 3)::INT]",
    "converted": "(hash(hash(i)) % 20 = 0)::INT",
    "country": "['de', 'us', 'fr'][1 + (i % 3)::INT]",
}


def write(path: Path, rows: int, *, is_plain: bool = False, is_shuffled: bool = False) -> str:
    """Write two weeks of visits. A plain file has neither times nor users."""
    time = TIME.format(row=f"(hash(i, i) % {rows})::BIGINT" if is_shuffled else "i", rows=rows)
    columns = list(COLUMNS.items())[2 * is_plain :]
    selected = ", ".join(f"{sql.format(time=time)} AS {name}" for name, sql in columns)
    duckdb.execute(f"COPY (SELECT {selected} FROM range({rows}) AS t(i)) TO ?", [str(path)])
    return str(path)


def read(path: str) -> tuple[float, float]:
    """Give the seconds that `read_totals` takes, and the whole process's peak memory."""
    start = perf_counter()
    logs.read_totals(path, arm="variant", reward="converted")
    return perf_counter() - start, peak_mib()


def beside_the_release(name: str, path: str, goal: float) -> list[str]:
    now, before = medians(
        {
            "now": lambda _: in_fresh_process(read, path)[0],
            "before": lambda _: in_fresh_process(read, path, released="0.2.0")[0],
        },
        REPEATS,
    ).values()
    ratio = now / before
    return [
        name,
        f"{now:.2f} s",
        f"{before:.2f} s",
        f"{ratio:.2f}x",
        verdict(f"{goal:g}x", ratio <= goal),
    ]


def reading(folder: Path) -> None:
    rows = [["File", "Now", "0.2.0", "Ratio", "Goal"]]
    csv, parquet = folder / "visits.csv", folder / "visits.parquet"
    rows.append(
        beside_the_release("CSV without dates or users", write(csv, ROWS, is_plain=True), 1.1)
    )
    rows.append(beside_the_release("CSV, shuffled", write(csv, ROWS, is_shuffled=True), 2))
    rows.append(beside_the_release("Parquet", write(parquet, ROWS), 2))
    rows.append(beside_the_release("CSV, in order of time", write(csv, ROWS), 2))
    show(f"read_totals on {ROWS:,} rows, in wall time", rows)
    sizes = ROWS // 4, ROWS, 4 * ROWS
    rows = []
    for size in sizes:
        path = write(csv, size)
        peaks = in_fresh_process(read, path), in_fresh_process(read, path, released="0.2.0")
        rows.append([f"{size:,}", *(f"{peak:.0f} MiB" for _, peak in peaks)])
    show("Peak memory, with dates and users", [["Rows", "Now", "0.2.0"], *rows])


def command_seconds(arguments: list[object], _seed: int) -> float:
    columns = "--arm", "variant", "--count", "impressions", "--reward", "clicks"
    command = [sys.executable, "-m", "satcore", "verdict", *map(str, arguments), *columns]
    start = perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return perf_counter() - start


def many_tests(folder: Path, tests: Path) -> None:
    header, *lines = tests.read_text(encoding="utf-8").splitlines(keepends=True)
    first = [line for line in lines if line.split(",")[0] == lines[0].split(",")[0]]
    (one := folder / "one.csv").write_text("".join([header, *first]), encoding="utf-8")
    rows = [["Output", "Every test", "One test", "Ratio", "Goal"]]
    for name, options in {"table": [], "JSON": ["--json"]}.items():
        every, single = medians(
            {
                "every": partial(command_seconds, [tests, "--by", "test_id", *options]),
                "one": partial(command_seconds, [one, *options]),
            }
        ).values()
        met = verdict("5x", every <= 5 * single)
        rows.append([name, f"{every:.2f} s", f"{single:.2f} s", f"{every / single:.1f}x", met])
    show("satcore verdict --by on the Upworthy tests, as a whole command", rows)


def main() -> None:
    with TemporaryDirectory() as folder:
        reading(Path(folder))
        if tests := data_file("upworthy/tests.csv"):
            many_tests(Path(folder), tests)
