"""Stores that released versions wrote. These files never change."""

import json
import pickle
import shutil
from contextlib import closing

import pytest

import satcore as sc
import support_stored
from satcore import serving
from satcore._core.serving.tickets import key_of
from satcore.serving import Experiments, Recommender
from satcore.serving._accumulators import history
from satcore.serving._ledger import rows
from satcore.serving._stores import store_at
from support import STORED
from support_serving import WINDOW, Clock, experiments, forged, totals_of, worker


@pytest.mark.parametrize("name", ["store.sqlite", "store.rdb"])
def test_version_1_opens_whole(name, tmp_path, own_redis):
    shutil.copy(STORED / "v1" / name, tmp_path / name)
    url = f"sqlite:///{tmp_path / name}"
    if name.endswith(".rdb"):
        url = own_redis("--dbfilename", name).url
    rewarded, unrewarded = (STORED / "v1/store.tickets").read_text().split()
    clock = Clock(Clock().time + WINDOW)
    recommender = worker(url, clock, sc.SatThompson(["unused"], 0.5), half_life=WINDOW)
    recommender.warm_start(sc.serving.Totals(["a"], [100], [40]), key="start")
    recommender.sync()
    assert (recommender.arms, recommender.segments) == (("é", "a", "b"), ("", "sport"))
    assert totals_of(recommender) == {"a": (100, 40)}
    assert totals_of(recommender, "sport") == {"b": (4, 1)}
    assert recommender.status("sport").counts.tolist() == [0, 0, 2]

    assert recommender.reward(rewarded, 1) == recommender.reward(unrewarded, 0.5) == "accepted"
    clock.time += WINDOW
    recommender.sync()
    assert totals_of(recommender, "sport") == {"b": (4, 1), "é": (3, 0.75)}


@pytest.fixture
def version_2(tmp_path):
    """The URL of a store with three deployments, and a ticket that is still open in each."""
    shutil.copy(STORED / "v2/store.sqlite", tmp_path)
    tickets = (STORED / "v2/store.tickets").read_text().split()
    names = "plain", "tests", "shop"
    return f"sqlite:///{tmp_path / 'store.sqlite'}", dict(zip(names, tickets, strict=True))


def test_a_recommender_of_version_2_opens_whole(version_2):
    (url, tickets), clock = version_2, Clock(Clock().time + WINDOW)
    recommender = worker(url, clock, sc.SatThompson(["x"], 0.5), name="plain", half_life=WINDOW)
    recommender.warm_start(sc.serving.Totals(["a"], [100], [40]), key="start")
    recommender.sync()
    assert recommender.arms == ("é", "a", "b")
    assert totals_of(recommender) == {"a": (100, 40)}
    sport = recommender.status("sport")
    assert (sport.counts.tolist(), sport.threshold) == ([0, 0, 20], 0.25)

    assert recommender.reward(tickets["plain"], 0.5) == "accepted"
    clock.time += WINDOW
    recommender.sync()
    assert totals_of(recommender, "sport") == {"b": (40, 10), "é": (1, 0.5)}


def test_experiments_of_version_2_open_whole(version_2):
    (url, tickets), clock = version_2, Clock(Clock().time + WINDOW)
    tests = experiments(url, clock, name="tests", family="revenue")
    tests.sync()
    assert {tests.decide("ended").arm for _ in range(20)} == {"y"}
    assert totals_of(tests, "live") == {"old": (21, 50), "new": (19, 75)}
    assert tests.totals("live").squares.tolist() == [625, 937.5]

    assert tests.reward(tickets["tests"], 5) == "accepted"
    clock.time += WINDOW
    tests.sync()
    assert (tests.totals("live").counts.sum(), tests.totals("live").sums.sum()) == (41, 130)


def test_a_contextual_model_of_version_2_opens_whole(version_2):
    (url, tickets), clock = version_2, Clock(Clock().time + WINDOW)
    policy = sc.ContextualSatThompson(["x"], 0.5, features=1, items={"x": [0.0]})
    shop = worker(url, clock, policy, name="shop", position_weights="learn")

    def predicted(arm):
        return shop.learned_policy().predict([1.0])[arm].mean

    shop.sync()
    assert totals_of(shop) == {"saw": (40, 20), "ball": (40, 20)}
    assert shop.position_weights == pytest.approx((1, 12 / 11))
    before = predicted("saw")
    assert (before, predicted("ball")) == pytest.approx((0.931597, 0.043492), abs=1e-6)

    assert shop.reward(tickets["shop"]) == "accepted"
    clock.time += WINDOW
    shop.sync()
    assert totals_of(shop)["saw"] == (41, 21)
    assert predicted("saw") > before


def test_a_change_and_a_history_of_version_2_open_whole(tmp_path):
    shutil.copy(STORED / "v2/changed.sqlite", tmp_path)
    url, clock = f"sqlite:///{tmp_path / 'changed.sqlite'}", Clock(1_700_000_641.0)
    recommender = worker(url, clock, sc.SatGittins(["x"], 0.5))
    recommender.sync()
    totals = {"a": (316, 205), "b": (46, 10), "c": (95, 55), "d": (43, 10)}
    assert totals_of(recommender) == totals
    status = recommender.status()
    assert (status.leader, status.counts.tolist()) == ("c", [71, 34, 82, 32])
    assert (status.last_change.arm, status.last_change.after) == ("a", 0)

    assert recommender.reward((STORED / "v2/changed.tickets").read_text().strip()) == "accepted"
    clock.time += 10 * WINDOW
    recommender.sync()
    assert totals_of(recommender) == {**totals, "c": (96, 56)}
    with closing(store_at(url, "default")) as opened:
        (row,) = opened.read(lambda reader: rows.get(reader, rows.HISTORY, [f"{key_of(''):x}"]))
    first = history.History.decode(row).periods[0]
    assert (first.decisions, first.sum, first.shares[1]) == (300, 212, 0.8)


