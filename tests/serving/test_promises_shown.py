"""A router's promise, mix, cost and saving in the commands and in the metrics."""

import json
import re
import subprocess
from html import escape

import pytest
from prometheus_client import CollectorRegistry, generate_latest

import satcore as sc
from satcore import serving
from support_serving import COSTS, WINDOW, Fleet, both_routers, needs_promtool, router

LIMITS = {"slow": sc.AtMost(0.9)}
HOSTILE = '<script>alert(1)</script>"{{ 7*7 }}\x1b[2J\n\u202e'


def slow_if_small(arm):
    return {"slow": (arm == "small") * 0.8}


def registered(recommender):
    registry = CollectorRegistry(auto_describe=True)
    registry.register(serving.metrics(recommender, segments=[""]))
    return registry


def value(registry, name, **labels):
    return registry.get_sample_value(f"satcore_{name}", {"deployment": "default", **labels})


def page_of(satcore, url, folder):
    assert satcore("report", url, "--out", folder / "report.html")[0] == 0
    return (folder / "report.html").read_text(encoding="utf-8")


@both_routers
def test_every_reader_shows_the_same(sqlite, tmp_path, clock, satcore, features):
    fleet = Fleet(sqlite, clock, router(features, budget=15, limits=LIMITS))
    registry = registered(fleet.first)
    fleet.serve(300, 8, graded=0.8, values=slow_if_small)
    status = fleet.first.status()
    assert status.promise == "kept"

    for text in (satcore("status", sqlite)[1], page_of(satcore, sqlite, tmp_path)):
        assert "the promise of a mean reward of 0.8 is kept on average" in text
        assert f"over {len(fleet.grades):,} graded of 2,400 closed decisions" in text
        assert f"costs {status.mean_cost:.3g} on average, {status.saving:.0%} less than" in text
        assert "The limit of at most 0.9 on" in text
        assert "The budget of 15 a request is kept on average" in text
        assert all(f"{share:.1%}" in text for share in status.mix)

        busiest = status.arms[status.mix.argmax()]
        assert re.search(rf"{busiest}.*2,400.*{status.mean_cost:.3g}.*{status.saving:.0%}\n", text)

    (found,) = json.loads(satcore("status", sqlite, "--json")[1])["segments"]
    for name in ("promise", "requests", "mean_cost", "price", "best_arm", "saving"):
        assert found[name] == getattr(status, name)
    assert (found["mix"], found["costs"]) == (status.mix.tolist(), status.costs.tolist())
    assert (found["limits"]["slow"]["at_most"], found["limits"]["cost"]["state"]) == (0.9, "kept")

    for name in ("mean_cost", "saving", "price"):
        assert value(registry, f"segment_{name}", segment="") == getattr(status, name)
    assert [value(registry, "segment_mix", segment="", arm=arm) for arm in COSTS] == found["mix"]
    assert value(registry, "segment_promise", segment="", state="kept") == 1
    assert value(registry, "segment_limit_kept", segment="", metric="slow") == 1
    assert value(registry, "segments_at_risk") == 0


@pytest.mark.parametrize(
    ("quality", "graded", "promise"), [(0.3, 1, "unreachable"), (0.9, 0, "at risk")]
)
def test_a_promise_that_is_not_kept_needs_attention(
    sqlite, tmp_path, clock, satcore, quality, graded, promise
):
    fleet = Fleet(sqlite, clock, size=1)
    fleet.quality, registry = dict.fromkeys(COSTS, quality), registered(fleet.first)
    fleet.serve(50, graded=graded)
    assert value(registry, "segments_at_risk") == 0  # It is too early to say.
    fleet.serve(200, 3, graded)
    assert value(registry, "segments_at_risk") == 1
    assert value(registry, "segment_promise", segment="", state=promise) == 1
    document = json.loads(satcore("status", sqlite, "--json")[1], parse_constant=pytest.fail)
    assert document["segments"][0]["attention"] == promise
    assert f"<mark>{promise}</mark>" in page_of(satcore, sqlite, tmp_path)
    fleet.first.delete_segment("")
    fleet.first.sync()
    assert value(registry, "segments_at_risk") == 0


