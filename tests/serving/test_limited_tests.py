"""A test never ships an arm that breaks a limit, however it ends, and says why."""

import json
import random
from collections import Counter

import pytest

import satcore as sc
from support_serving import WINDOW, experiments, in_memory, sync_twice

LIMITS = {"complaint": sc.AtMost(0.05)}
# Each arm's chance of a click, and that of a complaint.
ARMS = {"old": (0.1, 0.01), "loud": (0.6, 0.3), "calm": (0.35, 0.01)}
LIFE = 100 * WINDOW


class Fleet:
    """Two workers with one test. A complaint comes to the one that did not decide."""

    def __init__(self, store, clock, arms=ARMS, threshold=None, limits=LIMITS, split=None):
        self.workers = [experiments(store, clock, threshold, limits=limits, seed=i) for i in (0, 1)]
        self.clock, self.arms, self.rng = clock, arms, random.Random(0)
        self.workers[0].open("t", list(arms), expires=LIFE, split=split)
        sync_twice(*self.workers)

    def run(self, windows, views=150, workers=None):
        """Counts the views of each arm."""
        shown, workers = Counter(), workers or self.workers
        for _ in range(windows):
            for view in range(views):
                decision = workers[view % len(workers)].decide("t")
                other, (click, complaint) = workers[~view % len(workers)], self.arms[decision.arm]
                shown[decision.arm] += 1
                if self.rng.random() < click:
                    other.reward(decision.ticket)
                if self.rng.random() < complaint:
                    other.record(decision.ticket, {"complaint": 1})
            sync_twice(*workers)
            self.clock.time += WINDOW
            sync_twice(*workers)
        return shown

    def shown(self):
        return {each.decide("t").arm for each in self.workers * 20}

    def end(self, way):
        """Gives the arm that every worker shows from then on."""
        if way == "finish":
            arm = self.workers[0].finish("t")
        else:
            self.clock.time += LIFE
            (arm,) = self.shown()  # before any sync
        sync_twice(*self.workers)
        assert self.shown() == {arm} == {each.verdict("t").shipped for each in self.workers}
        return arm


every_end = pytest.mark.parametrize("way", ["finish", "expiry"])


@in_memory
@pytest.mark.parametrize("threshold", [sc.WithinBest(0.1), sc.AboveControl(0.1), 0.3], ids=str)
def test_the_traffic_settles_on_the_best_arm_that_keeps_the_limit(store, clock, threshold):
    fleet = Fleet(store, clock, threshold=threshold)
    fleet.run(6)
    assert fleet.run(4)["calm"] > 500
    verdict = fleet.workers[1].verdict("t")
    assert (verdict.leader, verdict.done) == ("calm", True)
    assert (verdict.broken_limits, verdict.chance_best["loud"]) == ({"loud": ("complaint",)}, 0)
    assert '"loud" breaks the limit on "complaint", so it cannot lead.' in str(verdict)


@in_memory
@every_end
@pytest.mark.parametrize(
    ("changes", "shipped"),
    [
        ({}, "calm"),
        ({"calm": (0.35, 0.3)}, "old"),
        ({"old": (0.9, 0.3)}, "calm"),
        ({"old": (0.1, 0.3), "calm": (0, 0)}, "calm"),
        ({"old": (0.1, 0.5), "calm": (0.35, 0.2)}, "old"),
    ],
    ids=["one breaks", "all rivals", "the control", "the only safe arm has no click", "all"],
)
def test_a_fixed_split_keeps_its_shares_but_ships_no_breaking_arm(
    store, clock, way, changes, shipped
):
    fleet = Fleet(store, clock, ARMS | changes, split=dict.fromkeys(ARMS, 1))
    assert min(fleet.run(3, 300).values()) > 250
    assert fleet.end(way) == shipped


@in_memory
@every_end
def test_if_every_arm_breaks_a_limit_the_control_stays(store, clock, way):
    fleet = Fleet(store, clock, {"old": (0.1, 0.6), "loud": (0.6, 0.2)})
    assert fleet.run(5)["loud"] > 500
    assert fleet.end(way) == "old"
    verdict = fleet.workers[0].verdict("t")
    assert (verdict.leader, verdict.done) == (None, False)
    assert str(verdict).endswith("No arm keeps the limits, so none can replace the control.")


