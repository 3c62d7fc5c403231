"""The Evaluator's races of Recommenders."""

import heapq
import pickle
import random
import threading
from datetime import timedelta

import numpy as np
import pytest
from scipy import stats

import satcore as sc
from satcore.serving import Recommender
from support import assert_answers_ctrl_c
from support_serving import Clock

RATES = np.array([0.1, 0.25, 0.4, 0.5])
ENV = sc.BernoulliBandit(RATES)
TRAFFIC = sc.Traffic(per_second=10, click_delay=4, workers=2)


def template(policy=None, **options):
    policy = policy or sc.SatThompson(4, 0.3)
    return Recommender(policy, **{"window": 8, "sync_every": 8, **options})


def race(entrant, env=ENV, horizon=600, runs=4, traffic=TRAFFIC, **options):
    evaluator = sc.Evaluator(env, horizon, runs, seed=0, traffic=traffic, **options)
    return evaluator.run({"it": entrant})["it"]


def regret_through_the_public_api(seed, window):
    rng, clock, clicks, regret = random.Random(seed), Clock(0.0), [], 0
    options = {"window": window, "clock": clock, "name": f"{seed} {window}"}
    fleet = [Recommender(sc.SatThompson(4, 0.3), seed=[seed, i], **options) for i in range(2)]
    for step in range(400):
        while clicks and clicks[0][0] <= step / 10:
            clock.time, ticket = heapq.heappop(clicks)
            rng.choice(fleet).reward(ticket)
        clock.time = step / 10
        if step and step % 40 == 0:
            fleet[(step // 40 - 1) % 2].sync()
        decision = rng.choice(fleet).decide()
        regret += RATES.max() - RATES[decision.arm]
        if rng.random() < RATES[decision.arm]:
            heapq.heappush(clicks, (clock.time + rng.expovariate(1 / 4), decision.ticket))
    return regret


def test_a_rehearsal_is_the_public_loop_in_distribution(monkeypatch):
    public = [regret_through_the_public_api(seed, 8) for seed in range(80)]
    monkeypatch.undo()
    same, other = (race(template(window=w), horizon=400, runs=80).regret[:, -1] for w in (8, 14))
    assert stats.ks_2samp(public, same).pvalue > 0.01
    assert stats.ks_2samp(public, other).pvalue < 0.001


def test_a_run_depends_only_on_the_seed_and_its_number():
    entrant = template(sc.SatGittins(4, 0.45), half_life=30)
    evaluator = sc.Evaluator(ENV, 600, 3, seed=0, traffic=TRAFFIC, workers=1, checkpoints=1)
    alone = pickle.loads(pickle.dumps(evaluator)).run({"it": entrant})["it"]
    assert alone.pulls.tolist() == race(entrant).pulls[:3].tolist()
    sent = pickle.loads(pickle.dumps(entrant._as_template()))
    run = evaluator._surroundings([]).served_run(sent, TRAFFIC, 1)
    while run.step < 600:
        run.advance()
    assert run.outcome()[-1].tolist() == alone.pulls[1].tolist()


def test_a_click_that_misses_its_window_is_unseen_but_earned():
    env = sc.BernoulliBandit([0, 0, 0, 1])
    timely, late = (
        race(template(), env, 2000, traffic=sc.Traffic(10, [delay, delay])) for delay in (7.9, 8)
    )
    assert (timely.pulls[:, 3] > 1700).all()
    assert (late.pulls[:, 3] < 800).all()
    assert late.regret[:, -1].tolist() == (2000 - late.pulls[:, 3]).tolist()


def test_a_half_life_or_detection_helps_when_the_rates_move():
    env = sc.DriftingBandit([RATES, RATES[::-1]], [0, 6000])
    plain, decaying, detecting = (
        race(each, env, 9000, 2, threshold=0.45).satisficing_regret[:, -1].mean()
        for each in (
            template(sc.SatThompson(4, 0.45, detect_changes=False)),
            template(sc.SatThompson(4, 0.45, detect_changes=False), half_life=50),
            template(sc.SatThompson(4, 0.45)),
        )
    )
    assert max(decaying, detecting) < 0.8 * plain


def test_the_templates_warm_start_and_threshold_apply():
    entrant = template(sc.SatThompson(list("abcd"), 0.9), explore=0)
    entrant.warm_start(sc.Totals(["b"], [10**6], [250_000]), key="earlier")
    entrant.set_threshold(0.2)
    assert (race(entrant).pulls[:, 1] == 600).all()


def test_a_router_is_told_the_environments_costs():
    env = sc.BernoulliBandit([0.9, 0.9], costs=[10, 1])
    entrant = template(sc.Cheapest({0: 1, 1: 2}, 0.5), missing="zero")
    assert (race(entrant, env, 2000, 2).pulls[:, 1] > 1400).all()


def test_the_templates_store_is_never_opened_until_it_is_used(tmp_path, monkeypatch):
    monkeypatch.undo()
    before = set(threading.enumerate())
    with template(store=f"sqlite:///{tmp_path}/clicks.db") as entrant:
        race(entrant)
        assert set(threading.enumerate()) <= before
        assert (list(tmp_path.iterdir()), entrant.health().queued_decisions) == ([], 0)
        entrant.decide()
        assert [each.name for each in set(threading.enumerate()) - before] == ["satcore-sync"]


@pytest.mark.parametrize(
    ("options", "cause"), [({"window": 100}, "its window is 100 s"), ({"sync_every": 500}, "syncs")]
)
def test_a_rehearsal_in_which_no_window_closes_runs_and_says_so(options, cause):
    with pytest.warns(UserWarning, match=f"'it': no window closes.* take 59.9 s, .*{cause}"):
        assert race(template(**options)).pulls.sum() == 4 * 600


def test_sparse_traffic_skips_the_idle_syncs():
    result = race(template(), sc.BernoulliBandit([0, 0, 0, 1]), 30, 1, sc.Traffic(1e-7))
    assert result.pulls[0, 3] > 20


def test_traffic_takes_seconds_timedeltas_or_a_sample():
    assert sc.Traffic(5, timedelta(minutes=1)) == sc.Traffic(5, np.timedelta64(60, "s"))
    assert sc.Traffic(5, np.array([1500, 0], "m8[ms]")).click_delay == (1.5, 0)
    assert "<2 delays>" in repr(sc.Traffic(5, [1, 2]))


def contextual():
    return template(sc.ContextualSatThompson(4, 0.3, features=2))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sc.Traffic(0), ValueError, "per_second must be above 0"),
        (lambda: sc.Traffic(1, -1), ValueError, "click_delay, in seconds, must lie in"),
        (lambda: sc.Traffic(1, [1, -2]), ValueError, r"click_delay\[1\] must lie in"),
        (lambda: sc.Traffic(1, []), ValueError, "non-empty"),
        (lambda: sc.Traffic(1, "1"), TypeError, "must be a number"),
        (lambda: sc.Traffic(1, workers=0), ValueError, "workers must be at least 1"),
        (lambda: race(template(), traffic=50), TypeError, "traffic must be a Traffic"),
        (lambda: race(template(), traffic=sc.Traffic(1e-9)), ValueError, "over 30 years"),
        (lambda: race(template(), traffic=None), ValueError, "needs traffic="),
        (lambda: race(template(sync_every=None)), ValueError, "needs sync_every"),
        (lambda: race(template(sc.UCB1(3))), ValueError, "has 3 arms, but"),
        (lambda: race(template(), sc.GaussianBandit(RATES)), ValueError, "needs rewards in"),
        (lambda: race(contextual()), TypeError, "contextual, so it needs a ContextualBandit"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_rehearsal_answers_ctrl_c():
    assert_answers_ctrl_c(
        "entrant = sc.serving.Recommender(sc.SatGittins(2, 0.5), window=1e4, sync_every=1e4)",
        "sc.Evaluator(sc.BernoulliBandit([0.1, 0.2]), 10**10, traffic=sc.Traffic(100))"
        ".run({'it': entrant})",
    )