def test_a_router_without_a_closed_decision_shows_no_nan(sqlite, tmp_path, clock, satcore):
    recommender = Fleet(sqlite, clock, router(budget=5, limits=LIMITS), size=1).first
    recommender.set_threshold(sc.WithinBest(0.1))
    recommender.sync()
    for text in (satcore("status", sqlite)[1], page_of(satcore, sqlite, tmp_path)):
        assert "No decision has closed" in text
        assert "nan" not in text


def test_the_limits_of_satthompson_are_shown(sqlite, clock, satcore):
    policy = sc.SatThompson(["small"], 0.5, limits={"slow": sc.AtMost(0.5)})
    fleet = Fleet(sqlite, clock, policy, size=1)
    registry = registered(fleet.first)
    fleet.serve(200, values=slow_if_small)
    assert "at most 0.5 on 'slow' is out of reach: its mean is 0.8." in satcore("status", sqlite)[1]
    assert value(registry, "segments_at_risk") == 1
    assert value(registry, "segment_promise", segment="", state="kept") is None


def test_any_policy_says_how_many_decisions_were_graded(sqlite, tmp_path, clock, satcore):
    fleet = Fleet(sqlite, clock, sc.SatThompson(["small"], 0.5), size=1)
    fleet.serve(200, graded=0.5)
    assert f"{len(fleet.grades)} graded of 200 closed" in satcore("status", sqlite)[1]
    assert "<th>Graded" in page_of(satcore, sqlite, tmp_path)


@both_routers
def test_a_reader_closes_the_windows_that_no_worker_has(sqlite, clock, features):
    fleet = Fleet(sqlite, clock, router(features), size=1)
    for _ in range(50):
        ticket = fleet.first.decide(**fleet.context()).ticket
        fleet.first.reward(ticket, 0.5)
        fleet.first.record(ticket, {"cost": 7})
    fleet.first.close()
    status = serving.read(sqlite).status()
    assert (status.requests, status.served_mean, status.mean_cost) == pytest.approx((50, 0.5, 7))


def hostile(url, clock):
    policy = router(costs={HOSTILE: 1, "large": 2}, limits={HOSTILE: sc.AtMost(0.5)})
    fleet = Fleet(url, clock, policy, size=1)
    fleet.quality[HOSTILE] = 1
    fleet.serve(200, 2, values=lambda arm: {HOSTILE: 0})
    return fleet.first


def test_names_stay_text(sqlite, tmp_path, clock, satcore):
    hostile(sqlite, clock)
    page = page_of(satcore, sqlite, tmp_path)
    assert "<script" not in page
    assert page.count(escape("<script>")) >= 4
    for text in (page, satcore("status", sqlite)[1]):
        assert "{{ 7*7 }}" in text
        assert not {"\x1b", "\u202e"} & set(text)
    (found,) = json.loads(satcore("status", sqlite, "--json")[1])["segments"]
    assert [found["best_arm"], *found["limits"]] == [HOSTILE] * 2


@needs_promtool
@pytest.mark.integration
def test_promtool_accepts_a_routers_metrics(sqlite, clock):
    text = generate_latest(registered(hostile(sqlite, clock)))
    assert b"satcore_segment_mix{" in text
    subprocess.run(["promtool", "check", "metrics"], input=text, check=True)


@both_routers
def test_every_reader_shows_that_the_grades_have_stopped(
    sqlite, tmp_path, clock, satcore, features
):
    fleet = Fleet(sqlite, clock, router(features, threshold=0.4))
    fleet.serve(300, 4, graded=0.5)
    fleet.serve(1)
    assert fleet.first.status().promise == "kept"
    assert "no grade in the last" not in satcore("status", sqlite)[1]

    fleet.serve(1000, 2, graded=0)
    assert fleet.first.status().promise == "at risk"
    for text in (satcore("status", sqlite)[1], page_of(satcore, sqlite, tmp_path)):
        assert "is at risk" in text
        assert "There is no grade in the last 2,000 requests." in text

    for decision in fleet.decisions[-1000::2]:
        fleet.first.reward(decision.ticket, 1, time=clock.time - WINDOW)
    fleet.close_windows()
    assert fleet.first.status().promise == "kept"


def test_the_arm_that_a_router_uses_most_is_not_called_the_leader(sqlite, tmp_path, clock, satcore):
    Fleet(sqlite, clock).serve(200)
    for text in (satcore("status", sqlite)[1], page_of(satcore, sqlite, tmp_path)):
        assert ("Most planned" in text, "Leader" in text) == (True, False)
