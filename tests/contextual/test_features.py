"""How samples become features, and contexts numbers."""

import math
import pickle
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import satcore as sc
from satcore.contextual._logged import learning_order

COLUMNS = {"age": [20, 40, None], "country": ["de", None, "fr"], "zone": [7, 7, 10]}
ROWS = [
    {"age": 20, "country": "de", "zone": 7},
    {"age": 40.0, "zone": 7.0},
    {"country": "fr", "zone": "10"},
]
FEATURES = sc.Features.from_sample(COLUMNS, categorical=["zone"])


@pytest.mark.parametrize(
    "sample",
    [
        ROWS,
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame(COLUMNS).astype({"country": "category"}),
        pl.DataFrame(COLUMNS),
        pa.table(COLUMNS),
    ],
    ids=lambda sample: type(sample).__module__,
)
def test_every_form_of_a_sample_gives_the_same_features_and_the_same_updates(sample):
    features = sc.Features.from_sample(sample, categorical=["zone"])
    assert features == FEATURES == pickle.loads(pickle.dumps(features))
    assert (features.names, features.width) == (("age", "country", "zone"), 7)
    assert features.categories == {"country": ("de", "fr"), "zone": ("10", "7")}
    batch, single = (sc.LinUCB(1, features=features, seed=0) for _ in range(2))
    batch.update_many(sample, [0] * 3, [1, 0, 1])
    for row in learning_order(3):
        single.update(ROWS[row], 0, [1, 0, 1][row])
    assert batch._describe() == single._describe()


@pytest.mark.parametrize(
    ("context", "expected"),
    [
        ({"age": 50, "country": "fr", "zone": 10}, [2, 0, 0, 1, 0, 1, 0]),
        ({"zone": "10", "country": " fr", "age": np.float32(50)}, [2, 0, 0, 1, 0, 1, 0]),
        ([50, "fr", 10.0], [2, 0, 0, 1, 0, 1, 0]),
        (pd.Series({"age": 50, "country": "fr", "zone": np.int8(10)}), [2, 0, 0, 1, 0, 1, 0]),
        ({"country": "it", "zone": 8}, [0, 1, 0, 0, 1, 0, 0]),
        ({"age": math.nan, "country": None, "zone": pd.NA}, [0, 1, 0, 0, 1, 0, 0]),
        ({}, [0, 1, 0, 0, 1, 0, 0]),
    ],
)
def test_a_context_becomes_numbers(context, expected):
    assert FEATURES.encode(context).tolist() == expected


def test_arrays_of_any_layout():
    features, values = (
        sc.Features.from_sample(np.array([[0, 1, 5], [2, 5, 5]])),
        [3.0, math.nan, 10],
    )
    assert features.names == ("x0", "x1", "x2")
    for context in (
        np.array(values),
        np.repeat(values, 2)[::2],
        np.array(values, ">f8"),
        np.array(values, np.float32),
        np.frombuffer(b" " + np.array(values).tobytes(), offset=1),
        {"x0": 3, "x2": 10},
    ):
        assert features.encode(context).tolist() == [2, 0, 1]
    assert sc.Features.from_sample([[1], [2]], categorical=[0]).categories == {"x0": ("1", "2")}


def test_spellings_of_an_accent_and_long_ids_stay_what_they_are():
    features = sc.Features.from_sample(
        pd.DataFrame({"city": ["Orle\u0301ans"] * 2, "id": [2**62, 2**62 + 1]}), categorical=["id"]
    )
    assert features.encode({"city": "Orl\u00e9ans", "id": 2**62 + 1}).tolist() == [0, 1, 0, 0, 1]


@pytest.mark.parametrize(
    ("sample", "options", "error", "message"),
    [
        ([], {}, ValueError, "no rows"),
        ("users.csv", {}, TypeError, "frame"),
        ([{"age": 1}, {"age": "n/a"}], {}, ValueError, "'age' has both numbers and text"),
        ([{"age": math.inf}], {}, ValueError, "'age' must be a finite"),
        ([{"age": None}], {}, ValueError, "'age' has no value"),
        ([{"tags": ["a"]}], {}, TypeError, "'tags'"),
        (pd.DataFrame({"day": pd.to_datetime(["2024-01-01"])}), {}, TypeError, "'day'"),
        ([[1, 2], [3]], {}, ValueError, "row 1"),
        (np.zeros(3), {}, ValueError, "a row for each"),
        ({"age": 31}, {}, TypeError, "'age'"),
        (COLUMNS, {"categorical": ["zip"]}, ValueError, "'zip'"),
        (COLUMNS, {"categorical": "zone"}, TypeError, "list"),
    ],
)
def test_bad_samples(sample, options, error, message):
    with pytest.raises(error, match=message):
        sc.Features.from_sample(sample, **options)


@pytest.mark.parametrize("form", [np.array, list, lambda row: {"x0": row[0], "x1": row[1]}])
def test_a_wild_number_is_clipped_but_never_within_twice_the_samples_range(form):
    rare = np.arange(10_001.0) == 0
    features = sc.Features.from_sample(
        np.column_stack([np.resize([20.0, 30, 40], len(rare)), rare])
    )
    assert features.encode(form([19_900_101.0, 1.0])) == pytest.approx([10, 100])
    assert features.encode(form([-999.0, 50.0])) == pytest.approx([-10, 200])
    assert sc.Features(2).encode(form([-999.0, 50.0])).tolist() == [-999, 50]


def test_a_named_tuple_goes_by_its_names():
    class User(NamedTuple):
        income: float
        age: float

    features = sc.Features.from_sample([{"age": 20, "income": 0}, {"age": 40, "income": 2}])
    assert features.encode(User(3, 40)).tolist() == [1, 2]
    assert sc.Features.from_sample([User(0, 20), User(2, 40)]).names == ("income", "age")
    assert sc.Features(2).encode(User(3, 40)).tolist() == [3, 40]
