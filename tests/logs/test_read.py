import gzip
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from satcore import logs
from support import assert_answers_ctrl_c, run_python

COLUMNS = {
    "item": ["007", "7", "=1+1", "東京 é"],
    "click": [0, 1, 1, 0],
    "p": [0.25, 0.125, 0.5, 1.0],
    "at": [f"2024-02-{day} 13:30:00" for day in ("01", "02", "13", "14")],
}
TIMES = [1706794200 + 86400 * day for day in (0, 1, 12, 13)]
EXPECTED = list(zip(*list(COLUMNS.values())[:3], TIMES, strict=True))
CLEAN = pd.DataFrame(COLUMNS).to_csv(index=False, lineterminator="\n")
LINES = "".join(json.dumps(row) + "\n" for row in pl.DataFrame(COLUMNS).to_dicts())


def rows_of(source, **options):
    columns = {"arm": "item", "reward": "click", "propensity": "p", "time": "at"}
    log = logs.read(source, **columns | options)
    arms = [log.arms[i] for i in log.arm_indices]
    assert log.arms == tuple(sorted(set(arms)))
    return list(zip(arms, log.rewards, log.propensities, log.times, strict=True))


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return rows_of(tmp_path / name, **options)

    return read


def dated(form, text=CLEAN):
    for time in COLUMNS["at"]:
        text = text.replace(time, pd.Timestamp(time).strftime(form))
    return text


SAVED_AS = {
    "clean": CLEAN,
    "german": dated("%d.%m.%Y %H:%M", CLEAN.replace(",", ";").replace(".", ",")),
    "tabs": CLEAN.replace(",", "\t"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": 'Clicks, "March"\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n7,", "\n\n,,,\n7,") + ",,,\n\n",
    "names": CLEAN.replace("item,click", " ITEM , Click"),
    "line breaks": "".join(f'{line},"two\nlines"\n' for line in CLEAN.splitlines()),
    "booleans": CLEAN.replace(",0,", ",false,").replace(",1,", ",TRUE,"),
    "zulu": dated("%Y-%m-%dT%H:%M:%SZ"),
    "offset": dated("%Y-%m-%d 15:30:00.000+02:00"),
    "american": dated("%m/%d/%y %I:%M %p"),
    "month names": dated("%d %b %Y %H:%M"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them(read, form):
    assert read(SAVED_AS[form]) == EXPECTED


@pytest.mark.parametrize("pack", [False, True])
def test_every_format(read, pack):
    parquet = pd.DataFrame(COLUMNS).astype({"at": "datetime64[ns]", "click": bool}).to_parquet()
    for name, content in {
        "a.csv": CLEAN,
        "a.jsonl": "\ufeff" + LINES,
        "a.parquet": parquet,
    }.items():
        content = content if isinstance(content, bytes) else content.encode()
        assert read(gzip.compress(content) if pack else content, name + ".gz" * pack) == EXPECTED


@pytest.mark.parametrize(("name", "text"), [("a.csv.gz", CLEAN), ("a.jsonl.gz", LINES)])
def test_a_cut_archive_is_refused(read, name, text):
    first, rest = text.split("\n", 1)
    packed = gzip.compress((first + "\n" + rest * 50_000).encode())
    with pytest.raises(ValueError, match=name):
        read(packed[: len(packed) // 2], name)


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns, dtype=object),
        lambda columns: pd.DataFrame(columns).astype({"item": "category"}),
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        lambda columns: pa.table(columns).to_reader(),
        lambda columns: pa.table({**columns, "at": [1000 * time for time in TIMES]}),
    ],
)
def test_data_frames(make):
    assert rows_of(make(COLUMNS)) == EXPECTED
    totals = logs.read_totals(make(COLUMNS), arm="item", reward="click")
    assert (totals.arms, totals.sums.tolist()) == (tuple(COLUMNS["item"]), COLUMNS["click"])


def test_a_glob_of_files_that_differ(tmp_path):
    for name, text in {"1.csv": SAVED_AS["german"], "2.csv": "", "3.jsonl": LINES}.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    assert rows_of(tmp_path / "*") == EXPECTED * 2
    assert logs.read_totals(tmp_path / "*", arm="item", reward="click").counts.tolist() == [2] * 4
    with pytest.raises(FileNotFoundError):
        rows_of(tmp_path / "*.parquet")


def test_an_arm_that_first_appears_late():
    arms = np.append(np.arange(150_000) % 3, 99)
    log = logs.read(pa.table({"arm": arms, "reward": arms % 2}), arm_type=int)
    assert (np.array(log.arms)[log.arm_indices] == arms).all()
    assert log.totals().sums.tolist() == [0, 50_000, 0, 1]


def test_names_whose_hashes_collide_stay_apart():
    names = [f"banner_{i}_color_{j}" for i in range(70) for j in range(70)] * 2
    log = logs.read(pd.DataFrame({"arm": names, "reward": 1, "site": names}), segment="site")
    assert [log.arms[place] for place in log.arm_indices] == names
    assert [log.segments[place] for place in log.segment_indices] == names


def test_a_parquet_files_own_columns_win_over_its_folders(saved):
    content = pd.DataFrame({"reward": [0, 1]}).to_parquet()
    log = logs.read(saved(content, "reward=5/arm=red%20kite/part.parquet"))
    assert (log.arms, log.rewards.tolist()) == (("red kite",), [0, 1])


def test_unused_columns_of_a_frame_do_no_harm():
    frame = pd.DataFrame(COLUMNS).assign(
        month=pd.period_range("2024-01", periods=4, freq="M"),
        band=pd.cut([1, 1, 2, 9], [0, 5, 10]),
        column_names=1,
    )
    assert rows_of(frame) == EXPECTED
    assert logs.read(frame, arm="band", reward="click").arms == ("(0, 5]", "(5, 10]")
    assert rows_of(pl.DataFrame(COLUMNS).with_columns(x=pl.Series([object()] * 4))) == EXPECTED


def test_a_polars_frame_needs_no_pyarrow():
    assert (
        run_python("""
        import sys
        sys.modules["pyarrow"] = sys.modules["pandas"] = None
        import polars
        from satcore import logs
        print(logs.read(polars.DataFrame({"arm": ["a", "b"], "reward": [1, 0]})).arms)
    """)
        == "('a', 'b')\n"
    )


def test_a_propensity_rounded_above_one(read):
    assert read(CLEAN.replace(",1.0,", ",1.0000001,")) == EXPECTED


def test_the_decimal_option_leaves_json_numbers_alone(read):
    assert read(LINES, "log.jsonl", decimal=",") == EXPECTED


def test_an_ambiguous_date_needs_the_option(read):
    text = "\n".join(dated("%d/%m/%Y %H:%M").splitlines()[:3])
    with pytest.raises(ValueError, match=r"row 1 .*01/02/2024 13:30.*dayfirst option"):
        read(text)
    assert read(text, dayfirst=True) == EXPECTED[:2]
    assert read(text, dayfirst=False)[0][3] == TIMES[0] - 30 * 86400


def test_a_zone_applies_to_times_without_one(read):
    text = CLEAN.replace("02 13:30:00", "02 13:30:00 UTC")
    found = [row[3] for row in read(text, timezone="Europe/Vienna")]
    assert found == [TIMES[0] - 3600, TIMES[1], TIMES[2] - 3600, TIMES[3] - 3600]
    with pytest.raises(ValueError, match="timezone 'Mars' is unknown"):
        read(CLEAN, timezone="Mars")


def test_column_names_are_data(read):
    name = "x\"'); DROP TABLE keys; --$.a"
    assert read(LINES.replace('"item"', json.dumps(name)), "it's [1].jsonl", arm=name) == EXPECTED
    assert rows_of(pd.DataFrame(COLUMNS).rename(columns={"item": name}), arm=name) == EXPECTED


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("x,,0.5,0", "row 5 .*'x'.* empty reward"),
        ("x,1,0,0", r"row 5 .* propensity outside \(0, 1\]: 0"),
        ("x,1,1.01,0", r"row 5 .* propensity outside \(0, 1\]: 1.01"),
        ("x,inf,1,0", "row 5 .* reward that is no number: 'inf'"),
        ("x,1,1,noon", "row 5 .* time that is no time: 'noon'"),
        (" ,1,1,0", "row 5 .* no arm"),
        ("x,1,1", "line 6 has fewer fields"),
    ],
)
def test_bad_rows(read, row, message):
    with pytest.raises(ValueError, match=f"log.csv: {message}"):
        read(f"{CLEAN}{row}\n")


