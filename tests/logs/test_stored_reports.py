"""The totals, verdict, advice, log and estimate that a release pickled. The file never changes."""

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


def test_totals_and_their_verdict_open(stored):
    old, new = stored["verdict"], sc.verdict(stored["totals"])
    assert (old.leader, old.counts) == (new.leader, new.counts)
    assert old.comparisons[old.leader].interval == pytest.approx(new.lift_interval, rel=1e-4)
    assert old.to_frame()["arm"].tolist() == list(old.counts)
    assert f'"{old.leader}" leads' in str(old)