RELEASED = STORED / "v2-released"
FACTS = json.loads((RELEASED / "store.json").read_text())  # what 0.2.0 reported of its store
USERS = sc.Features.from_sample({"age": [18, 30, 45, 70], "country": ["de", "fr", "it", "de"]})
ITEMS = {
    "ball": {"kind": "toy", "price": 8},
    "saw": {"kind": "tool", "price": 25},
    "kite": {"kind": "toy", "price": 15},
}
VISIT = {"context": {"age": 20, "country": "de"}, "among": list(ITEMS), "pairs": [[0.5]] * 3}


@pytest.fixture
def released(tmp_path):
    """The URL of a store that 0.2.0 wrote with its default options, and so without a secret."""
    return f"sqlite:///{shutil.copy(RELEASED / 'store.sqlite', tmp_path)}"


def same_program(name, url, clock):
    options = {"window": WINDOW, "store": url, "name": name, "clock": clock}
    if name == "tests":
        return Experiments(sc.WithinBest(0.1), **options)
    if name == "plain":
        policy = sc.SatThompson(["a", "b", "c", "recalled"], 0.3)
        return Recommender(policy, half_life=640, **options)
    if name == "sales":
        return Recommender(sc.SatThompson(["a", "b"], 3, family="revenue"), **options)
    policy = sc.ContextualSatThompson(
        list(ITEMS), 0.3, features=USERS, items=ITEMS, pair_features=1
    )
    return Recommender(policy, **options)


def recorded_totals(key):
    return {arm: tuple(figures) for arm, figures in FACTS["totals"][key].items()}


@pytest.mark.parametrize("name", ["plain", "sales", "shop", "tests"])
def test_a_deployment_of_the_release_opens_whole_and_its_unsigned_tickets_count(released, name):
    clock, segment = Clock(FACTS["time"] + 1), "running" if name == "tests" else ""
    served, expected = same_program(name, released, clock), recorded_totals(segment or name)
    assert totals_of(served, segment) == expected
    assert served.status(segment).open_decisions == FACTS["open_decisions"][name]

    ticket, arm = FACTS["open"][name].values()
    assert same_program(name, released, clock).reward(ticket, 1) == "accepted"  # a worker that dies
    assert served.reward(ticket, 1) == "accepted"
    new = served.decide(segment, **VISIT) if name == "shop" else served.decide(segment)
    assert served.reward(forged(new.ticket, name), 1) == "invalid"
    clock.time += WINDOW
    served.sync()
    assert served.reward(ticket, 1) == "expired"
    totals = served.totals(segment)
    closed = sum(count for count, _ in expected.values()) + FACTS["open_decisions"][name] + 1
    assert (totals.counts.sum(), totals_of(served, segment)[arm][1]) == (
        closed,
        expected[arm][1] + 1,
    )


def test_the_release_keeps_its_decay_its_model_and_its_tests(released):
    clock = Clock(FACTS["time"])
    plain, shop, tests = (
        same_program(name, released, clock) for name in ("plain", "shop", "tests")
    )
    assert plain.arms == ("a", "b", "c")  # the first list is only recorded
    assert plain.status().counts == pytest.approx(FACTS["decayed_counts"])
    for policy in (shop.learned_policy(), sc.contextual.load(RELEASED / "shop.json")):
        predicted = {arm: each.mean for arm, each in policy.predict(**VISIT).items()}
        assert predicted == pytest.approx(FACTS["predictions"])
    tests.open("deleted", ["old", "new"])
    assert (tests.ids, tests.decide("finished").arm) == (("finished", "running"), "new")
    assert tests.verdict("finished").lift == pytest.approx(FACTS["lift"])


def test_reading_the_release_counts_its_last_window_and_changes_nothing(released, tmp_path):
    for name in ("plain", "sales", "shop"):
        closed = sum(count for count, _ in recorded_totals(name).values())
        counts = serving.read(released, name=name).totals().counts
        assert counts.sum() == closed + FACTS["open_decisions"][name]
    assert (tmp_path / "store.sqlite").read_bytes() == (RELEASED / "store.sqlite").read_bytes()


def test_what_the_release_saved_and_pickled_opens_whole():
    kept = pickle.loads((RELEASED / "objects.pickle").read_bytes())
    for policy in (kept["policy"], sc.load(RELEASED / "SatThompson.json")):
        assert (policy.counts.tolist(), policy.means.tolist()) == ([100, 50], [0.4, 0.1])
        assert "detect_changes=False" in repr(policy)
    assert (kept["health"].queued_decisions, kept["health"].last_sync) == (0, FACTS["time"])
    assert (kept["health"].expired_rewards, kept["health"].invalid_rewards) == (0, 0)
    assert kept["totals"].sums.tolist() == [625, 37.5]
    status = kept["status"]
    assert (status.served_count, status.recent_count, status.served_weight) == (120, 120, 1)


def test_what_0_3_0_saved_and_pickled_opens_whole():
    support_stored.check_objects(STORED / "v3-released")


@pytest.mark.parametrize("name", support_stored.DEPLOYMENTS)
def test_a_deployment_of_0_3_0_opens_whole(name, tmp_path):
    support_stored.check_deployment(STORED / "v3-released", name, tmp_path)