@in_memory
@every_end
@pytest.mark.parametrize(("complaints", "shipped"), [(0, "old"), (0.5, "calm")])
def test_a_few_views_without_a_rare_harm_beat_only_a_control_that_breaks_the_limit(
    store, clock, way, complaints, shipped
):
    arms = {"old": (0.05, complaints), "calm": (0.9, 0)}
    fleet = Fleet(store, clock, arms, limits={"complaint": sc.AtMost(0.001)})
    fleet.run(1)
    verdict = fleet.workers[0].verdict("t")
    assert (verdict.leader, verdict.done) == ("calm", False)
    assert "too little data to tell that it keeps the limits" in str(verdict)
    assert fleet.end(way) == shipped


@in_memory
@pytest.mark.parametrize(
    "limit",
    [
        sc.AtMost(0),
        sc.AtMost(0, family="revenue"),
        sc.AtMost(0.05, family="revenue"),
        sc.AtMost(0.05, family="gaussian"),
    ],
    ids=str,
)
def test_each_family_of_a_limit(store, clock, limit):
    arms = ARMS | {"old": (0.1, 0), "calm": (0.35, 0)}
    fleet = Fleet(store, clock, arms, limits={"complaint": limit}, split=dict.fromkeys(arms, 1))
    fleet.run(2, 400)
    assert fleet.end("finish") == "calm"


@in_memory
def test_a_decision_without_a_value_counts_as_0_unless_its_limit_says_otherwise(store, clock):
    arms = {"old": (0.1, 0), "loud": (0.6, 0.2)}
    limits = {"complaint": sc.AtMost(0.5, missing="ignore"), "order": sc.AtLeast(0.5)}
    fleet = Fleet(store, clock, arms, limits=limits)
    fleet.run(1)
    broken = fleet.workers[0].verdict("t").broken_limits
    assert broken == {"old": ("order",), "loud": ("complaint", "order")}


@in_memory
def test_finish_refuses_a_breaking_arm_by_name_but_never_the_control(store, clock):
    fleet = Fleet(store, clock, ARMS | {"old": (0.1, 0.4)})
    fleet.run(1, 300)
    tests = fleet.workers[0]
    for shipped in (None, "calm"):
        with pytest.raises(ValueError, match=r"'loud' cannot be shipped.*limit on 'complaint'"):
            tests.finish("t", ship="loud")
        sync_twice(*fleet.workers)
        assert tests.verdict("t").shipped == shipped
        tests.finish("t", ship="calm")
    assert tests.finish("t", ship="old") == "old"


@in_memory
def test_each_arm_keeps_its_own_values_when_another_is_removed(store, clock):
    fleet = Fleet(store, clock, {"old": ARMS["old"], "gone": (0, 0), **ARMS})
    fleet.run(2, 400)
    fleet.workers[1].remove_arms("t", ["gone"])
    sync_twice(*fleet.workers)
    assert list(fleet.workers[0].verdict("t").broken_limits) == ["loud"]
    assert fleet.end("finish") == "calm"


@in_memory
@pytest.mark.parametrize("threshold", [sc.WithinBest(0.1), sc.AboveControl(0.1), 0.95], ids=str)
def test_the_traffic_settles_though_the_best_arm_is_a_breaking_control(store, clock, threshold):
    arms = {"old": (0.9, 0.3), "calm": (0.35, 0.01), "dull": (0.02, 0.01)}
    fleet = Fleet(store, clock, arms, threshold)
    fleet.run(6)
    assert fleet.run(4)["calm"] > 500


@in_memory
@pytest.mark.parametrize("ship", [None, "loud"])
def test_a_worker_that_is_behind_ships_no_breaking_arm(store, clock, caplog, ship):
    fleet = Fleet(store, clock, ARMS | {"loud": (0.6, 0)}, split=dict.fromkeys(ARMS, 1))
    fleet.run(2)
    fleet.arms = ARMS
    fleet.run(3, workers=fleet.workers[:1])
    assert fleet.workers[1].finish("t", ship) == "loud"
    sync_twice(*fleet.workers)
    assert fleet.shown() == {"calm"}
    assert "ends with 'calm', since 'loud' breaks the limit on 'complaint'" in caplog.text


def test_the_commands_say_why(satcore, clock, tmp_path):
    fleet = Fleet(url := f"sqlite:///{tmp_path}/tests.db", clock)
    fleet.run(2)
    for each in fleet.workers:
        each.close()
    assert '"loud" breaks the limit on "complaint"' in " ".join(satcore("status", url)[1].split())
    assert '"broken_limits": {"loud": ["complaint"]}' in json.dumps(
        json.loads(satcore("status", url, "--json")[1])
    )
    satcore("report", url, "--out", tmp_path / "report.html")
    assert "breaks the limit on" in (tmp_path / "report.html").read_text(encoding="utf-8")
