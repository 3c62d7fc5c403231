"""Arms that come and go, warm starts, and the configuration that a store records."""

import enum

import numpy as np
import pytest

import satcore as sc
from satcore.serving import StoreError, Totals
from support_serving import ARMS, WINDOW, sync_twice, totals_of, traffic, worker


def test_set_arms_reaches_every_worker_at_its_next_sync(store, clock):
    first, second = worker(store, clock), worker(store, clock)
    first.sync()
    first.set_arms(["z", "a"])
    assert first.arms == tuple(ARMS)
    sync_twice(first, second)
    assert second.arms == worker_after_sync(store, clock).arms == ("z", "a")
    assert {each.arm for each in second.slate(9)} == {"z", "a"}


def worker_after_sync(store, clock, *policy, **options):
    recommender = worker(store, clock, *policy, **options)
    recommender.sync()
    return recommender


def test_the_latest_call_wins_whichever_syncs_last(store, clock):
    first, second = worker(store, clock), worker(store, clock)
    first.set_arms(["old"])
    clock.time += 1
    second.set_arms(["new"])
    sync_twice(second, first)
    assert first.arms == second.arms == ("new",)
    clock.time -= 3600
    first.set_arms(["newest"])
    sync_twice(first, second)
    assert second.arms == ("newest",)


def test_a_readded_arm_starts_afresh_and_the_others_keep_their_totals(store, clock, ledger):
    recommender, unsynced = worker_after_sync(store, clock), worker(store, clock)
    traffic(recommender, ledger, clock, 60)
    clock.time += WINDOW
    still_open = traffic(recommender, ledger, clock, 60)
    traffic(unsynced, ledger, clock, 60)
    for arms in (ARMS[1:], ARMS):
        clock.time += 1
        recommender.set_arms(arms)
        recommender.sync()
    recommender.reward(next(each for each in still_open if each.arm == "a").ticket)
    recommender.decide(among=["a"])
    clock.time += WINDOW
    sync_twice(recommender, unsynced)
    assert totals_of(recommender) == {**ledger.totals(clock.time), "a": (1, 0)}
    assert recommender.status().served_count == 181


class Colour(enum.StrEnum):
    RED = "red"
    BLUE = "blue"


@pytest.mark.parametrize(
    "arms",
    [[7, -1, 2**63 - 1, 2**80], ["7", "007", "", "é\0'\"\n", "\udc80"], list(Colour)],
    ids=str,
)
def test_arms_come_back_as_given(store, clock, arms):
    worker_after_sync(store, clock, sc.UCB1(arms))
    recommender = worker_after_sync(store, clock, sc.UCB1(arms))
    for found in (recommender.arms, recommender.status().arms, recommender.totals().arms):
        assert list(map(repr, found)) == list(map(repr, arms))
    assert {repr(each.arm) for each in recommender.slate(9)} == set(map(repr, arms))


def test_a_warm_start_applies_once_per_key_and_segment(store, clock, caplog):
    totals = Totals(("b", "gone", "b"), np.array([60.0, 5, 40]), np.array([50.0, 1, 30]))
    workers = [worker(store, clock) for _ in range(2)]
    for each in workers * 2:
        each.warm_start(totals, key="march")
        each.warm_start(totals, key="march", segment="sport")
        each.sync()
    assert totals_of(workers[0]) == totals_of(workers[1], "sport") == {"b": (100, 80)}
    assert "skips 1 of its 2 arms" in caplog.text
    assert (workers[0].status().state, workers[0].status().served_count) == ("confident", 0)
    workers[0].warm_start(workers[0].totals(), key="april")
    sync_twice(*workers)
    assert totals_of(workers[1]) == {"b": (200, 160)}


def test_the_template_is_not_changed(clock, ledger):
    policy = sc.SatThompson(ARMS, 0.5, seed=0)
    policy.update_totals(["a"], [1000], [1000])
    before = policy._describe()
    recommender = worker_after_sync(None, clock, policy)
    traffic(recommender, ledger, clock)
    recommender.set_arms(["z"])
    recommender.close()
    assert policy._describe() == before


