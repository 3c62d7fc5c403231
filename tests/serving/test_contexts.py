"""Contextual Recommenders: one model for all workers, true propensities, and what is stored."""

import json
import pickle

import numpy as np
import pytest
from scipy.special import logit

import satcore as sc
from reference.contextual import win_chances
from satcore import logs, serving
from satcore.serving import NoEligibleArm, StoreError
from support import assert_drawn_from
from support_contextual import (
    ARMS,
    ITEMS,
    SHAPES,
    WIDTH,
    chance,
    every_rule,
    every_shape,
    means_of,
    request,
)
from support_serving import WINDOW, in_memory, lose_next_reply, shared_stores, sync_twice, worker

RIDGE = {"features": WIDTH, "family": "gaussian", "prior_variance": 1}
USERS = sc.Features.from_sample([{"age": 20, "time": "am"}, {"age": 40, "time": "pm"}])


def traffic(workers, shape, size, rng, twin=None, segment=""):
    """Decide on one worker and reward on another. A bare twin is told the same."""
    for step in range(size):
        shower = workers[step % len(workers)]
        arms = shower.arms
        context, pairs = request(rng, shape, arms)
        among = None if pairs is None else arms
        decision = shower.decide(segment, context=context, pairs=pairs, among=among)
        pair = None if pairs is None else pairs[arms.index(decision.arm)]
        if clicked := rng.random() < chance(context, decision.arm, pair):
            workers[rng.integers(len(workers))].reward(decision.ticket)
        if twin is not None:
            twin.update(context, decision.arm, clicked, pair=pair)


def assert_same_model(twin, shape, *workers, segment="", **tolerance):
    arms = sorted(twin.arms)
    context, pairs = request(np.random.default_rng(0), shape, arms)
    expected = twin.predict(context, among=arms, pairs=pairs)
    for each in workers:
        learned = each.learned_policy(segment)
        assert dict(zip(learned.arms, learned.counts, strict=True)) == dict(
            zip(twin.arms, twin.counts, strict=True)
        )
        assert means_of(learned, context, pairs=pairs) == pytest.approx(
            [expected[arm].mean for arm in arms], **(tolerance or {"abs": 1e-9})
        )


def fleet(store, clock, shape, size=3, **options):
    policy = sc.ContextualSatThompson(ARMS, 0.6, **RIDGE, **shape)
    workers = [worker(store, clock, policy, seed=seed, **options) for seed in range(size)]
    return workers, sc.LinUCB(ARMS, **RIDGE, **shape)


@pytest.mark.parametrize("shape", [SHAPES["own"], SHAPES["items and pairs"]], ids=["own", "shared"])
@pytest.mark.parametrize("clicks_first", [True, False])
def test_each_decision_enters_the_one_model_once(store, clock, shape, clicks_first):
    """Unless the clicks are synced first, many reach the store after their windows."""
    (workers, twin), rng = fleet(store, clock, shape), np.random.default_rng(0)
    for _ in range(3):
        traffic(workers, shape, 60, rng, twin)
        sync_twice(*(workers if clicks_first else []))
        clock.time += WINDOW
        sync_twice(*workers)
    (newcomer,), _ = fleet(store, clock, shape, 1)
    newcomer.sync()
    assert_same_model(twin, shape, *workers, newcomer)


@in_memory
def test_clicks_that_all_come_late_leave_a_logistic_model_as_if_they_had_not(store, clock):
    shower, clicked_on = (worker(store, clock, sc.ContextualThompson(1, features=0)) for _ in "ab")
    for decision in [shower.decide() for _ in range(2000)][::20]:
        clicked_on.reward(decision.ticket)
    clock.time += WINDOW
    sync_twice(shower, clicked_on)
    assert means_of(shower.learned_policy(), []) == pytest.approx([0.05], rel=0.1)


