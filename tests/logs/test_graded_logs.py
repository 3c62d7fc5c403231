"""The log of a Recommender that ignores the decisions without a grade."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import satcore as sc
import support_routing
from satcore import logs
from support_serving import (
    COSTS,
    QUALITY,
    TASKS,
    WINDOW,
    Clock,
    Fleet,
    both_routers,
    router,
    totals_of,
)


def served(policy, size=300, rounds=4, **options):
    """Gives a fleet of which a third of the requests were graded, with its rows and its grades."""
    fleet = Fleet(None, Clock(), policy, size=1, **options)
    fleet.serve(size, rounds, graded=1 / 3)
    grades = [{"ticket": d.ticket, "time": d.time + 1, "reward": g} for d, g in fleet.grades]
    return fleet, pd.DataFrame([each.to_row() for each in fleet.decisions]), pd.DataFrame(grades)


def read(fleet, rows, grades, **options):
    if fleet.has_context:
        options["features"] = ["task"]
    return logs.read(rows, rewards=grades, window=WINDOW, now=fleet.clock.time, **options)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("missing", ["ignore", "zero"])
@both_routers
def test_a_log_gives_the_recommenders_own_totals(tmp_path, features, missing, suffix):
    fleet, rows, grades = served(router(features), 100, missing=missing)
    getattr(rows, f"to_{suffix}")(path := tmp_path / f"rows.{suffix}", index=False)
    log = read(fleet, path, grades)
    assert totals_of(log, None) == totals_of(fleet.first)
    assert log.ungraded_rows == (len(rows) - len(grades)) * (missing == "ignore")
    assert ("ungraded decisions" in repr(log)) == ("ignore_missing" in rows)
    assert log.propensities.tolist() == rows["propensity"][log.source_rows].tolist()
    decision = fleet.decisions[0]
    assert pickle.loads(pickle.dumps(decision)).to_row() == decision.to_row()


def test_a_blank_grade_and_a_pause_of_the_grader_are_no_failures():
    fleet, rows, grades = served(sc.SatThompson(list(COSTS), 0.8))
    grades = grades[grades["time"] < grades["time"].min() + WINDOW].copy()
    grades.loc[:9, "reward"] = np.nan
    with pytest.warns(logs.LogWarning, match="left out 10 rows without a reward"):
        log = read(fleet, rows, grades)
    assert log.rewards.tolist() == grades["reward"][10:].tolist()


def test_the_option_speaks_for_rows_that_do_not():
    fleet, rows, grades = served(router(), 100)
    assert len(read(fleet, rows, grades, missing="zero")) == len(rows)
    rows = rows.drop(columns="ignore_missing")
    with pytest.warns(logs.LogWarning, match="decisions without a reward"):
        assert len(read(fleet, rows, grades, missing="ignore")) == len(grades)
    with pytest.raises(ValueError, match="every reward is 1, and missing='ignore' would"):
        read(fleet, rows, grades.drop(columns="reward"), missing="ignore")


def test_a_log_without_a_grade_is_refused():
    fleet, rows, grades = served(router(), 10, 1)
    with pytest.raises(ValueError, match="no closed decision has a reward"):
        read(fleet, rows, grades[:0])


@both_routers
@pytest.mark.parametrize("method", ["ipw", "snipw", "dm", "dr"])
def test_an_estimate_is_of_the_graded_sample(features, method):
    fleet, *frames = served(router(features), 1500, explore=0.5)
    log, other = read(fleet, *frames), router(features, threshold=0.9)
    lower, upper = logs.estimate(log, {"medium": 1}, method).interval
    assert 0.75 < lower < QUALITY["medium"] < upper
    truth = 0
    for task, effect in (("easy", Fleet.TASK_EFFECT), ("hard", -Fleet.TASK_EFFECT)):
        chances = other.probabilities(*fleet.context(task).values())
        truth += sum(chances[arm] * QUALITY[arm] for arm in COSTS) / 2
        truth += fleet.has_context * effect * chances["small"] / 2
    assert logs.estimate(log, other, method).value == pytest.approx(truth, abs=0.04)


def test_the_learned_router_is_not_judged_on_its_own_rows():
    fleet, *frames = served(router(TASKS), 1500, explore=0.5)
    with pytest.raises(ValueError, match="has learned from this log"):
        logs.estimate(read(fleet, *frames), fleet.first.learned_policy())


@both_routers
def test_a_router_is_replayed_on_a_uniform_log(features):
    fleet, *frames = served(router(features), 5000, explore=1)
    found = logs.replay(read(fleet, *frames), router(features))
    status = found.policy.status()
    assert 0.79 < found.value < 0.86
    assert (status.requests, status.served_mean) == (found.matched, pytest.approx(found.value))
    assert status.mean_cost < 6


def test_the_command_leaves_out_the_ungraded(tmp_path, satcore):
    fleet, rows, grades = served(router(), explore=1)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    grades.to_csv(tmp_path / "grades.csv", index=False)
    options = "--rewards", tmp_path / "grades.csv", "--window", WINDOW, "--now", fleet.clock.time
    code, out, err = satcore(
        "estimate", tmp_path / "rows.csv", *options, "--json", "--target", "uniform"
    )
    assert (code, json.loads(out)["logged_mean"]) == (0, pytest.approx(grades["reward"].mean()))
    assert "ungraded decisions" in err


@support_routing.both_kinds
@pytest.mark.parametrize("has_own_select", [False, True])
def test_a_replay_counts_only_the_rows_that_matched(kind, has_own_select):
    class Own(getattr(sc, kind.name)):
        def select(self, *context):
            return super().select(*context)

    rng, features = np.random.default_rng(0), sc.Features.from_sample([{"x": 0.0}, {"x": 1.0}])
    table = {
        "arm": rng.choice(list(support_routing.COSTS), 600),
        "y": rng.integers(0, 2, 600),
        "x": rng.random(600),
    }
    log = logs.read(pd.DataFrame(table), arm="arm", reward="y", features=["x"])
    options = {"features": features} if kind.context else {}
    policy = (Own if has_own_select else Own.__base__)(
        support_routing.COSTS, 0.4, seed=0, **options
    )
    run = logs.replay(log, policy)
    assert run.policy.status().requests == run.matched
