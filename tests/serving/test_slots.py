"""Position weights, given or learned."""

import numpy as np
import pandas as pd
import pytest

import satcore as sc
from satcore import logs, serving
from satcore.serving import Recommender
from support_serving import WINDOW, in_memory, shared_stores, sync_twice, worker

SEEN = [1, 0.5, 0.25]
RATES = {"a": 0.5, "b": 0.4, "c": 0.3, "d": 0.1}
POLICIES = {
    "plain": sc.SatThompson(RATES, 0.2),
    "contextual": sc.ContextualSatThompson(RATES, 0.2, features=0),
}
both_kinds = pytest.mark.parametrize("policy", POLICIES.values(), ids=POLICIES)


def serve(workers, clock, windows, slates=500, users=False):
    rng, rows = np.random.default_rng(0), []
    for window in range(windows):
        for i in range(slates):
            user = f"{window} {i}" if users else None
            slate = workers[i % len(workers)].slate(3 - (i % 4 == 0), user=user)
            assert [each.position for each in slate] == list(range(len(slate)))
            for decision in slate:
                if clicked := rng.random() < SEEN[decision.position] * RATES[decision.arm]:
                    workers[0].reward(decision.ticket)
                rows.append({**decision.to_row(), "reward": float(clicked)})
        sync_twice(*workers)
        clock.time += WINDOW
        sync_twice(*workers)
    return pd.DataFrame(rows)


def learned_rates(served):
    status = served.status()
    found = [dict(zip(status.arms, status.means, strict=True))]
    if served._rules.spec.name.startswith("Contextual"):
        found.append({arm: each.mean for arm, each in served.learned_policy().predict([]).items()})
    return [{arm: each[arm] for arm in "abc"} for each in found]


@both_kinds
@pytest.mark.parametrize("weights", [[0.8, 0.4, 0.2], "learn"], ids=str)
@in_memory
def test_rates_are_learned_for_the_first_slot_and_totals_stay_raw(store, clock, policy, weights):
    workers = [worker(store, clock, policy, position_weights=weights, seed=seed) for seed in (0, 1)]
    rows = serve(workers, clock, 30)
    assert workers[1].position_weights == pytest.approx(SEEN, rel=0.1)
    for rates in learned_rates(workers[1]):
        assert rates == pytest.approx({arm: RATES[arm] for arm in "abc"}, rel=0.1)
    totals, expected = workers[0].totals(), rows.groupby("arm").reward
    assert (totals.counts.tolist(), totals.sums.tolist()) == (
        list(expected.size()),
        list(expected.sum()),
    )
    assert workers[0].status().served_mean == pytest.approx(rows.reward.mean())
    rotated = rows[~rows.restricted].position > 0
    assert rotated.head(300).mean() > 2 * rotated.tail(1000).mean() or weights != "learn"
    assert rotated.any() == (weights == "learn")


@both_kinds
def test_rotated_slates_have_true_propensities_and_keep_a_user_in_place(clock, policy):
    served = worker(None, clock, policy, position_weights="learn", explore=0.3)
    rows = serve([served], clock, 30, users=True)
    first_picks = logs.read(rows[~rows.restricted])
    for arm, rate in RATES.items():
        seen = np.mean(np.take(SEEN, first_picks.positions))
        found = logs.estimate(first_picks, {arm: 1.0}, "ipw", confidence=0.999)
        assert found.interval[0] < rate * seen < found.interval[1]
        found = logs.estimate(logs.read(rows).unrestricted(), {arm: 1.0}, "ipw", confidence=0.999)
        assert found.interval[0] < rate < found.interval[1]  # as in the first slot
    slates = [[each.arm for each in served.slate(3, user="same")] for _ in range(20)]
    assert slates == slates[:1] * 20


@both_kinds
def test_a_warm_start_from_a_log_allows_for_its_slots(clock, policy):
    log = logs.read(
        serve([worker(None, clock, policy, explore=0.5, position_weights=None)], clock, 20)
    )
    served = worker(None, clock, policy, name="new", position_weights=logs.position_effects(log))
    served.warm_start(log, key="old")
    served.sync()
    assert served.position_weights == pytest.approx(SEEN, rel=0.1)
    assert served.totals().counts.sum() == len(log)
    for rates in learned_rates(served):
        assert rates == pytest.approx({arm: RATES[arm] for arm in "abc"}, rel=0.1)


