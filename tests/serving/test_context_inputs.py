"""Contexts in any unit and spelling, served and in logs; and no message that repeats one."""

import csv
import traceback

import numpy as np
import pytest
from scipy.special import expit

import satcore as sc
from satcore import logs
from satcore.serving import StoreError
from support_contextual import UNITS, means_of
from support_serving import WINDOW, in_memory, sync_twice, worker

SPARSE = sc.Features.from_sample([{"member": 1, "country": "de"}, {"country": "fr"}])


def written(path, rows, **options):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return logs.read(path, **options)


def chances_at(recommender, scale, shift):
    """The two arms' predicted means, where the true ones are the logistic of -1 and of 1."""
    pairs = np.array([[-1.0], [1.0]]) * scale + shift
    return means_of(recommender.learned_policy(), [shift], among=["a", "b"], pairs=pairs)


@in_memory
@pytest.mark.parametrize(("scale", "shift"), UNITS)
def test_workers_learn_from_numbers_in_any_units(store, clock, scale, shift):
    policy = sc.ContextualSatThompson(["a", "b"], 0.99, features=1, pair_features=1)
    workers, rng = [worker(store, clock, policy, seed=i) for i in (0, 1)], np.random.default_rng(0)
    for step, numbers in enumerate(rng.normal(size=(2000, 3))):
        given, own = numbers * scale + shift, workers[step % 2]
        decision = own.decide(context=given[:1], among=["a", "b"], pairs=given[1:, None])
        if rng.random() < expit(numbers[0] + numbers[1 + (decision.arm == "b")]):
            own.reward(decision.ticket)
        if step % 500 == 499:
            clock.time += WINDOW + 1
            sync_twice(*workers)
    assert chances_at(workers[0], scale, shift) == pytest.approx(expit([-1, 1]), abs=0.06)
    assert chances_at(workers[1], scale, shift) == pytest.approx(
        chances_at(workers[0], scale, shift)
    )


@in_memory
@pytest.mark.parametrize("fails_first", [False, True])
def test_a_change_of_scale_reaches_the_arms_that_its_sync_did_not_show(
    store, clock, opened_stores, fails_first
):
    policy, rng = sc.ContextualThompson(["a", "b"], features=1), np.random.default_rng(0)
    first, second = (worker(store, clock, policy) for _ in "ab")
    backend = opened_stores[0]
    transact = backend.transact

    def roll_back(work, patience):
        def work_and_fail(transaction):
            work(transaction)
            raise StoreError("it is down")

        transact(work_and_fail)

    for arm, scale in (("a", 1), ("b", 100)):
        for number in rng.normal(size=200):
            decision = first.decide(context=[number * scale], among=[arm])
            if rng.random() < expit(number):
                first.reward(decision.ticket)
        clock.time += WINDOW + 1
        if fails_first and arm == "b":
            backend.transact = roll_back
            with pytest.raises(StoreError):
                first.sync()
            del backend.transact
        sync_twice(first, second)
    fresh = worker(store, clock, policy)
    fresh.sync()
    found = [means_of(each.learned_policy(), [50]) for each in (first, second, fresh)]
    assert fresh.learned_policy()._describe()["common"]["factors"][1] < 0.25
    assert found[1] == pytest.approx(found[0])
    assert found[2] == pytest.approx(found[0])


@in_memory
@pytest.mark.parametrize(("scale", "shift"), UNITS)
def test_a_warm_start_from_a_sorted_log_in_any_units(store, clock, scale, shift):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(4000, 2))
    clicks = rng.random(4000) < expit(numbers.sum(axis=1))
    given = numbers[np.argsort(clicks)] * scale + shift
    log = logs.Log(
        arms=("a", "b"),
        arm_indices=rng.integers(2, size=4000, dtype=np.int32),
        rewards=np.sort(clicks).astype(float),
        features={"x0": given[:, 0], "pair0": given[:, 1]},
    )
    policy = sc.ContextualSatThompson(["a", "b"], 0.5, features=1, pair_features=1)
    served = worker(store, clock, policy)
    served.warm_start(log, key="log")
    sync_twice(served)
    policy.warm_start(log)
    bare = means_of(policy, [shift], pairs=np.array([[-1.0], [1.0]]) * scale + shift)
    assert bare == pytest.approx(expit([-1, 1]), abs=0.04)
    assert chances_at(served, scale, shift) == pytest.approx(bare, abs=0.01)


