"""Columns of vectors, in the forms in which people save them."""

import numpy as np
import pandas as pd
import pytest

import satcore as sc
from satcore import logs

VECTORS = [[0.5, -2.0], [1e-7, 3.0], None, [np.nan, 1.0]]


def frame_of(cells):
    return pd.DataFrame({"arm": "a", "reward": 1, "taste": cells})


def read(source, **options):
    return logs.read(source, features=["taste"], **options).features["taste"]


def require_the_vectors(column):
    assert column[2] is None
    np.testing.assert_allclose(np.stack(column[[0, 1, 3]]), [VECTORS[i] for i in (0, 1, 3)], 1e-6)


@pytest.mark.parametrize(
    "cells",
    [
        ["[0.5, -2]", '["1e-7","3"]', "", "[null, 1]"],
        ["[ 0.5 -2. ]", "[1.e-07\n 3.e+00]", "NA", "[nan  1.]"],
        ["{0.5,-2}", "{1e-07,3}", "{}", "{NULL,1}"],
        ["[np.float64(0.5), np.float32(-2.0)]", " [1e-07, 3.0] ", "[]", "[None, 1]"],
    ],
    ids=["JSON", "NumPy", "PostgreSQL", "Python"],
)
def test_text(tmp_path, cells):
    frame_of(cells).to_csv(tmp_path / "log.csv", index=False)
    require_the_vectors(read(tmp_path / "log.csv"))


def test_lists_in_parquet_json_and_frames(tmp_path):
    frame = frame_of(VECTORS)
    frame.to_parquet(tmp_path / "log.parquet")
    frame.to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    arrays = frame_of([each and np.array(each, np.float32) for each in VECTORS])
    for source in (tmp_path / "log.parquet", tmp_path / "log.jsonl", frame, arrays):
        require_the_vectors(column := read(source))
        features = sc.Features.from_sample({"taste": column})
        assert (features.width, dict(features.categories)) == (2, {})


@pytest.mark.parametrize("stray", ["[1, 2, 3]", "[1, 2", "oops"])
def test_a_stray_cell_is_named(stray):
    frame = frame_of(["[1, 2]", "[3, 4]", stray])
    with pytest.raises(ValueError, match=r"lists of 2 numbers, but also .*categorical") as error:
        read(frame)
    assert stray in str(error.value)
    assert read(frame, categorical=["taste"]).tolist() == ["[1, 2]", "[3, 4]", stray]


def test_other_text_in_brackets_is_a_category():
    cells = ["[18, 25)", "[25, 40)", "[unknown]"]
    assert read(frame_of(cells)).tolist() == cells
