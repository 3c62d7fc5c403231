"""Contextual deployments whose categories and features grow while they serve."""

import json
import shutil

import numpy as np
import pytest
from support_shop import CITIES, RIDGE, Shop, fail_next_commit

import satcore as sc
from satcore import logs, serving
from satcore.contextual import _growth
from satcore.serving import StoreError
from satcore.serving._ledger import rows
from satcore.serving._ledger.ledger import Ledger
from support import STORED
from support_serving import WINDOW, Clock, in_memory, keys_of, lose_next_reply, totals_of, worker

ITEMS = {"a": {"kind": "toy", "price": 5}, "b": {"kind": "tool", "price": 9}}
DEVICES = sc.Features.from_sample({"device": ["pc", "phone"], "city": ["oslo", "lima"]})
ROME, OSLO, LIMA, KYIV = ({"city": city} for city in ("rome", "oslo", "lima", "kyiv"))
both_shapes = pytest.mark.parametrize("items", [None, ITEMS], ids=["own", "shared"])
local_stores = pytest.mark.parametrize("store", ["memory", "sqlite"], indirect=True)


def policy(features=CITIES, items=None):
    return sc.ContextualThompson(list(items or ITEMS), features=features, items=items, **RIDGE)


def taste(context, arm):
    """Only in Lima, or on a phone, is "b" worth anything, and "a" nothing."""
    return float((arm == "b") == (context["city"] == "lima" or context.get("device") == "phone"))


def teach(shop, contexts, **request):
    for arm in "ab":
        shop.show(contexts, taste, among=[arm], **request)


def cities(recommender):
    return set(recommender.learned_policy().features.categories["city"])


def rows_of(store, table=rows.MODELS):
    keys = keys_of(store, table)
    return dict(zip(keys, store.read(lambda reader: reader.get(table, keys)), strict=True))


@both_shapes
@local_stores
def test_a_category_arrives_while_decisions_wait_at_every_stage(store, clock, items, monkeypatch):
    shop = Shop(store, clock, policy(items=items), 4)
    grower, queuer, appender, late = shop.workers
    shop.sync()
    learned = shop.show([ROME] * 20, lambda *_: 0, among=["a"])
    shop.close_windows()
    teach(shop, [OSLO] * 20)
    shop.sync()
    teach(shop, [ROME] * 10, on=queuer)
    teach(shop, [OSLO] * 10, on=appender)
    teach(shop, [LIMA] * 5, on=grower)
    with monkeypatch.context() as crowded:
        crowded.setattr(Ledger, "_is_crowded", lambda _: True)
        crowded.setattr(Ledger, "_should_fold", lambda *_: False)
        appender._syncer.ledger._has_company = True
        appender.sync()
    assert keys_of(grower._syncer.ledger.store, rows.INBOX)
    grower.sync()
    assert cities(grower) == {"rome", "oslo", "lima"}
    for decision in learned:
        late.reward(decision.ticket, time=decision.time)
        shop.sums["", "a"] += 1
    shop.sync()
    teach(shop, [LIMA] * 40)
    shop.close_windows()
    shop.assert_agreed(ROME, OSLO, LIMA, KYIV)
    for context in (ROME, OSLO, LIMA):
        assert shop.means(context) == pytest.approx({a: taste(context, a) for a in "ab"}, abs=0.1)


@in_memory
def test_nine_sightings_are_too_few(store, clock):
    shop = Shop(store, clock, policy(), 1)
    for size, expected in ((9, False), (1, True)):
        shop.show([LIMA] * size, taste)
        shop.sync()
        assert ("lima" in cities(shop.first)) == expected


@both_shapes
def test_a_worker_queues_with_other_features_before_its_first_load(outage, clock, items):
    shop = Shop(outage.url, clock, policy(items=items), 1)
    teach(shop, [ROME, OSLO] * 30)
    shop.close_windows()
    phone, lima = {**OSLO, "device": "phone"}, {**LIMA, "device": "pc"}
    with outage():
        new = shop.start(policy(DEVICES, items))
        teach(shop, [phone, {**OSLO, "device": "pc"}, lima] * 40, on=new)
    shop.sync()
    teach(shop, [ROME] * 10, on=shop.first)
    shop.close_windows()
    shop.assert_agreed(ROME, LIMA, phone)
    for context in (ROME, lima, phone):
        assert shop.means(context) == pytest.approx({a: taste(context, a) for a in "ab"}, abs=0.15)
    with pytest.raises(ValueError, match="unknown feature 'device'"):
        shop.first.decide(context=phone)