@both_kinds
def test_by_default_a_log_is_weighed_by_its_own_slots(clock, policy):
    rows = serve([worker(None, clock, policy, explore=0.5, position_weights=None)], clock, 20)
    served = worker(None, clock, policy, name="new")
    with pytest.raises(ValueError, match="give position_weights for the log's slots"):
        served.warm_start(logs.read(rows.head(40)), key="old")
    for segment, weights in (("", None), ("given", SEEN)):
        served.warm_start(logs.read(rows), key="old", segment=segment, position_weights=weights)
    served.sync()
    bare = sc.ContextualThompson(RATES, features=0)
    bare.warm_start(logs.read(rows))
    predicted = {arm: bare.predict([])[arm].mean for arm in "abc"}
    given = dict(zip("abc", served.status("given").means, strict=False))
    for rates in (*learned_rates(served), given, predicted):
        assert rates == pytest.approx({arm: RATES[arm] for arm in "abc"}, rel=0.1)


@pytest.mark.parametrize("options", [{}, {"half_life": 1e9}], ids=str)
def test_revenue_and_totals_as_a_warm_start(clock, options):
    policy = sc.Thompson(["a", "b"], family="revenue")
    served = worker(None, clock, policy, position_weights=[1, 0.5], **options)
    served.warm_start(sc.Totals(["a"], [10], [8], [2], [40]), key="")
    second = served.slate(2)[1]
    served.reward(second.ticket, 6)
    clock.time += WINDOW
    served.sync()
    totals, place = served.totals(), "ab".index(second.arm)
    assert (totals.counts.tolist(), totals.squares.sum()) == ([11, 1], 76)
    assert (totals.counts - served.status().counts)[place] == pytest.approx(0.5, abs=1e-5)


@shared_stores
def test_the_store_keeps_the_weights_that_were_last_served(store, clock):
    for weights in (tuple(SEEN), None, (1.0, 0.75)):
        with worker(store, clock, position_weights=weights) as served:
            served.slate(2)
        assert serving.read(store).position_weights == weights
    assert serving.read(store).totals().counts.sum() == 6


@both_kinds
def test_by_default_lower_slots_are_allowed_for_and_raise_no_alarm(
    clock, policy, satcore, tmp_path
):
    url = f"sqlite:///{tmp_path}/it.db"
    served = Recommender(policy, window=WINDOW, store=url, clock=clock, seed=0)
    served.set_threshold(0.28)  # which the three best reach in the first slot, and their mean not
    rows = serve([served], clock, 12)
    for rates in learned_rates(served):
        assert rates == pytest.approx({arm: RATES[arm] for arm in "abc"}, rel=0.15)
    status = served.status()
    assert status.served_weight == pytest.approx(np.take(SEEN, rows.position).mean(), rel=0.1)
    assert status.served_interval[1] < 0.28
    assert "below threshold" not in satcore("status", url)[1]
    served.set_threshold(0.48)
    served.sync()
    assert "below threshold" in satcore("status", url)[1]


@pytest.mark.parametrize("size", [150, 70_000])
def test_by_default_a_slate_has_any_length(clock, size):
    served = worker(None, clock, sc.UCB1(size))
    slate = served.slate(10**9)
    assert [each.position for each in slate] == list(range(size))
    served.reward(slate[-1].ticket)
    clock.time += WINDOW
    served.sync()
    assert (served.totals().counts.sum(), served.totals().sums.sum()) == (size, 1)
    assert served.position_weights[-1] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    "weights", [[], [1, 0], [1, -1], [1, np.nan], [1] * 101, "guess", [[1]]], ids=str
)
def test_bad_weights(clock, weights):
    with pytest.raises((TypeError, ValueError), match="position_weights"):
        worker(None, clock, position_weights=weights)


def test_a_slate_longer_than_the_weights_is_refused(clock):
    with pytest.raises(ValueError, match="slates of up to 3, not of 4"):
        worker(None, clock, position_weights=SEEN).slate(4)