@in_memory
def test_sparse_dicts_and_other_cases_are_served_and_logged_alike(store, clock, tmp_path):
    policy, rng = sc.ContextualThompson(["a"], features=SPARSE), np.random.default_rng(0)
    served, rows = worker(store, clock, policy), []
    for member, is_german in rng.random((3000, 2)) < 0.5:
        context = {"country": "DE" if is_german else "Fr"} | ({"member": 1} if member else {})
        decision = served.decide(context=context)
        if click := rng.random() < expit(2 * member + is_german - 2):
            served.reward(decision.ticket)
        rows.append({**decision.to_row(), "reward": int(click)})
    clock.time += WINDOW + 1
    sync_twice(served)
    policy.warm_start(written(tmp_path / "log.csv", rows, features=SPARSE.names))
    for each in (policy, served.learned_policy()):
        contexts = {"country": "fr"}, {"country": "de"}, {"country": "de", "member": 1}
        found = [each.predict(context)["a"].mean for context in contexts]
        assert found == pytest.approx(expit([-2, -1, 1]), abs=0.04)


@in_memory
def test_a_store_from_before_sparse_dicts_accepts_the_same_sample(store, clock):
    pinned = [
        {"name": "member", "centre": 1.0, "scale": 1.0, "limit": 10.0},
        {"name": "country", "categories": ["de", "fr"]},
    ]
    old, new = (
        worker(store, clock, sc.ContextualThompson(["a"], features=features))
        for features in (sc.Features._from_description(pinned), SPARSE)
    )
    old.decide(context={})
    clock.time += WINDOW + 1
    sync_twice(old, new)
    assert new.learned_policy().counts.tolist() == [1]


@pytest.mark.parametrize("times", [None, np.repeat([0.0, 86_400], 3000)], ids=["untimed", "days"])
def test_a_log_sorted_by_reward_is_replayed_and_judged_rightly(times):
    rng = np.random.default_rng(0)
    numbers, arms = rng.normal(size=6000), rng.integers(2, size=6000, dtype=np.int32)
    clicks = rng.random(6000) < np.where((numbers > 0) == arms, 0.5, 0.1)
    order = np.lexsort([clicks] if times is None else [clicks, times])
    log = logs.Log(
        arms=(0, 1),
        arm_indices=arms[order],
        rewards=clicks[order].astype(float),
        propensities=np.full(6000, 0.5),
        times=times,
        features={"x0": 0.02 + 0.002 * numbers[order]},
    )
    replay = logs.replay(log, sc.ContextualSatThompson(2, 0.3, features=1, seed=0))
    assert replay.value == pytest.approx(0.49, abs=0.03)
    policy = sc.ContextualSatThompson(2, 0.3, features=1)
    policy.update_many([[0.018], [0.022]] * 100, [0, 0, 1, 1] * 50, [1, 0, 0, 1] * 50)
    assert logs.estimate(log, policy, "dr").value == pytest.approx(0.49, abs=0.03)


NAME, NUMBER = "ann@example.org", 4.321e200
USERS = sc.Features.from_sample([{"age": 20, "city": "Rome"}, {"age": 40, "city": "Oslo"}])


def assert_no_echo(text):
    assert NAME not in text
    assert "4.321" not in text


