"""The arms that workers are constructed with, from one release of a service to the next."""

import time

import pytest

import satcore as sc
from satcore import serving
from satcore.serving import Recommender
from satcore.serving._ledger import arm_lists
from support_serving import WINDOW, sync_twice, totals_of


def release(store, clock, arms, threshold=0.5):
    return Recommender(sc.SatThompson(arms, threshold), window=WINDOW, store=store, clock=clock)


def shown(recommender):
    return sorted(each.arm for each in recommender.slate(99))


def show_and_count(recommender, clock):
    arms = shown(recommender)
    clock.time += WINDOW
    recommender.sync()
    return arms


def test_a_new_list_makes_its_differences_once(store, clock):
    first = release(store, clock, ["red", "sold-out", "recalled"])
    show_and_count(first, clock)
    first.add_arms(["added"])
    first.remove_arms(["recalled"])
    first.sync()
    second = release(store, clock, ["red", "new", "recalled"])
    assert show_and_count(second, clock) == ["added", "new", "red"]
    assert totals_of(second) == {"red": (2, 0), "added": (1, 0), "new": (1, 0)}
    second.remove_arms(["new"])
    second.sync()
    assert shown(release(store, clock, ["recalled", "new", "red"])) == ["added", "red"]


def test_an_old_worker_removes_nothing_and_shows_only_arms_that_it_knows(sqlite, clock, caplog):
    running = release(sqlite, clock, ["red", "sold-out"])
    running.sync()
    new = release(sqlite, clock, ["red", "new"])
    show_and_count(new, clock)
    restarted = release(sqlite, clock, ["red", "sold-out"])
    sync_twice(running, restarted, new)
    assert (shown(running), shown(restarted), shown(new)) == (["red"], ["red"], ["new", "red"])
    assert totals_of(restarted) == {"red": (1, 0), "new": (1, 0)}
    assert caplog.text.count("a later list of arms has removed 'sold-out'") == 1
    new.add_arms(["new"])  # which says that the application knows it
    sync_twice(new, running)
    assert shown(running) == ["new", "red"]


def run_for_minutes(clock, *workers):
    for _ in range(arm_lists.SILENT_SYNCS + 2):
        clock.time += 20
        for each in workers:
            each.sync()


def test_a_rollback_gets_its_arms_back_and_loses_no_statistics(clock):
    release(None, clock, ["red", "restocked"]).sync()
    new = release(None, clock, ["red", "new"])
    show_and_count(new, clock)
    old = release(None, clock, ["red", "restocked"])
    run_for_minutes(clock, old, new)
    assert old.arms == ("red", "new")
    run_for_minutes(clock, old)
    assert shown(old) == ["red", "restocked"]
    forward = release(None, clock, ["red", "new"])
    assert (shown(forward), totals_of(forward)["new"]) == (["new", "red"], (1, 0))
    assert release(None, clock, ["red", "next"]).arms == ("red", "next")


def test_a_clock_that_jumps_is_no_rollback(clock):
    for arms in (["red", "recalled"], ["red"]):
        release(None, clock, arms).sync()
    old = release(None, clock, ["red", "recalled"])
    for _ in range(5):
        clock.time += 86_400
        old.sync()
    assert shown(old) == ["red"]


def test_a_list_with_nothing_in_common_is_refused(sqlite, clock):
    release(sqlite, clock, ["banner-a", "banner-b"]).sync()
    other = release(sqlite, clock, ["subject-x", "subject-y"])
    for call in (other.decide, other.sync, other.decide):
        with pytest.raises(sc.StateError, match=r"'banner-a', 'banner-b'.* a name of its own"):
            call()
    assert serving.read(sqlite).arms == ("banner-a", "banner-b")
    other.set_arms(["subject-x", "subject-y"])
    other.sync()
    assert shown(other) == ["subject-x", "subject-y"]


def test_a_new_arm_that_is_shown_in_an_outage_counts(outage, clock):
    release(outage.url, clock, ["red"]).sync()
    with outage():
        new = release(outage.url, clock, ["red", "new"])
        new.decide(among=["new"])
    clock.time += WINDOW
    new.sync()
    assert totals_of(new) == {"new": (1, 0)}


def test_a_new_list_may_drop_the_old_control(clock):
    old = release(None, clock, ["old", "a"], sc.AboveControl(0.1))
    old.decide()
    old.sync()
    assert shown(release(None, clock, ["a", "b"], sc.AboveControl(0.1))) == ["a", "b"]


def test_a_new_item_is_encoded_as_the_store_encodes_items(sqlite, clock):
    def shop(items):
        policy = sc.ContextualSatThompson(list(items), 0.5, features=0, items=items)
        return Recommender(policy, window=WINDOW, store=sqlite, clock=clock)

    ball, saw = {"kind": "toy", "price": 10}, {"kind": "tool", "price": 30}
    old = shop({"ball": ball, "saw": saw})
    old.sync()
    shop({"ball": ball, "drill": {"kind": "tool", "price": 50}}).sync()
    old.sync()
    catalogue = old._syncer.ledger.replica.catalogue
    assert catalogue.arms == ("ball", "drill")
    assert catalogue.items[1] == pytest.approx([1, 0, 1, 0, 3])
    assert [each.arm for each in old.slate(9, context=[])] == ["ball"]


def test_a_worker_that_was_idle_since_an_earlier_release_removes_nothing(clock):
    idle = release(None, clock, ["red", "old"])
    time.sleep(0.02)  # a tick of the system's clock
    new = release(None, clock, ["red", "new"])
    show_and_count(new, clock)
    assert totals_of(idle) == {"red": (1, 0), "new": (1, 0)}


def test_after_a_rollback_by_short_lived_workers_a_hidden_arm_does_not_lead(sqlite, clock):
    release(sqlite, clock, ["red", "restocked"]).sync()
    with release(sqlite, clock, ["red", "new"]) as new:
        new.warm_start(sc.Totals(["red", "new"], [500, 500], [5, 450]), key="start")
    assert serving.read(sqlite).status().leader == "new"
    for _ in range(arm_lists.SILENT_SYNCS + 1):
        clock.time += 20
        release(sqlite, clock, ["red", "restocked"]).close()
    status = serving.read(sqlite).status()
    assert (status.arms, status.counts.tolist()) == (("red", "new", "restocked"), [500, 500, 0])
    assert (status.leader, status.state) == ("red", "exploring")