@in_memory
def test_contexts_leave_the_store_and_a_click_after_that_still_counts(store, clock, opened_stores):
    (shower, clicked_on), _ = fleet(store, clock, {}, 2)
    decision = shower.decide(context=[1, 2, 3])
    clicked_on.reward(decision.ticket)
    assert len(decision.ticket) == len(worker(None, clock, name="plain").decide().ticket)
    kept = []
    for _ in range(3):
        shower.sync()
        kept.append(opened_stores[0].read(lambda s: [len(s.keys(t)) for t in ("open", "learned")]))
        clock.time += WINDOW
    assert kept == [[1, 0], [0, 1], [0, 0]]
    before = shower.learned_policy().predict([1, 2, 3])[decision.arm].mean
    sync_twice(clicked_on, shower)
    assert clicked_on.totals().sums.sum() == 1
    assert shower.learned_policy().predict([1, 2, 3])[decision.arm].mean > before + 0.5


@every_shape
@in_memory
def test_a_sync_that_fails_before_or_after_its_commit_repeats_nothing(
    store, clock, opened_stores, shape
):
    ((one, other), twin), rng = fleet(store, clock, shape, 2), np.random.default_rng(0)
    sync_twice(one, other)
    opened, transact = opened_stores[0], opened_stores[0].transact

    def fail_to_commit(work, patience):
        del opened.transact
        return transact(lambda writer: (work(writer), 1 / 0))

    for step in range(4):
        traffic([one], shape, 30, rng, twin)
        clock.time += WINDOW
        if step == 2:
            one.remove_arms(["b"]), twin.remove_arm("b")
        if step % 2:
            lose_next_reply(opened, StoreError("lost"))
        else:
            opened.transact = fail_to_commit
        if step == 2:  # the arm's decisions of this step would be left out
            one._syncer.edits, removal = [], one._syncer.edits
            with pytest.raises(ZeroDivisionError):
                one.sync()
            one.sync()
            one._syncer.edits, opened.transact = removal, fail_to_commit
        with pytest.raises((StoreError, ZeroDivisionError)):
            one.sync()
        sync_twice(other, one)
        assert_same_model(twin, shape, one, other)


@every_shape
@in_memory
def test_a_changing_catalogue(store, clock, shape):
    ((one, other), twin), rng = fleet(store, clock, shape, 2), np.random.default_rng(0)
    features = {"new": ITEMS["new"]} if "items" in shape else None
    for step in range(4):
        traffic([one, other], shape, 50, rng, twin)
        clock.time += WINDOW
        sync_twice(one, other)
        if step == 0:
            one.add_arms(["new"], features), twin.add_arm("new", features and ITEMS["new"])
        elif step == 1:
            other.remove_arms(["a", "c"]), twin.remove_arm("a"), twin.remove_arm("c")
        elif step == 2:
            one.set_arms(["b", "a", "new"], features and ITEMS)
            twin.remove_arm("d"), twin.remove_arm("e"), twin.add_arm("a", features and ITEMS["a"])
        sync_twice(one, other)
        (newcomer,), _ = fleet(store, clock, shape, 1)
        newcomer.sync()
        assert_same_model(twin, shape, one, other, newcomer)


def test_each_segment_learns_alone_and_can_be_deleted(store, clock):
    ((one, other), twin), rng = fleet(store, clock, {}, 2), np.random.default_rng(0)
    traffic([one], {}, 40, rng, twin, "kept")
    traffic([one], {}, 40, rng, None, "gone")
    clock.time += WINDOW
    sync_twice(one, other)
    traffic([one], {}, 10, rng, None, "gone")
    clock.time += 1
    other.delete_segment("gone")
    sync_twice(one, other)
    fresh = sc.LinUCB(ARMS, **RIDGE)
    traffic([other], {}, 20, rng, fresh, "gone")
    clock.time += WINDOW
    sync_twice(one, other)
    assert_same_model(twin, {}, one, other, segment="kept")
    assert_same_model(fresh, {}, one, other, segment="gone")


