"""Damaged files, and those past a limit."""

import gzip
import io
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from satcore import _memory, logs
from satcore.logs._reading import limits

HEADER = "ad,views,clicks\n"
LINE = '{"ad": "a", "views": 9, "clicks": 1}\n'


@pytest.mark.parametrize("rows_above", [0, 500])
@pytest.mark.parametrize("length", [3_000_000, 40_000_000])
def test_a_long_line_is_refused_wherever_it_is(totals, saved, rows_above, length):
    text = HEADER + "a,9,1\n" * rows_above + "x" * length + ",9,1\nb,9,1\n"
    with pytest.raises(ValueError, match="longer than 2,000,000 bytes"):
        totals(saved(text))


def test_a_quoted_cell_of_many_lines_past_the_limit(totals, saved):
    with pytest.raises(ValueError, match=r"line \d"):
        totals(saved(HEADER + 'a,9,1\n"' + "x,9,1\n" * 7_000_000 + '",9,1\nb,9,1\n'))


@pytest.mark.parametrize("rows_above", [0, 500])
def test_only_a_name_has_a_limit_of_its_own(totals, saved, rows_above):
    text = "note," + HEADER + ",a,9,1\n" * rows_above
    assert totals(saved(text + "x" * 200_000 + ",b,9,1\n"))[0]["b"] == (9, 1)
    with pytest.raises(ValueError, match="longer than 131,072 characters"):
        totals(saved(text + "," + "x" * 200_000 + ",9,1\n"))


def test_too_many_columns(totals, saved):
    with pytest.raises(ValueError, match="more than 16,384 columns"):
        totals(saved(HEADER.strip() + ",x" * 20_000 + "\n"))


def test_deep_and_long_json(totals, saved):
    deep = "[" * 10**6 + "]" * 10**6
    assert totals(saved(LINE.replace("}", f', "x": {deep}}}'), "a.jsonl"))[0] == {"a": (9, 1)}
    with pytest.raises(ValueError, match="a reward that is no number"):
        totals(saved(LINE.replace("1}", deep + "}"), "a.jsonl"))
    with pytest.raises(ValueError, match=r"a\.jsonl: .*longer than 16 MiB"):
        totals(saved(LINE + LINE.replace('"a"', f'"{"x" * 70_000_000}"'), "a.jsonl"))


@pytest.mark.parametrize("name", ["a.csv.gz", "a.jsonl.gz", "a.parquet.gz", "a.xlsx"])
def test_unpacked_size(totals, saved, monkeypatch, name):
    monkeypatch.setattr(limits, "_UNPACKED_BYTES", 1 << 20)
    content = gzip.compress(b"\n" * (4 << 20))
    if name.endswith("xlsx"):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("xl/sharedStrings.xml", b" " * (4 << 20))
        content = buffer.getvalue()
    with pytest.raises(ValueError, match="100 times its size"):
        totals(saved(content, name))


def test_a_parquet_file_with_more_rows_than_fit_in_memory(tmp_path, monkeypatch):
    ones = np.ones(2_000_000, np.int8)
    pq.write_table(pa.table({"arm": ones, "reward": ones}), tmp_path / "a.pq")
    monkeypatch.setattr(_memory, "_limits", lambda: [_memory._Limit("the test's limit", 1 << 20)])
    with pytest.raises(MemoryError, match="2,000,000 rows would take"):
        logs.read(tmp_path / "a.pq")


@pytest.mark.parametrize(("name", "text"), [("a.csv.gz", HEADER + "a,9,1\n"), ("a.jsonl.gz", LINE)])
def test_a_changed_byte_in_an_archive_is_refused(totals, saved, name, text):
    packed = gzip.compress(text.encode(), compresslevel=0)
    with pytest.raises(ValueError, match="CRC check failed"):
        totals(saved(packed.replace(text.encode(), text.replace("9", "8").encode()), name))
