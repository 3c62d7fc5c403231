"""Arms that are added to a running test or pulled from it, and what a test ships at its expiry."""

import logging
import random
from collections import Counter

import pytest

import satcore as sc
from satcore import serving
from satcore.serving import Experiments
from support_serving import WINDOW, assert_exact, experiments, shared_stores, sync_twice, totals_of

ARMS = ["a", "b", "c"]
WEEK = 7 * 86_400


def shares_of(tests, id="t"):
    return {each.arm: each.propensity for each in (tests.decide(id) for _ in range(1500))}


def serve(tests, clock, rates, views, rng=None, id="t"):
    rng = rng or random.Random(0)
    for decision in [tests.decide(id) for _ in range(views)]:
        tests.reward(decision.ticket, rng.random() < rates[decision.arm])
    clock.time += WINDOW
    tests.sync()


def test_edits_on_two_workers_at_once_all_count(store, clock, ledger):
    first, second = experiments(store, clock), experiments(store, clock, seed=1)
    first.open("t", ARMS)
    sync_twice(first, second)
    first.add_arms("t", ["x"])
    second.add_arms("t", ["y", "a"])
    second.remove_arms("t", ["b"])
    tickets = {}
    for tests, arms in ((first, "abcx"), (second, "acy")):
        decisions = [ledger.decided(tests.decide("t")) for _ in range(80)]
        tickets |= {each.arm: each.ticket for each in decisions}
        assert {each.arm for each in decisions} == set(arms)
    sync_twice(first, second)
    for arm, ticket in tickets.items():
        assert first.reward(ticket) == ledger.rewarded(ticket, clock.time, 1)
        kept = ledger.decided(first.decide("t", previous=ticket))
        assert (kept.arm == arm) == (arm != "b")
    clock.time += WINDOW
    sync_twice(first, second)
    assert_exact(ledger, clock, first, second, experiments(store, clock), segments=("t",))
    found = second.verdict("t")
    assert (list(found.counts), list(found.comparisons)) == (list("acxy"), list("cxy"))


def test_open_is_harmless_with_any_list_that_the_test_has_had(store, clock):
    tests = experiments(store, clock)
    tests.open("t", ARMS)
    tests.add_arms("t", ["d"])
    tests.remove_arms("t", ["b"])
    tests.sync()
    for each in (tests, experiments(store, clock)):
        for arms in (ARMS, [*ARMS, "d"], ["a", "d", "c"], ("a", "c", "d")) * 2:
            each.open("t", arms)
        assert set(shares_of(each)) == set("acd")
        with pytest.raises(ValueError, match="add_arms and remove_arms"):
            each.open("t", ["a", "b"])


@shared_stores
def test_a_worker_that_has_not_synced_takes_a_new_list_and_a_new_arms_ticket(store):
    options = {"window": WINDOW, "store": store, "sync_every": 3600}
    with Experiments(0.1, **options) as editor, Experiments(0.1, **options) as server:
        editor.open("t", ARMS)
        sync_twice(editor, server)
        editor.add_arms("t", ["d"])
        server.open("t", [*ARMS, "d"])
        assert "d" in shares_of(server)
        editor.add_arms("t", ["e"])
        ticket = next(d for d in iter(lambda: editor.decide("t"), None) if d.arm == "e").ticket
        assert server.decide("t", previous=ticket).arm == "e"
        syncs = server._syncer.state.syncs
        for _ in range(5):
            with pytest.raises(ValueError, match="has the arms"):
                server.open("t", ["a", "typo"])
        assert server._syncer.state.syncs == syncs + 1


def test_an_added_arm_gets_an_equal_share_until_it_has_shown_its_worth(clock):
    tests, rng = experiments(None, clock), random.Random(0)
    rates = {"a": 0.05, "b": 0.1, "c": 0.04, "d": 0.25}
    tests.open("t", ARMS, expires=WEEK)
    for _ in range(10):
        serve(tests, clock, rates, 1500, rng)
    tests.add_arms("t", ["d"])
    assert tests.verdict("t").comparisons["d"].outcome == "unproven"
    for _ in range(2):
        tests.sync()
        plan = tests._core.segment("t").plan
        assert (plan.shares[3], plan.shares[1]) == pytest.approx((0.25, 0.75), abs=0.02)
    for _ in range(4):
        serve(tests, clock, rates, 1500, rng)
    assert tests.verdict("t").leader == "d"
    assert shares_of(tests)["d"] > 0.95


