"""The commands and the census judge only an excerpt of a segment's arms, which changes nothing."""

import json
import tracemalloc
from dataclasses import fields

import numpy as np
import pytest

import satcore as sc
from satcore import serving
from satcore._core.serving.tickets import key_of
from satcore.serving import Totals, _statistics
from satcore.serving._ledger.arm_lists import SILENCE, SILENT_SYNCS
from support_serving import WINDOW, experiments, worker

ARMS = [f'arm "{i}" é' for i in range(60)]
POLICIES = {
    "fixed": sc.SatThompson(ARMS, 0.3),
    "lower": sc.SatThompson(ARMS, 0.3, lower_is_better=True),
    "within": sc.SatThompson(ARMS, sc.WithinBest(0.1)),
    "control": sc.SatThompson(ARMS, sc.AboveControl(0.1, ARMS[40])),
    "revenue": sc.SatThompson(ARMS, 0.3, family="revenue"),
    "gaussian": sc.SatThompson(ARMS, sc.WithinBest(0.1), family="gaussian"),
    "baseline": sc.UCB1(ARMS),
}


def deploy(store, clock, policy, **options):
    """Its segments have shown from none to all of the arms, whose ids are out of order."""
    rng = np.random.default_rng(0)
    with worker(store, clock, policy, **options) as recommender:
        for size in (1, 3, 58, 59, 60):
            for arm in rng.choice(ARMS, size, replace=False).tolist() * 9:
                decision = recommender.decide(str(size), among=[arm])
                recommender.reward(decision.ticket, float(rng.random() < 0.7))
        recommender.warm_start(
            Totals(ARMS[50:51], [900], [800], [800], [800]), key="k", segment="w"
        )
        recommender.sync()
        recommender.set_arms(ARMS[:0:-1])
        clock.time += WINDOW
        recommender.sync()


def assert_excerpts_agree(deployment):
    for name in deployment.segments:
        whole, part = (
            deployment.status(name),
            deployment._status(deployment._excerpt(key_of(name), 0)),
        )
        places = [whole.arms.index(arm) for arm in part.arms]
        assert places == sorted(places)
        for field in fields(whole)[1:]:
            expected = getattr(whole, field.name)
            expected = expected[places] if isinstance(expected, np.ndarray) else expected
            if isinstance(expected, np.ndarray | float | tuple):
                expected = pytest.approx(expected, rel=1e-12, nan_ok=True)
            assert getattr(part, field.name) == expected


@pytest.mark.parametrize("half_life", [None, 1000])
@pytest.mark.parametrize("policy", POLICIES.values(), ids=POLICIES)
def test_an_excerpt_changes_no_output(
    policy, half_life, sqlite, clock, satcore, tmp_path, monkeypatch
):
    def outputs():
        options = [], ["--details"], ["--details", "--top", 2], ["--details", "--top", 0]
        printed = [satcore("status", sqlite, *each) for each in options]
        assert satcore("report", sqlite, "--out", tmp_path / "page.html")[0] == 0
        return printed, (tmp_path / "page.html").read_bytes()

    deploy(sqlite, clock, policy, half_life=half_life)
    assert_excerpts_agree(serving.read(sqlite))
    brief = outputs()
    assert "(39 more: see --top)" in brief[0][1][1]
    monkeypatch.setattr(_statistics.Listing, "excerpt", lambda *arguments: None)
    assert outputs() == brief


def test_an_excerpt_allows_for_arms_that_a_rollback_hides(sqlite, clock):
    for arms in (ARMS[30:], ARMS, ARMS[30:]):
        clock.time += SILENCE / 1e6
        with worker(sqlite, clock, sc.SatThompson(arms, sc.WithinBest(0.1))) as recommender:
            recommender.sync()
            recommender.warm_start(Totals(arms[:1], [900], [len(arms) * 10]), key=arms[0])
            for _ in range(SILENT_SYNCS + 1):
                recommender.sync()
    deployment = serving.read(sqlite)
    assert len(deployment._listing.served) == 30
    assert deployment.status().leader == ARMS[30]
    assert_excerpts_agree(deployment)


@pytest.mark.parametrize("kind", ["empty", "segments", "tests"])
def test_the_streamed_json_is_that_of_the_whole_document(kind, sqlite, clock, satcore, monkeypatch):
    monkeypatch.setattr("satcore.cli._status._ARMS_IN_PIECE", 7)
    if kind == "segments":
        deploy(sqlite, clock, POLICIES["gaussian"])
    else:
        with experiments(sqlite, clock) as tests:
            tests.sync()
            for size in (2, 3) if kind == "tests" else ():
                tests.open(f'\n      "arms": [{size}', ARMS[:size])
    text, deployment = satcore("status", sqlite, "--json")[1], serving.read(sqlite)
    document = json.loads(text, parse_constant=pytest.fail)
    assert text == json.dumps(document, indent=2) + "\n"
    assert tuple(each["segment"] for each in document["segments"]) == deployment.segments
    for each in document["segments"]:
        status = deployment.status(each["segment"])
        rows = np.array([status.shares, status.counts, status.means, status.lower, status.upper])
        expected = zip(status.arms, *np.where(np.isfinite(rows), rows, None), strict=True)
        assert [tuple(arm.values()) for arm in each["arms"]] == list(expected)


@pytest.mark.parametrize("command", [["status"], ["status", "--details"], ["report"]])
def test_memory_does_not_grow_with_segments_times_arms(
    command, sqlite, clock, satcore, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with worker(sqlite, clock, sc.SatThompson(20_000, 0.02)) as recommender:
        for segment in range(50):
            recommender.decide(str(segment))
    satcore(*command, sqlite, "--segment", "0")  # This imports what the command needs.
    tracemalloc.start()
    try:
        assert satcore(*command, sqlite)[0] == 0
        assert tracemalloc.get_traced_memory()[1] < 50 * 20_000 * 8  # one number for each
    finally:
        tracemalloc.stop()


def test_a_negative_number_of_open_decisions_counts_as_0(sqlite, clock):
    deploy(sqlite, clock, POLICIES["fixed"])
    deployment = serving.read(sqlite)
    before, replica = deployment.status("3"), deployment._replica
    stats = replica.segments[key_of("3")]
    stats.add(stats.rows()[0][:2], replica.layout.rows(2, {"open": -20}, 0))
    after = deployment.status("3")
    assert (after.open_decisions, after.shares.tolist()) == (0, before.shares.tolist())