@in_memory
def test_a_refitted_sample_takes_the_stores_scales(store, clock):
    old, new = (sc.Features.from_sample({"age": ages}) for ages in ([20, 40], [30, 70]))
    shop = Shop(store, clock, policy(old), 1)
    shop.sync()
    shop.start(policy(new))
    shop.show([{"age": age} for age in range(20, 70)] * 3, lambda c, _: c["age"] / 50, among=["a"])
    shop.close_windows()
    shop.assert_agreed({"age": 25})
    assert shop.means({"age": 25})["a"] == pytest.approx(0.5, abs=0.02)
    assert shop.workers[1].learned_policy().features == old


@both_shapes
@in_memory
def test_only_a_segment_that_changes_is_rewritten(store, clock, opened_stores, items):
    shop, segments = Shop(store, clock, policy(items=items)), ["", "x", "y", "z"]
    for segment in segments:
        teach(shop, [ROME, OSLO] * 10, segment=segment)
    shop.close_windows()
    before, means = rows_of(opened_stores[0]), shop.means(ROME, "x")
    shop.show([LIMA] * 20, taste, among=["a"])
    shop.close_windows()
    after = rows_of(opened_stores[0])
    assert len({key.partition(":")[0] for key in after if after[key] != before[key]}) == 1
    assert shop.means(ROME, "x") == pytest.approx(means)
    shop.start().sync()
    shop.show([LIMA] * 20, taste, among=["b"], segment="y")
    shop.close_windows()
    for segment in segments:
        shop.assert_agreed(ROME, LIMA, segment=segment)


@both_shapes
@in_memory
def test_a_common_category_takes_a_rare_ones_column(store, clock, items, monkeypatch):
    """The rare one's decisions are still in `learned` then, and get their rewards afterwards."""
    monkeypatch.setattr(_growth, "MOST_ARRIVALS", 1)
    shop = Shop(store, clock, policy(items=items))
    shop.show([KYIV] * 10, lambda *_: 0, on=shop.first, among=["a"])
    shop.sync()
    rare = shop.show([KYIV] * 5, lambda *_: 0, among=["a"])
    teach(shop, [KYIV], segment="idle")
    shop.close_windows()
    shop.show([LIMA] * 80, taste, on=shop.first, among=["b"])
    shop.sync()
    assert cities(shop.workers[1]) == {"rome", "oslo", "lima"}
    for decision in rare:
        shop.first.reward(decision.ticket, time=decision.time)
        shop.sums["", "a"] += 1
    shop.sync()
    assert shop.means(KYIV)["a"] == pytest.approx(1 / 3, abs=0.05)
    teach(shop, [LIMA] * 20)
    shop.close_windows()
    assert shop.means(LIMA) == pytest.approx({"a": 0, "b": 1}, abs=0.05)
    for segment in ("", "idle"):
        shop.assert_agreed(LIMA, KYIV, segment=segment)


@in_memory
def test_ids_as_categories_soon_leave_the_catalogue_alone(store, clock):
    shop, tokens = Shop(store, clock, policy()), []
    for _ in range(30):
        shop.show([{"city": f"id{i}"} for i in shop.rng.integers(120, size=400)], taste)
        shop.close_windows()
        tokens.append(shop.first._syncer.ledger.replica.catalogue.token)
    assert len(cities(shop.first)) == 2 + _growth.MOST_ARRIVALS
    assert len(set(tokens[10:])) == 1
    for each in shop.workers:
        assert each._syncer._arm_list.is_known(each._syncer.ledger.replica.catalogue)
    shop.assert_agreed({"city": "id1"})


@both_shapes
@in_memory
@pytest.mark.parametrize("commits", [False, True])
def test_a_failed_sync_in_the_middle_of_growth(store, clock, opened_stores, items, commits):
    shop = Shop(store, clock, policy(items=items))
    teach(shop, [ROME] * 10)
    shop.close_windows()
    teach(shop, [OSLO, LIMA] * 10, on=shop.first)
    shop.first.add_arms(["c"], items and {"c": {"kind": "car", "price": 7}})
    clock.time += WINDOW
    if commits:
        lose_next_reply(opened_stores[0], StoreError("lost"))
    else:
        fail_next_commit(opened_stores[0])
    with pytest.raises(StoreError):
        shop.first.sync()
    teach(shop, [LIMA] * 3)
    shop.workers[1].sync()
    shop.close_windows()
    assert "lima" in cities(shop.first)
    shop.assert_agreed(ROME, LIMA)