@in_memory
def test_a_half_life_lets_the_model_change_its_mind(store, clock):
    policy = sc.ContextualSatThompson(2, 0.6, features=1)
    workers = [
        worker(store, clock, policy, half_life=2 * WINDOW, explore=0.1, seed=s) for s in (0, 1)
    ]
    rng = np.random.default_rng(0)
    for sign in (1, -1):
        for _ in range(15):
            right = 0
            for context in rng.choice([-1.0, 1.0], size=(200, 1)):
                decision = workers[0].decide(context=context)
                right += (suits := decision.arm == (sign * context[0] > 0))
                if rng.random() < (0.8 if suits else 0.2):
                    workers[1].reward(decision.ticket)
            clock.time += WINDOW
            sync_twice(*workers)
        assert right > 170


@every_rule
@every_shape
@pytest.mark.parametrize("for_users", [False, True])
def test_propensities_are_the_true_chances(clock, rule, shape, for_users):
    policy = rule(features=WIDTH, **shape)
    served = worker(None, clock, policy, explore=0.1, trial=0.1, position_weights=None)
    traffic(
        [served], shape, 40_000 if not for_users and shape == {} else 150, np.random.default_rng(0)
    )
    served.add_arms(["new"], ITEMS if "items" in shape else None)
    clock.time += WINDOW
    served.sync()
    among = ["new", "e", "a", "b", "unknown"]
    context, pairs = request(np.random.default_rng(1), shape, among)
    slates = [
        served.slate(2, context=context, among=among, pairs=pairs, user=i if for_users else None)
        for i in range(4000)
    ]
    for slot in (0, 1):
        commonest = max(among, key=[first.arm for first, _ in slates].count)
        decisions = [slate[slot] for slate in slates if not slot or slate[0].arm == commonest]
        # Caps change the chances as decisions open, so each arm's weights must average 1.
        for arm in {each.arm for each in decisions}:
            weights = np.array([(each.arm == arm) / each.propensity for each in decisions])
            assert abs(weights.mean() - 1) < 4.5 * np.sqrt(weights.max() / len(weights))
        if for_users:
            shares = {each.arm: each.propensity for each in decisions}
            assert_drawn_from([each.arm for each in decisions], shares)


@pytest.mark.parametrize("size", [3, 40, 1000])
@pytest.mark.parametrize("views", [2, 50])
def test_a_served_draw_is_close_to_the_exact_one(clock, size, views):
    served = worker(
        None, clock, sc.ContextualThompson(size, features=0, prior_variance=1), explore=0
    )
    rng = np.random.default_rng(0)
    arms = np.append(rng.integers(size, size=views * size), np.zeros(20_000, int)).astype(np.int32)
    clicks = (rng.random(len(arms)) < np.where(arms, 0.3, 0.55)).astype(float)
    served.warm_start(logs.Log(arms=tuple(range(size)), arm_indices=arms, rewards=clicks), key="")
    served.sync()
    low, high = logit([each.interval for each in served.learned_policy().predict([]).values()]).T
    exact = win_chances((low + high) / 2, (high - low) / 2 / 1.959964)
    decisions = [served.decide() for _ in range(3000)]
    assert np.mean([max(1 - exact[each.arm] / each.propensity, 0) for each in decisions]) < 0.03


@pytest.mark.parametrize("user", [None, "someone"])
def test_a_slate_of_many_equal_arms_has_each_slots_true_chance(clock, user):
    """The first picks reuse the first one's chances, and the later ones work them out anew."""
    served = worker(None, clock, sc.ContextualThompson(200, features=0), position_weights=None)
    slate = served.slate(200, user=user)
    assert sorted(each.arm for each in slate) == list(range(200))
    assert [1 / each.propensity for each in slate] == pytest.approx(range(200, 0, -1), rel=1e-3)