def test_an_added_arm_that_does_harm_loses_its_share_at_once(clock):
    tests, rates = experiments(None, clock, lower_is_better=True), dict.fromkeys(ARMS, 0.001)
    tests.open("t", ARMS)
    serve(tests, clock, rates, 20_000)
    tests.add_arms("t", ["d"])
    serve(tests, clock, {**rates, "d": 0.5}, 400)
    assert shares_of(tests).get("d", 0) < 0.01


def test_an_added_arm_is_new_only_once_however_its_figures_decay(clock):
    tests, rng = experiments(None, clock, half_life=2 * WINDOW), random.Random(0)
    tests.open("t", ["a", "b"])
    tests.add_arms("t", ["dud"])
    for _ in range(30):
        serve(tests, clock, {"a": 0.1, "b": 0.1, "dud": 0}, 500, rng)
    assert totals_of(tests, "t")["dud"][0] < 700
    clock.time += 1050 * 2 * WINDOW  # when the successes are too few for a double to divide by
    serve(tests, clock, dict.fromkeys(["a", "b", "dud"], 0), 100)
    assert sum(shares_of(tests).values()) == pytest.approx(1)


def test_a_worker_whose_split_loses_a_race_says_so(clock, caplog):
    first, second = experiments(None, clock), experiments(None, clock)
    first.open("t", ARMS)
    second.open("t", ARMS, split={"a": 8, "b": 1, "c": 1})
    with caplog.at_level(logging.WARNING, "satcore.serving"):
        sync_twice(first, second)
    assert "its shares stand" in caplog.text
    assert shares_of(second) == pytest.approx(dict.fromkeys(ARMS, 1 / 3))


def test_a_fixed_split_makes_room_and_moves_only_the_users_that_it_must(clock):
    tests = experiments(None, clock)
    tests.open("t", ARMS, split={"a": 2, "b": 1, "c": 1})

    def arms():
        return [tests.decide("t", user=user).arm for user in range(1000)]

    before = arms()
    tests.add_arms("t", ["d"])
    tests.sync()
    assert shares_of(tests) == pytest.approx({"a": 0.375, "b": 0.1875, "c": 0.1875, "d": 0.25})
    added = arms()
    assert {new for old, new in zip(before, added, strict=True) if old != new} == {"d"}
    tests.remove_arms("t", ["b"])
    tests.open("t", ARMS, split={"a": 2, "b": 1, "c": 1})
    assert {old for old, new in zip(added, arms(), strict=True) if old != new} == {"b"}


@shared_stores
def test_a_removed_leader_never_ships_and_keeps_its_totals(store, clock, satcore, tmp_path):
    tests = experiments(store, clock)
    tests.open("t", ARMS, expires=10 * WINDOW)
    serve(tests, clock, {"a": 0.1, "b": 0.9, "c": 0.1}, 600)
    totals = totals_of(tests, "t")
    tests.remove_arms("t", ["b", "c"])
    tests.remove_arms("t", ["b"])
    tests.sync()
    for source in (tests, serving.read(store)):
        assert (totals_of(source, "t"), source.status("t").leader) == (totals, "a")
        assert (source.verdict("t").leader, source.verdict("t").comparisons) == ("a", {})
    assert satcore("status", store)[0] == 0
    assert satcore("report", store, "--out", str(tmp_path / "report.html"))[0] == 0
    with pytest.raises(ValueError, match="no arm 'b'"):
        tests.finish("t", ship="b")
    clock.time += 10 * WINDOW
    assert shares_of(tests) == {"a": 1}


@pytest.mark.parametrize("order", [1, -1])
def test_an_arm_that_is_pulled_while_another_worker_ships_it_is_not_shown(order, store, clock):
    first, second = experiments(store, clock), experiments(store, clock)
    first.open("t", ARMS)
    sync_twice(first, second)
    first.finish("t", ship="b")
    second.remove_arms("t", ["b"])
    sync_twice(*(first, second)[::order])
    assert shares_of(first) == shares_of(second) == {"a": 1}


def test_an_arm_that_comes_back_is_not_blamed_for_the_users_that_it_lost(clock):
    """The control's first users go on clicking, while those of "b" were sent elsewhere."""
    tests, rng = experiments(None, clock), random.Random(0)
    tests.open("t", ARMS, split=dict.fromkeys(ARMS, 1))
    tickets = [None] * 3000
    for step in range(4):
        if step in (1, 2):
            (tests.remove_arms if step == 1 else tests.add_arms)("t", ["b"])
            tests.sync()
        tickets = [tests.decide("t", previous=ticket).ticket for ticket in tickets]
        for ticket in tickets:
            tests.reward(ticket, rng.random() < 0.3)
        clock.time += WINDOW
        tests.sync()
    found = tests.verdict("t")
    assert found.counts["b"] == pytest.approx(1000, rel=0.1)
    assert {each.outcome for each in found.comparisons.values()} == {"unproven"}