def test_bad_sources(read):
    with pytest.raises(ValueError, match=r"row 2, .* empty reward"):
        rows_of(pd.DataFrame({**COLUMNS, "click": [0, None, 1, 1]}))
    with pytest.raises(ValueError, match=r"row 5, .* empty reward"):
        read(LINES + '{"item": "x", "p": 1, "at": 0}', "log.jsonl")
    with pytest.raises(ValueError, match=r"log\.jsonl.*Malformed JSON"):
        read(LINES + '{"item": ', "log.jsonl")
    with pytest.raises(ValueError, match="no column 'shown'"):
        read(LINES, "log.jsonl", arm="shown")
    with pytest.raises(ValueError, match="encoding option"):
        read(LINES.encode("utf-16-le"), "log.jsonl")
    assert read(LINES.encode("utf-16"), "log.jsonl") == EXPECTED
    with pytest.raises(ValueError, match="spreadsheet's day numbers"):
        read(dated("453%d.5625"))
    with pytest.raises(ValueError, match="unpack it first"):
        read(b"PK", "log.zip")
    with pytest.raises(TypeError, match="a path, a glob or a data frame"):
        rows_of(7)


@pytest.mark.parametrize("method", ["execute", "fetch"] * 3)  # chance picks the thread that scans
def test_a_long_query_answers_ctrl_c(method):
    assert_answers_ctrl_c(
        """
        from satcore.logs._reading.connection import connected
        from satcore.logs._reading.table import Table
        with connected(): pass  # DuckDB swallows a Ctrl-C while it first imports pandas
        endless = "SELECT sum(hash(i)) FROM range(1e13::BIGINT) t(i)"
        table = lambda db: Table(db, "", {}, {}, None, {}, {}, "typed")
        """,
        f"with connected() as db: table(db).{method}(endless)",
    )


def test_a_ctrl_c_while_a_querys_thread_starts_stops_the_query():
    code = """
        import threading
        from satcore.logs._reading.connection import connected, interruptibly

        def start(thread, really=threading.Thread.start):
            really(thread)
            has_begun.wait()
            raise KeyboardInterrupt

        def endless():
            has_begun.set()
            db.execute("SELECT sum(hash(i)) FROM range(1e13::BIGINT) t(i)").fetchall()

        with connected() as db:
            has_begun, threading.Thread.start = threading.Event(), start
            try:
                interruptibly(db, endless)
            except KeyboardInterrupt:
                print("interrupted")
    """
    assert run_python(code) == "interrupted\n"
