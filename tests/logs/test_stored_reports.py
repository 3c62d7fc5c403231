"""The advice, logs and estimates that a release pickled. The file never changes."""

import pickle

import pytest

import satcore as sc
from support import STORED


@pytest.fixture
def stored():
    return pickle.loads((STORED / "v1-additions/reports.pickle").read_bytes())


def test_advice_opens(stored):
    advice = stored["advice"]
    assert advice.threshold in advice.to_frame()["threshold"].tolist()
    assert f"{advice.threshold:g}" in str(advice)


def test_a_log_and_its_estimate_open(stored):
    log, estimate = stored["log"], stored["estimate"]
    assert sum(sc.verdict(log.totals()).counts.values()) == len(log)
    assert f"{len(log):,} rows" in repr(log)
    assert estimate.to_frame()["value"].tolist() == [estimate.value]