def test_an_archived_test_ships_its_added_arm_and_knows_its_lists(store, clock):
    tests = experiments(store, clock)
    tests.open("t", ARMS)
    tests.add_arms("t", ["d"])
    tests.finish("t", ship="d")
    for _ in range(3):
        clock.time += WEEK
        sync_twice(tests)
    joiner = experiments(store, clock)
    assert joiner.ids == ()
    for arms in (ARMS, [*ARMS, "d"]):
        joiner.open("t", arms, split=dict.fromkeys(ARMS, 1))
    with pytest.raises(ValueError, match="has ended"):
        joiner.add_arms("t", ["e"])
    joiner.reward(joiner.decide("t").ticket)
    clock.time += WINDOW
    sync_twice(joiner, tests)
    assert totals_of(tests, "t") == {"d": (1, 1)}


def test_more_arms_than_the_limit_from_two_workers_are_logged(store, clock, caplog):
    first, second = experiments(store, clock), experiments(store, clock)
    first.open("t", map(str, range(999)))
    sync_twice(first, second)
    first.add_arms("t", ["x"])
    second.add_arms("t", ["y"])
    with caplog.at_level(logging.WARNING, "satcore.serving"):
        sync_twice(first, second)
    assert "no arm is added to the test 't'" in caplog.text
    assert second.totals("t").arms[-1] == "x"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t: t.remove_arms("t", ["b", "a"]), ValueError, "'a' is the control"),
        (lambda t: t.remove_arms("t", ["b", "z"]), ValueError, "no arm 'z'"),
        (lambda t: t.remove_arms("t", "b"), TypeError, "must be a list"),
        (lambda t: t.add_arms("t", ["d", 5]), TypeError, "must be a str"),
        (lambda t: t.add_arms("t", map(str, range(998))), ValueError, "1,000 arms in its life"),
        (lambda t: t.add_arms("u", ["d"]), KeyError, "no test 'u'"),
        (lambda t: t.open("u", ["a", "b"], split={"a": 1, "b": 0}), ValueError, "share of 'b'"),
        (
            lambda t: t.open("u", ["a", "b"], split={"a": 1, "z": 1}),
            ValueError,
            "it names 'a', 'z'",
        ),
        (lambda t: t.open("u", ["a", "b"], split={"a": 1}), ValueError, "each of the arms"),
        (lambda t: t.open("u", ["a", "b"], split=[1, 1]), TypeError, "must map"),
        (lambda t: t.open("t", ARMS, split={"a": 1, "b": 1, "c": 0}), ValueError, "share of 'c'"),
        (lambda t: t.open("u", {"a", "b"}), TypeError, "call one arm 'control'"),
    ],
)
def test_bad_input_changes_nothing(call, error, message, clock):
    tests = experiments(None, clock)
    tests.open("t", ARMS)
    with pytest.raises(error, match=message):
        call(tests)
    tests.sync()
    assert (tests.ids, shares_of(tests)) == (("t",), pytest.approx(dict.fromkeys(ARMS, 1 / 3)))


def test_a_set_with_a_control_has_one_order(clock):
    tests = experiments(None, clock)
    tests.open("called", {"z", "Control", "a"})
    tests.open("named", {"z", "m", "a"}, threshold=sc.AboveControl(0, "m"))
    assert tests.totals("called").arms == ("Control", "a", "z")
    assert tests.totals("named").arms == ("m", "a", "z")


@pytest.mark.parametrize(
    ("challengers", "views", "fewest", "most"), [(0.01, 200, 0, 3), (0.06, 2000, 55, 60)]
)
def test_an_expiry_ships_a_challenger_only_if_it_is_likely_better(
    challengers, views, fewest, most, clock
):
    tests, rng, ids = experiments(None, clock), random.Random(0), list(map(str, range(60)))
    for id in ids:
        tests.open(id, ARMS, expires=100 * WINDOW)
        serve(tests, clock, {"a": 0.02, "b": challengers, "c": challengers}, views, rng, id)
    clock.time += 100 * WINDOW
    before = {id: tests.decide(id).arm for id in ids}
    assert {id: tests.finish(id) for id in ids[:30]}.items() <= before.items()
    sync_twice(tests)
    assert {id: tests.verdict(id).shipped for id in ids} == before
    assert fewest <= len(ids) - Counter(before.values())["a"] <= most