def test_a_lucky_arm_does_not_get_a_whole_window(clock):
    served = worker(None, clock, sc.ContextualSatThompson(3, 0.5, features=0), explore=0)
    lucky = served.decide()
    served.reward(lucky.ticket)
    clock.time += WINDOW
    served.sync()
    decisions = [served.decide() for _ in range(500)]
    assert (decisions[0].arm, decisions[0].propensity) == (lucky.arm, 1)
    assert sum(each.arm == lucky.arm for each in decisions) < 400


@in_memory
def test_thresholds_by_segment_and_users_who_keep_their_arm(store, clock):
    (one, other), _ = fleet(store, clock, {}, 2, explore=0, thresholds={"easy": -9})
    for segment in ("", "easy"):
        traffic([one], {}, 100, np.random.default_rng(0), None, segment)
    one.set_threshold(9)
    clock.time += WINDOW
    sync_twice(one, other)
    assert other.decide("easy", context=[0, 0, 0]).propensity == 1
    assert other.learned_policy().threshold == other.status().threshold == 9
    arms = [
        [each.decide(context=[0, 0, 0], user=i).arm for i in range(200)] for each in (one, other)
    ]
    assert arms[0] == arms[1]
    assert len(set(arms[0])) > 1


@every_shape
@in_memory
def test_a_warm_start_from_a_log_counts_once(store, clock, shape):
    (workers, twin), rng = fleet(store, clock, shape, 2), np.random.default_rng(0)
    columns = dict(
        zip(["x0", "x1", "x2", "pair0", "pair1"], rng.normal(size=(5, 200)), strict=True)
    )
    arms = rng.choice(3, 200, p=[0.7, 0.29, 0.01]).astype(np.int32)
    log = logs.Log(
        arms=("a", "b", "e"), arm_indices=arms, rewards=rng.normal(size=200), features=columns
    )
    twin.warm_start(log)
    for each in workers:
        each.warm_start(log, key="march")
    sync_twice(*workers)
    assert_same_model(twin, shape, *workers)
    assert workers[1].totals().sums.sum() == pytest.approx(log.rewards.sum())
    assert workers[1].status().served_count == 0
    with pytest.raises(TypeError, match=r"logs\.read"):
        workers[0].warm_start(log.totals(), key="totals")


def test_rows_carry_the_context_to_a_log_that_can_be_judged(clock, tmp_path):
    policy = sc.ContextualThompson(["a", "b"], features=USERS)
    served, context = worker(None, clock, policy), {"time": np.str_("pm"), "age": np.int64(31)}
    decisions = [served.decide(context=each) for each in (context, {}, [25.5, "night"])]
    context["age"] = 99
    rows = [pickle.loads(pickle.dumps(each)).to_row() for each in decisions]
    assert [(row["age"], row["context_time"]) for row in rows] == [
        (31, "pm"),
        (None, None),
        (25.5, "night"),
    ]
    (tmp_path / "shown.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "clicks.jsonl").write_text(
        json.dumps({"ticket": rows[0]["ticket"], "time": clock.time})
    )
    log = logs.read(
        tmp_path / "shown.jsonl",
        rewards=tmp_path / "clicks.jsonl",
        window=1,
        now=clock.time + 2,
        features=USERS.names,
    )
    assert (log.features["time"].tolist(), log.rewards.tolist()) == (
        ["pm", None, "night"],
        [1, 0, 0],
    )
    with pytest.warns(UserWarning, match="50% of the values of the feature 'time'"):
        policy.warm_start(log)
    assert policy.counts.sum() == 3


