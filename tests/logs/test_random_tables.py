"""Random tables in every format, against a plain Python count."""

import csv
import gzip
import io
import json
import random
import re
import warnings

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from openpyxl import Workbook

from satcore import logs
from satcore.logs._reading import rows as row_reader

HEADER = ["segment", "arm", "views", "reward"]
ODD_NAMES = [
    "007",
    "7",
    "7.0",
    "#1",
    "NULL",
    "nan",
    'a,"b"',
    "a;b|c",
    "two\nlines",
    "東京",
    "'x",
    "$p",
]
TITLES = [[], [["Report"]], [["March\nby arm\n2024"], []], [['5" ads', "views"], ["#", ""], []]]


def random_rows(rng):
    """Structured names, of the kind on which hashes collide, among odd ones."""
    pattern = rng.choice(
        ["banner_{}_color_{}", "{}{}", "item-{}/{}", "v{} ({})", "{}" * 2 + "x" * 20]
    )
    names = [pattern.format(i, j) for i in range(10) for j in range(10)] + ODD_NAMES
    arms, segments = rng.sample(names, rng.choice([2, 20, 112])), rng.sample(names, 30)
    rows = []
    for _ in range(rng.choice([3, 50, 400])):
        views = rng.choice([1, 17, 999, 12_345, 2_000_000])
        rows.append([rng.choice(segments), rng.choice(arms), views, rng.randrange(5000) / 4])
    return rows


def delimited(rng, rows):
    delimiter, decimal = rng.choice([(",", "."), ("\t", "."), ("|", "."), (";", ",")])
    grouping, sign = rng.choice(["", ","]), rng.choice(["", "$"])
    marks = str.maketrans(".,", ",.") if decimal == "," else {}
    text = io.StringIO()
    quoting, ending = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(["\n", "\r\n"])
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=ending)
    writer.writerows([*rng.choice(TITLES), HEADER])
    for segment, arm, views, reward in rows:
        figures = f"{views:{grouping}}", f"{sign}{reward:{grouping}.2f}"
        writer.writerow([segment, arm, *(figure.translate(marks) for figure in figures)])
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig"]))


def json_lines(_, rows):
    return "".join(json.dumps(dict(zip(HEADER, row, strict=True))) + "\n" for row in rows).encode()


def parquet(_, rows):
    return pd.DataFrame(rows, columns=HEADER).to_parquet()


def workbook(rng, rows):
    book = Workbook()
    for row in [*rng.choice(TITLES), HEADER, *rows]:
        book.active.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


FILES = {"csv": delimited, "jsonl": json_lines, "parquet": parquet, "xlsx": workbook}
FRAMES = {
    "pandas": lambda frame: frame,
    "categories": lambda frame: frame.loc[frame.index.repeat(2)].astype({"arm": "category"})[::2],
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
}
CASES = [(form, seed) for form in [*FILES, *FRAMES] for seed in range(24 if form == "csv" else 4)]


@pytest.mark.parametrize(("form", "seed"), CASES)
def test_a_random_table_is_read_exactly(saved, totals, monkeypatch, form, seed):
    rng = random.Random(f"{form} {seed}")
    rows = random_rows(rng)
    monkeypatch.setattr(row_reader, "_ROWS_SAMPLED", rng.choice([2, 100_000]))
    summary = [["Total: all", "--", 5, 1.0]] * rng.randrange(3)
    written = summary + rows if rng.random() < 0.5 else rows + summary
    if form in FRAMES:
        source = FRAMES[form](pd.DataFrame(written, columns=HEADER))
    elif rng.random() < 0.3:
        source = saved(gzip.compress(FILES[form](rng, written)), f"a.{form}.gz")
    else:
        source = saved(FILES[form](rng, written), f"a.{form}")

    expected = {}
    for _, arm, views, reward in rows:
        count, total = expected.get(arm, (0, 0))
        expected[arm] = (count + views, total + reward)
    found, said = totals(source, arm="arm", reward="reward")
    assert found == expected
    assert (f"left out {len(summary)} summary row" in said) == bool(summary)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        log = logs.read(source, segment="segment")
    assert len(caught) == bool(summary)
    read = zip(log.segment_indices, log.arm_indices, log.rewards, strict=True)
    assert [(log.segments[s], log.arms[a], r) for s, a, r in read] == [
        (segment, arm, reward) for segment, arm, _, reward in rows
    ]


LABELS = [
    "Yhteensä",
    "Итоговое значение",
    "Σύνολο",
    "रकम",
    "Ge\xadsamt",
    "Campaign X",
    "全体",
    None,
]


def with_summaries(rng, rows):
    """Add a total or subtotals, or both, under labels that no list of words has."""

    def total(some, label):
        return ["", label, *(sum(row[i] for row in some) for i in (2, 3))]

    (grand, sub), is_below = rng.sample(LABELS, 2), rng.random() < 0.5
    kinds = rng.choice([["grand"], ["grand"], ["sub"], ["grand", "sub"]])
    written = rows
    if "sub" in kinds:
        runs = [rows[start : start + 5] for start in range(0, len(rows), 5)]
        runs = [[*run, total(run, sub)] if is_below else [total(run, sub), *run] for run in runs]
        written = [row for run in runs for row in run]
    if "grand" in kinds:
        written = [*written, total(rows, grand)] if is_below else [total(rows, grand), *written]
    return written


@pytest.mark.parametrize(("form", "seed"), CASES)
def test_unknown_totals_go_and_ordinary_rows_without_an_arm_are_never_taken_for_them(
    saved, totals, form, seed
):
    rng = random.Random(f"{form} {seed} summaries")
    share = rng.choice([0, 0.1, 0.5])
    rows = []
    for day in range(rng.choice([10, 15, 60])):
        views, lacks_arm = rng.randrange(500, 5000), day > 2 and rng.random() < share
        arm = None if lacks_arm else ["kite", "lamp", "-"][day % 3]
        rows.append([f"shop {day}", arm, views, rng.randrange(10, 200)])
    written = with_summaries(rng, rows)
    if form in FRAMES:
        source = FRAMES[form](pd.DataFrame(written, columns=HEADER))
    else:
        source = saved(FILES[form](rng, written), f"a.{form}")

    named = pd.DataFrame(rows, columns=HEADER).groupby("arm")[["views", "reward"]].sum()
    armless = sum(row[1] is None for row in rows)
    if armless:
        with pytest.raises(ValueError, match=r"has no arm: .* missing option"):
            totals(source, arm="arm", reward="reward")
    found, said = totals(source, arm="arm", reward="reward", missing="ignore" if armless else None)
    assert found == {arm: tuple(figures) for arm, figures in named.iterrows()}
    assert f"left out {len(written) - len(rows)} summary row" in said
    assert bool(re.search(f"left out {armless} rows? without an arm", said)) == bool(armless)
