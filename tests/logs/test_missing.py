"""Rows without a reward or an arm, and datasets as Spark and Hive write them."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from satcore import logs


@pytest.mark.parametrize("cell", ["", "NA", "null", "#N/A", "NaN"])
def test_a_missing_outcome_needs_the_option(totals, saved, cell):
    path = saved(f"ad,clicks\nold,0\nold,{cell}\nnew,1\nold,1\n")
    with pytest.raises(ValueError, match=r"row 2 .* set the missing option"):
        totals(path, count=None)
    found, said = totals(path, count=None, missing="ignore")
    assert found == {"new": (1, 1), "old": (2, 1)}
    assert "left out 1 row without a reward, first in row 2" in said
    found, said = totals(path, count=None, missing="zero")
    assert found == {"new": (1, 1), "old": (3, 1)}
    assert "took a missing reward for 0 in 1 row" in said
    with pytest.warns(logs.LogWarning):
        assert len(logs.read(path, arm="ad", reward="clicks", missing="ignore")) == 3


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_the_blank_revenue_of_those_who_did_not_buy(totals, make):
    frame = make({"ad": list("aabb"), "clicks": [None, 20.0, 30.0, np.nan]})
    assert totals(frame, count=None, missing="zero")[0] == {"a": (2, 20), "b": (2, 30)}


def test_the_option_excuses_no_other_text(totals, saved):
    with pytest.raises(ValueError, match="no number: 'maybe'"):
        totals(saved("ad,clicks\na,1\na,maybe\n"), count=None, missing="ignore")


def test_a_blank_beside_a_large_count_is_not_taken_for_zero(totals, saved):
    path = saved("ad,views,clicks\na,20000,1000\na,20000,\nb,40000,1600\n")
    with pytest.raises(ValueError, match=r"row 2 .* blank reward: set the missing option"):
        totals(path)
    assert totals(path, missing="ignore")[0]["a"] == (20_000, 1000)
    assert totals(path, missing="zero")[0]["a"] == (40_000, 1000)


WHEN = datetime(2024, 7, 1, 3, tzinfo=UTC)
TABLE = pa.table({"arm": ["a", "b"], "reward": [1, 0], "at": [WHEN] * 2})


def test_a_dataset_is_read_from_its_folder(tmp_path):
    parquet.write_to_dataset(TABLE, tmp_path / "log", ["arm"], basename_template="00000{i}_0")
    (tmp_path / "log/_SUCCESS").touch()
    (tmp_path / "log/arm=a/.000000_0.crc").write_bytes(b"crc\0")
    log = logs.read(tmp_path / "log")
    assert (log.arms, log.rewards.tolist()) == (("a", "b"), [1, 0])
    (tmp_path / "empty").mkdir()
    with pytest.raises(ValueError, match="the folder has no files"):
        logs.read(tmp_path / "empty")


def test_int96_times_are_in_utc(tmp_path):
    path = tmp_path / "log.parquet"
    parquet.write_table(TABLE, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert logs.read(path, time="at", timezone="Asia/Tokyo").times[0] == WHEN.timestamp()


def test_unmarked_text_is_read_and_other_bytes_do_no_harm(tmp_path):
    table = pa.table({"arm": ["é".encode(), b"b"], "reward": [7, 0], "raw": [b"\xff", b"\xfe"]})
    parquet.write_table(table, path := tmp_path / "log.parquet")
    assert logs.read_totals(path, arm="arm", reward="reward").arms == ("b", "é")


def test_a_column_of_half_floats_refuses_no_table():
    table = TABLE.append_column("score", pa.array(np.array([0.5, 1], np.float16)))
    assert len(logs.read(table)) == 2
    assert logs.read(table, reward="score").rewards.tolist() == [0.5, 1]