def test_an_arm_of_the_wrong_type_is_not_merely_unknown(clock):
    recommender = worker(None, clock, sc.UCB1([1, 2]))
    with pytest.raises(TypeError, match="of type int, but exclude has '1'"):
        recommender.decide(exclude=[9, "1"])
    with pytest.raises(ValueError, match=r"no arm is eligible.* of type int"):
        recommender.decide(among=["1"])
    assert recommender.health().queued_decisions == 0


def test_a_decision_in_place_of_its_ticket(clock):
    recommender = worker(None, clock)
    with pytest.raises(TypeError, match="not the decision"):
        recommender.reward(recommender.decide())


def test_totals_from_lists():
    totals = Totals(["a", "b"], [4, 2], [1, 1])
    assert (totals.arms, (totals.sums / totals.counts).tolist()) == (("a", "b"), [0.25, 0.5])
    with pytest.raises(TypeError, match="not the one str"):
        Totals("ab", [4, 2], [1, 1])


def test_a_store_in_a_missing_folder(tmp_path, clock):
    with pytest.raises(StoreError, match="no such folder"):
        worker(f"sqlite:///{tmp_path}/typo/x.db", clock).sync()


def test_names_separate_deployments(store, clock):
    names = ["default", "a", "a}:meta", "A", "%61", "' OR 1=1 --", ""]
    for name in names:
        with worker(store, clock, name=name) as recommender:
            recommender.set_arms([name])
    for name in names:
        assert worker_after_sync(store, clock, name=name).arms == (name,)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"window": 60}, "its window is 64 s, not 60 s"),
        ({"half_life": 3600}, "its half_life is None, not 3600 s"),
        ({"policy": sc.Thompson(ARMS, family="gaussian")}, "family is bernoulli, not gaussian"),
        ({"policy": sc.UCB1(3)}, "its arms are of type str"),
    ],
)
def test_another_configuration_is_refused_before_it_serves(store, clock, change, message):
    first, other = worker_after_sync(store, clock), worker(store, clock, **change)
    for call in (other.decide, other.sync, other.decide, other.status):
        with pytest.raises(sc.StateError, match=message):
            call()
    first.sync()
    assert first.status().open_decisions == 0


def test_thresholds_may_change_and_differ_by_segment(store, clock):
    worker_after_sync(store, clock)
    recommender = worker(store, clock, sc.SatUCB(ARMS, 0.2), thresholds={"strict": 0.9})
    for segment in ("", "strict"):
        recommender.warm_start(Totals(ARMS, [900] * 4, [9, 9, 9, 450]), key="k", segment=segment)
    recommender.sync()
    assert (recommender.status().threshold, recommender.status().state) == (0.2, "confident")
    assert recommender.status("strict").state == "unreachable"


def test_rewards_outside_the_unit_range_and_bernoulli_workers_are_kept_apart(store, clock):
    def make_both(name):
        return worker(store, clock, name=name), worker(store, clock, sc.UCB1(ARMS), name=name)

    for (bernoulli, other), is_bernoulli_first in ((make_both("a"), True), (make_both("b"), False)):
        first, second = (bernoulli, other) if is_bernoulli_first else (other, bernoulli)
        for each in (first, second):
            each.reward(each.decide().ticket, 1 if each is bernoulli else 5)
        first.sync()
        with pytest.raises(sc.StateError, match=r"rewards outside \[0, 1\]"):
            second.sync()
        assert second.health().queued_rewards == 1


def test_patience_is_said_to_be_ignored(clock, caplog):
    worker(None, clock)
    assert not caplog.text
    worker(None, clock, sc.SatThompson(ARMS, 0.5, patience=1))
    assert "patience is ignored" in caplog.text