@both_shapes
@pytest.mark.parametrize("founder", [None, CITIES, DEVICES], ids=["old", "restarted", "wider"])
def test_grown_workers_restore_a_lost_store(sqlite, tmp_path, clock, items, founder):
    shop = Shop(sqlite, clock, policy(items=items))
    teach(shop, [ROME] * 10, segment="idle")
    shop.first.add_arms(["c"], items and {"c": {"kind": "car", "price": 7}})
    for context in (LIMA, KYIV, LIMA, KYIV):
        teach(shop, [context] * 20)
        shop.close_windows()
    before = shop.means(LIMA), shop.means(KYIV), shop.means(ROME, "idle")
    for path in tmp_path.glob("clicks.db*"):
        path.unlink()
    if founder is not None:
        shop.start(policy(founder, items)).sync()
    shop.sync()
    after = shop.means(LIMA), shop.means(KYIV), shop.means(ROME, "idle")
    for found, expected in zip(after, before, strict=True):
        assert found == pytest.approx(expected, abs=1e-6)
    teach(shop, [LIMA] * 5)
    shop.close_windows()
    for segment in ("", "idle"):
        shop.assert_agreed(LIMA, KYIV, segment=segment)


def test_a_model_is_restored_to_a_store_whose_items_have_other_scales(sqlite, tmp_path, clock):
    shop = Shop(sqlite, clock, policy(items=ITEMS))
    teach(shop, [ROME] * 50)
    shop.close_windows()
    for path in tmp_path.glob("clicks.db*"):
        path.unlink()
    shop.start(policy(items={**ITEMS, "c": {"kind": "car", "price": 900}})).sync()
    shop.sync()
    shop.assert_agreed(ROME)
    means = shop.means(ROME)
    assert (means["a"], means["b"]) == pytest.approx((1, 0), abs=0.05)


@in_memory
def test_an_items_category_is_filled_in_once_it_is_common(store, clock, monkeypatch):
    monkeypatch.setattr(_growth, "MOST_ARRIVALS", 1)
    shop, items = Shop(store, clock, policy(items=ITEMS)), dict(ITEMS)
    for arm, kind in zip("cdef", ["car", "hat", "hat", "hat"], strict=True):
        items[arm] = {"kind": kind, "price": 6}
        shop.first.add_arms({arm: items[arm]})
        shop.sync()
        shop.show([ROME] * 10, lambda *_: 1, among=[arm])
    shop.close_windows()
    for kind in ("car", "hat"):
        catalogue = shop.first._syncer.ledger.replica.catalogue
        assert catalogue.item_features.categories["kind"] == ("tool", "toy", kind)
        shop.start(policy(items=items))
        shop.sync()
    assert catalogue.items[2:, -1].tolist() == [0, 1, 1, 1]
    shop.assert_agreed(ROME)
    assert shop.means(ROME)["d"] == pytest.approx(1, abs=0.1)


@in_memory
def test_items_gain_categories_and_a_feature(store, clock):
    shop = Shop(store, clock, policy(items=ITEMS))
    shop.first.add_arms({"c": {"kind": "car", "price": 7}})
    teach(shop, [ROME] * 20)
    shop.close_windows()
    assert (
        "car" in shop.workers[1]._syncer.ledger.replica.catalogue.item_features.categories["kind"]
    )
    wider = {arm: {**each, "colour": arm} for arm, each in ITEMS.items()}
    new = shop.start(policy(items=wider))
    shop.first.add_arms({"d": {"kind": "toy", "price": 5}})
    teach(shop, [ROME] * 20)
    shop.close_windows()
    shop.assert_agreed(ROME)
    means = shop.means(ROME)
    assert new.arms == ("a", "b", "c", "d")
    assert (means["a"], means["b"]) == pytest.approx((1, 0), abs=0.05)

    # The old release gave "d" no colour, and a restart with the whole catalogue does.
    shop.start(policy(items={**wider, "d": {"kind": "toy", "price": 5, "colour": "a"}}))
    shop.sync()
    items = new._syncer.ledger.replica.catalogue.items
    assert items[3] == pytest.approx(items[0])
    shop.assert_agreed(ROME)