@shared_stores
def test_the_store_pins_the_features(store, clock, satcore):
    with worker(store, clock, sc.LinUCB(ARMS, features=USERS)) as first:
        first.decide(context={})
    assert serving.read(store).features == USERS
    assert satcore("status", store)[0] == 0
    other = sc.Features.from_sample([{"age": 20, "time": "am"}, {"age": 4000, "time": "pm"}])
    for policy, message in [
        (
            sc.LinUCB(ARMS, features=other),
            "feature 'age'.* centred on 30 .*, not a number centred on 2010 ",
        ),
        (sc.LinUCB(ARMS, features=2), "list of features"),
        (sc.LinUCB(ARMS, features=USERS, pair_features=1), "pair_features is 0, not 1"),
        (sc.LinUCB(ARMS, features=USERS, items=ITEMS), "item_features"),
        (sc.Thompson(ARMS), "contextual"),
    ]:
        refused = worker(store, clock, policy)
        with pytest.raises(sc.StateError, match=message):
            refused.sync()
        refused._syncer.ledger.store.close()


@in_memory
def test_a_restarted_worker_with_other_items_takes_up_the_stores(store, clock, caplog):
    old = {"a": {"kind": "toy", "price": 5}, "b": {"kind": "tool", "price": 9}}
    new = {"b": old["b"], "c": {"price": 90, "kind": "car"}, "d": {"kind": "toy", "price": 1}}
    first, restarted = (
        worker(store, clock, sc.LinUCB(each, features=1, items=each)) for each in (old, new)
    )
    first.sync()
    with pytest.raises(ValueError, match="'b' needs its features"):
        restarted.set_arms(list(new))
    restarted.set_arms(new)
    restarted.decide(context=[1], among=["b"])
    clock.time += WINDOW
    sync_twice(restarted, first)
    assert first.arms == ("b", "c", "d")
    assert first.learned_policy().counts.tolist() == [1, 0, 0]
    with pytest.raises(TypeError, match=r"arm 'e'.*'price' must be a number"):
        first.add_arms({"e": {"price": "free"}})
    assert "are ignored" not in caplog.text
    first.add_arms({"b": {"kind": "tool", "price": 7}})
    first.sync()
    assert "features of 1 arms, such as 'b', are ignored" in caplog.text
    worded = {"b": {"kind": "tool", "price": "low"}}
    with pytest.raises(sc.StateError, match=r"items' feature 'price' is a number.*not a category"):
        worker(store, clock, sc.LinUCB(worded, features=1, items=worded)).sync()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda r: r.decide(), TypeError, "needs its context"),
        (lambda r: r.slate(2, context={"agee": 1}), ValueError, "unknown feature 'agee'"),
        (lambda r: r.decide(context={}), ValueError, "needs pairs"),
        (lambda r: r.decide(context={}, pairs=np.zeros((5, 1))), ValueError, "needs among"),
        (lambda r: r.decide(context={}, pairs=[[1]], among=["z"]), NoEligibleArm, "no arm"),
        (lambda r: r.add_arms(["z"], {"z": [1]}), ValueError, "without items"),
        (lambda r: r.set_threshold("high"), TypeError, "must be a number"),
        (lambda r: r.set_values({"a": 1}), ValueError, "made without any"),
    ],
)
def test_bad_input_queues_nothing(clock, call, error, message):
    served = worker(
        None, clock, sc.ContextualSatThompson(ARMS, 0.1, features=USERS, pair_features=1)
    )
    with pytest.raises(error, match=message):
        call(served)
    assert not served._syncer.has_work()


def test_a_plain_policy_refuses_a_context(clock):
    with pytest.raises(TypeError, match="contextual policy"):
        worker(None, clock).decide(context={})
    with pytest.raises(TypeError, match="not contextual"):
        worker(None, clock).learned_policy()


@in_memory
def test_a_full_queue_keeps_inputs_beside_their_decisions(store, clock):
    ((served,), twin), rng = fleet(store, clock, {}, 1, queue_limit=10), np.random.default_rng(0)
    for _ in range(2):
        traffic([served], {}, 10, rng, twin)
        for _ in range(5):
            served.decide(context=[9, 9, 9])
        clock.time += WINDOW
        served.sync()
    assert_same_model(twin, {}, served)
