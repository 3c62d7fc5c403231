"""The metrics for Prometheus, and the alert rules that are shipped for them."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from prometheus_client import CollectorRegistry, generate_latest

import satcore as sc
from satcore import serving
from satcore.serving import StoreError, Totals, _census
from support import needs_posix
from support_serving import WINDOW, experiments, lose_next_reply, needs_promtool, worker

ALERTS = Path(__file__).parents[2] / "examples/alerts.yml"


def registered(*arguments, **options):
    registry = CollectorRegistry(auto_describe=True)
    registry.register(serving.metrics(*arguments, **options))
    return registry


def value(registry, name, **labels):
    return registry.get_sample_value(f"satcore_{name}", {"deployment": "default", **labels})


def serve(recommender, clock, segment, size, clicks):
    for i in range(size):
        recommender.reward(recommender.decide(segment).ticket, i < clicks)
    clock.time += WINDOW
    recommender.sync()


def test_a_workers_own_figures(clock, opened_stores):
    recommender = worker(None, clock, queue_limit=5)
    registry = registered(recommender)
    assert value(registry, "sync_age_seconds") == value(registry, "changes_total") == 0
    tickets = [recommender.decide().ticket for _ in range(7)]
    answers = [recommender.reward(each) for each in (*tickets[:3], "forged")]
    clock.time += WINDOW
    answers += [recommender.reward(tickets[3]), recommender.reward(tickets[4])]
    assert (value(registry, "decisions_total"), value(registry, "queued_decisions")) == (7, 5)
    for outcome in ("accepted", "expired", "invalid"):
        assert value(registry, "rewards_total", outcome=outcome) == answers.count(outcome)
    recommender.sync()
    clock.time += 9
    lose_next_reply(opened_stores[0], StoreError("away"))
    with pytest.raises(StoreError):
        recommender.sync()
    assert (value(registry, "sync_age_seconds"), value(registry, "sync_failures_total")) == (9, 1)
    assert value(registry, "sync_duration_seconds_count") == 3
    assert value(registry, "sync_duration_seconds_sum") > 0
    assert value(registry, "lost_decisions_total") == 2


def test_the_deployments_figures_follow_every_worker_and_never_fall(clock):
    policy = sc.SatThompson(["a"], 0.5, detect_changes=True)
    watching, other = worker(None, clock, policy), worker(None, clock, policy)
    serve(watching, clock, "", 100, 100)
    registry = registered(watching, segments=["", "sport"])
    serve(other, clock, "sport", 1000, 100)
    watching.sync()
    assert value(registry, "segments", state="confident") == 1
    assert value(registry, "segments", state="unreachable") == 1
    assert value(registry, "segments_below_threshold") == value(registry, "changes_total") == 1
    assert value(registry, "segment_served_mean", segment="") == 1
    assert value(registry, "segment_recent_mean", segment="sport") == 0.1
    assert value(registry, "segment_state", segment="sport", state="unreachable") == 1
    other.delete_segment("sport")
    serve(other, clock, "", 10, 10)
    watching.sync()
    assert value(registry, "segments_below_threshold") == 0
    assert value(registry, "segment_threshold", segment="sport") is None
    assert value(registry, "served_reward_count") == 1110
    assert value(registry, "served_reward_sum") == 210


def test_no_counter_falls_through_negative_rewards_a_deletion_and_a_restart(clock, tmp_path):
    def start():
        recommender = worker(url, clock, sc.Thompson(["a"], family="gaussian"))
        return recommender, registered(recommender)

    def counters():
        names = "served_reward_count", "served_reward_sum", "served_loss_total", "decisions_total"
        return [value(registry, name) for name in names]

    url = f"sqlite:///{tmp_path}/it.db"
    recommender, registry = start()
    serve(recommender, clock, "old", 100, 30)
    assert counters() == [100, 30, 0, 100]
    recommender.reward(recommender.decide().ticket, -5)
    recommender.delete_segment("old")
    serve(recommender, clock, "", 0, 0)
    assert counters() == [101, 30, 5, 101]
    recommender.close()
    recommender, registry = start()
    # On Windows a server's own counters end with its worker, since no server there forks.
    assert counters() == [101, 30, 5, 0 if sys.platform == "win32" else 101]


@needs_posix
def test_workers_of_one_server_answer_alike_and_show_the_one_that_is_stuck(clock, tmp_path):
    first, second = (worker(f"sqlite:///{tmp_path}/it.db", clock) for _ in "ab")
    registries = registered(first), registered(second)
    for each in (first, second, second):
        each.decide()
    clock.time += 400
    first.sync()
    for registry in registries:
        assert (value(registry, "decisions_total"), value(registry, "queued_decisions")) == (3, 2)
        assert value(registry, "sync_age_seconds") == 400
    second.close()
    assert value(registries[0], "sync_age_seconds") == value(registries[0], "queued_decisions") == 0
    assert value(registries[0], "decisions_total") == 3


def test_a_worker_that_never_reaches_its_store_ages(clock, tmp_path):
    registry = registered(worker(f"sqlite:///{tmp_path}/missing/it.db", clock))
    assert value(registry, "changes_total") is None
    clock.time += 400
    assert (value(registry, "sync_age_seconds"), value(registry, "sync_failures_total")) == (400, 1)


@needs_posix
def test_a_folder_that_others_can_write_is_not_trusted(clock, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    home = tmp_path / f"satcore-metrics-{os.geteuid()}"
    home.mkdir()
    home.chmod(0o777)
    recommender = worker(f"sqlite:///{tmp_path}/it.db", clock)
    registry = registered(recommender)
    recommender.decide()
    assert (value(registry, "decisions_total"), list(home.iterdir())) == (1, [])
    assert "is not private" in caplog.text


@needs_posix
def test_the_files_of_a_server_that_has_ended_are_removed(clock, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    old = tmp_path / f"satcore-metrics-{os.geteuid()}" / f"{ended.pid}-0"
    old.parent.mkdir(0o700)
    old.mkdir()
    (old / "0").touch()
    assert value(registered(worker(f"sqlite:///{tmp_path}/it.db", clock)), "decisions_total") == 0
    assert [each.name.partition("-")[0] for each in old.parent.iterdir()] == [str(os.getppid())]


def test_many_tests_add_no_series_and_a_scrape_does_no_io(clock, opened_stores, monkeypatch):
    monkeypatch.setattr(_census, "_ARMS_IN_SYNC", 20_000)
    tests = experiments(None, clock)
    tests.open("first", ["a", "b"])
    tests.sync()
    registry = registered(tests)
    lines = generate_latest(registry).count(b"\n")
    for id in range(250):
        tests.open(str(id), ["a", "b"])
    tests.finish("first")
    tests.sync()
    assert 50 < value(registry, "segments", state="exploring") < 250  # the rest wait their turn
    tests.sync()
    tests.sync()
    opened_stores[0].transact = opened_stores[0].read = None
    assert value(registry, "segments", state="exploring") == 250
    assert value(registry, "segments", state="finished") == 1
    assert generate_latest(registry).count(b"\n") == lines


def hostile_registry(clock, tmp_path):
    name = 'a"b\\\n\ud800'
    recommender = worker(f"sqlite:///{tmp_path}/it.db", clock, sc.SatGittins(2, 0.5), name=name)
    recommender.warm_start(Totals([0], [9], [9]), key="start", segment=name)
    serve(recommender, clock, name, 10, 5)
    return registered([recommender, worker(None, clock, sc.UCB1(2))], segments=[name])


@needs_promtool
@pytest.mark.integration
def test_promtool_accepts_the_metrics_and_the_rules_use_only_those(clock, tmp_path):
    text = generate_latest(hostile_registry(clock, tmp_path))
    subprocess.run(["promtool", "check", "metrics"], input=text, check=True)
    used = set(re.findall(r"satcore_\w+", ALERTS.read_text()))
    assert len(used) > 6
    assert used <= set(re.findall(r"^satcore_\w+", text.decode(), re.MULTILINE))


FAULTS = {
    "SatcoreSyncsStalled": ("satcore_sync_age_seconds", "2+0x200", "2+60x200"),
    "SatcoreWorkLost": ("satcore_lost_rewards", "5+0x200", "0+1x200"),
    "SatcoreStoreDamaged": ("satcore_damaged_rows", "0+0x200", "1+0x200"),
    "SatcoreBelowThreshold": ("satcore_segments_below_threshold", "0+0x200", "1+0x200"),
    "SatcorePromiseAtRisk": ("satcore_segments_at_risk", "0+0x200", "1+0x200"),
    "SatcoreThresholdUnreachable": ("satcore_segments", "0+0x200", "1+0x200"),
    "SatcoreRewardsRefused": ("satcore_rewards_total", "7+0x200", "0+9x200"),
    "SatcoreClockWrong": ("satcore_clock_offset_seconds", "0+0x200", "-40+0x200"),
}


@needs_promtool
@pytest.mark.integration
def test_each_alert_fires_on_its_fault_and_only_then(tmp_path):
    assert re.findall(r"alert: (\w+)", ALERTS.read_text()) == list(FAULTS)
    labels, cases = '{deployment="d",state="unreachable",outcome="expired"}', []
    for alert, (series, *histories) in FAULTS.items():
        for fires, values in enumerate(histories):
            firing = f'count(ALERTS{{alertname="{alert}",alertstate="firing"}}) or vector(0)'
            check = {"expr": firing, "eval_time": "2h", "exp_samples": [{"value": fires}]}
            given = [{"series": series + labels, "values": values}]
            cases.append({"interval": "1m", "input_series": given, "promql_expr_test": [check]})
    (tmp_path / "cases.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": cases}))
    subprocess.run(["promtool", "check", "rules", "--lint-fatal", ALERTS], check=True)
    subprocess.run(["promtool", "test", "rules", tmp_path / "cases.yml"], check=True)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda each: serving.metrics(sc.UCB1(2)), TypeError, "takes a Recommender or"),
        (lambda each: serving.metrics([each, each]), ValueError, "the same name"),
        (lambda each: serving.metrics(each, segments="sport"), TypeError, "not the one str"),
        (lambda each: serving.metrics(each, segments=map(str, range(101))), ValueError, "at most"),
    ],
)
def test_bad_input(clock, call, error, message):
    with pytest.raises(error, match=message):
        call(worker(None, clock))