def test_the_released_shop_gains_a_category_and_a_feature(tmp_path):
    facts = json.loads((STORED / "v2-released/store.json").read_text())
    url = f"sqlite:///{shutil.copy(STORED / 'v2-released/store.sqlite', tmp_path)}"
    sample = {"age": [18, 30, 45, 70], "country": ["de", "fr", "it", "de"]}
    kinds = {"ball": ("toy", 8), "saw": ("tool", 25), "kite": ("toy", 15)}
    items = {arm: {"kind": kind, "price": price} for arm, (kind, price) in kinds.items()}
    request, clock = {"among": list(items), "pairs": [[0.5]] * 3}, Clock(facts["time"])

    def start(sample):
        features = sc.Features.from_sample(sample)
        own = sc.ContextualSatThompson(items, 0.3, features=features, items=items, pair_features=1)
        return worker(url, clock, own, name="shop")

    def means(served):
        predicted = served.learned_policy().predict({"age": 20, "country": "de"}, **request)
        return {arm: each.mean for arm, each in predicted.items()}

    old, new = start(sample), start({**sample, "hour": [1, 5, 9, 20]})
    for _ in range(10):
        old.decide(context={"country": "es"}, **request)
        new.decide(context={"hour": 3}, **request)
    for each in (old, new, old):
        each.sync()
    assert "es" in new.learned_policy().features.categories["country"]
    for each in (old, new, start(sample)):
        assert means(each) == pytest.approx(facts["predictions"], abs=1e-3)
    clock.time += WINDOW
    for each in (old, new):
        each.sync()
    closed = sum(count for count, _ in facts["totals"]["shop"].values())
    closed += facts["open_decisions"]["shop"] + 20
    assert sum(count for count, _ in totals_of(new).values()) == closed
    assert new.learned_policy().counts.sum() == closed
    assert means(start(sample)) == pytest.approx(means(old))
    assert serving.read(url, name="shop").features.names == ("age", "country", "hour")


@both_shapes
@in_memory
def test_a_grown_model_is_saved_and_loaded_and_starts_a_deployment(store, clock, items, tmp_path):
    shop = Shop(store, clock, policy(items=items), 1)
    shop.first.add_arms(["c"], items and {"c": {"kind": "car", "price": 7}})
    shop.sync()
    shop.start(policy(DEVICES, items))
    for _ in range(2):
        teach(shop, [KYIV, LIMA] * 20)
        shop.close_windows()
    for place, each in enumerate(shop.workers):
        each.learned_policy().save(tmp_path / "model.json")
        loaded = sc.contextual.load(tmp_path / "model.json")
        again = worker(store, clock, loaded, name=str(place))
        again.sync()
        for context in (KYIV, LIMA):
            assert shop.means(context, of=again) == pytest.approx(shop.means(context))


@in_memory
def test_a_warm_start_from_a_log_that_lacks_a_new_feature(store, clock):
    shop = Shop(store, clock, policy(DEVICES))
    city, arms = np.array(["kyiv", "oslo"] * 100, object), np.arange(200, dtype=np.int32) // 100
    rewards = 1.0 * ((city == "kyiv") == arms)
    log = logs.Log(arms=("a", "b"), arm_indices=arms, rewards=rewards, features={"city": city})
    with pytest.warns(UserWarning, match="'device'"):
        shop.first.warm_start(log, key="old")
    shop.sync()
    assert "kyiv" in cities(shop.workers[1])
    assert shop.means(KYIV) == pytest.approx({"a": 0, "b": 1}, abs=0.05)


@in_memory
def test_embeddings_are_served_logged_and_warm_started(store, clock, tmp_path):
    rng = np.random.default_rng(0)
    basis = rng.normal(size=(3, 64))
    contexts = [{"text": each} for each in rng.normal(size=(600, 3)) @ basis]
    rule = policy(sc.Features.from_sample(contexts[:200]))

    def reward_of(context, arm):
        return context["text"][0] * (1 if arm == "a" else -1)

    shop = Shop(store, clock, rule)
    decisions = shop.show(contexts, reward_of)
    for vector, message in (([1.0] * 63, "'text'.*64"), ([np.inf] * 64, "'text'")):
        with pytest.raises(ValueError, match=message):
            shop.first.decide(context={"text": vector})
    shop.close_windows()
    shop.assert_agreed(contexts[0])
    expected = {arm: reward_of(contexts[0], arm) for arm in "ab"}
    assert shop.means(contexts[0]) == pytest.approx(expected, abs=0.05)

    shown = zip(decisions, contexts, strict=True)
    lines = (json.dumps({**d.to_row(), "reward": reward_of(c, d.arm)}) for d, c in shown)
    (tmp_path / "log.jsonl").write_text("\n".join(lines))
    started = worker(store, clock, rule, name="started")
    started.warm_start(logs.read(tmp_path / "log.jsonl", features=["text"]), key="log")
    started.sync()
    assert shop.means(contexts[0], of=started) == pytest.approx(shop.means(contexts[0]), abs=1e-4)