@in_memory
@pytest.mark.parametrize(
    ("context", "pair", "cause"),
    [
        ({"age": NAME}, 0, "'age' must be a number, not a value of type str"),
        ({"age": NUMBER}, 0, "'age' must be within"),
        ({"city": [NAME]}, 0, "'city' must be text .* type list"),
        (NAME, 0, "type str"),
        ({}, NAME, "pairs? must be an array of numbers"),
        ({}, NUMBER, "must be finite"),
    ],
)
def test_no_refusal_of_a_request_repeats_a_value(store, clock, context, pair, cause):
    policy = sc.ContextualThompson(["a"], features=USERS, pair_features=1)
    served = worker(store, clock, policy)
    for call in (
        lambda: served.decide(context=context, among=["a"], pairs=[[pair]]),
        lambda: policy.select(context, pairs=[[pair]]),
        lambda: policy.update(context, "a", 1, pair=[pair]),
        lambda: policy.update_many(
            context if context == NAME else [context], ["a"], [1], pairs=[[pair]]
        ),
    ):
        with pytest.raises((TypeError, ValueError), match=cause) as caught:
            call()
        assert_no_echo("".join(traceback.format_exception(caught.value)))


@pytest.mark.parametrize(
    "sample", [[{"f": 1}, {"f": NAME}], [{"f": NUMBER}], {"f": NAME}, [{"f": "a"}, {"f": [NAME]}]]
)
def test_no_refusal_of_a_sample_repeats_a_value(sample):
    with pytest.raises((TypeError, ValueError), match="'f'") as caught:
        sc.Features.from_sample(sample)
    assert_no_echo(str(caught.value))


@pytest.mark.parametrize("line", [f"a,1,{NAME}", f"a,1,{NUMBER}", f"a,1,2,{NAME}", NAME])
def test_no_message_of_a_reader_repeats_a_value(line, tmp_path):
    (tmp_path / "log.csv").write_text("arm,reward,age\n" + "a,0,31\n" * 20 + line + "\n")
    with pytest.raises((ValueError, logs.LogWarning), match=r"'age'|line 22") as caught:
        logs.read(tmp_path / "log.csv", features=["age"])
    assert_no_echo(str(caught.value))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("log.jsonl", f'{{"arm": "a", "reward": 1, "f": "x"}}\n["{NAME}"]', "must be an object"),
        ("log.jsonl", f'{{"arm": "a", "reward": 1, "f": "{NAME}", "f": 1}}', "key"),
        ("log.csv", f"a,1,{NAME}", "no header"),
        ("log.csv", f"a,1,{NAME}\narm,reward,f\na,0,x", "above the header"),
        ("log.tsv", "arm\treward\tf\na\t0\t4.321\na\t0\t1,234", "feature 'f'.*decimal"),
    ],
)
def test_no_refusal_of_a_files_form_repeats_a_value(name, text, cause, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=cause) as caught:
        logs.read(tmp_path / name, features=["f"])
    assert_no_echo(str(caught.value))
    assert "1,234" not in str(caught.value)


@in_memory
def test_no_message_about_categories_repeats_one(store, clock, tmp_path):
    served = worker(store, clock, sc.ContextualThompson(["a"], features=USERS))
    rows = [{"arm": "a", "reward": 1, "age": 30, "city": NAME}]
    with pytest.warns(UserWarning, match="'city'") as caught:
        served.warm_start(written(tmp_path / "log.csv", rows, features=USERS.names), key="log")
    assert_no_echo(str(caught[0].message))
    served.sync()
    others = sc.Features.from_sample([{"age": 20, "city": NAME}, {"age": 40, "city": "Oslo"}])
    worker(store, clock, sc.ContextualThompson(["a"], features=others)).sync()
    numbered = sc.Features.from_sample([{"age": 20, "city": 1}, {"age": 40, "city": 2}])
    with pytest.raises(sc.StateError, match="'city'") as refused:
        worker(store, clock, sc.ContextualThompson(["a"], features=numbered)).sync()
    assert_no_echo(str(refused.value))
