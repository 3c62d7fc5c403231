"""What `satcore report` says of a model's features and its gain, against the truth."""

import re
import tracemalloc
from contextlib import closing

import numpy as np
import pytest

import satcore as sc
from satcore._core.serving.tickets import key_of
from satcore.serving._ledger import rows
from satcore.serving._stores import store_at
from support_carousel import Shop, estimates
from support_serving import TASKS, WINDOW, Fleet, router, shared_stores, worker

each_family = pytest.mark.parametrize("family", ["bernoulli", "gaussian"])
each_model = pytest.mark.parametrize(
    ("arms", "items", "weights"),
    [(8, False, [1]), (100, True, [1, 0.6, 0.3])],
    ids=["own", "items"],
)


@pytest.fixture
def page(sqlite, satcore, tmp_path):
    def write(*options, url=sqlite):
        assert satcore("report", url, "--out", tmp_path / "it.html", *options)[::2] == (0, "")
        text = (tmp_path / "it.html").read_text(encoding="utf-8")
        assert not re.search(r"\b(nan|inf)\b|\de[-+]\d", text)
        return text

    return write


def by_name(found):
    return {each.name: each for each in found.features}


def teach(served, clock, size, observe, segment=""):
    """Show the arms in turn. `observe` gives an arm's context, its pair features and its reward."""
    rng, arms = np.random.default_rng(0), served.arms
    for i in range(size):
        context, pairs, reward = observe(rng, arm := arms[i % len(arms)])
        decision = served.decide(segment, context=context, among=[arm], pairs=pairs)
        served.reward(decision.ticket, reward)
    clock.time += WINDOW
    served.sync()


def opposites(rng, arm):
    """Even arms gain from the first number, and odd ones lose."""
    context = rng.normal(size=2)
    return context, None, (-1) ** arm * context[0] + rng.normal()


def linear(arms=2, features=2, **options):
    return sc.ContextualThompson(arms, features=features, family="gaussian", **options)


@each_family
@each_model
def test_the_gain_is_near_the_truth(sqlite, family, arms, items, weights):
    shop = Shop(0, arms, items=items, family=family).serve(sqlite, 20_000, weights)
    found, (personal, fixed) = estimates(sqlite), shop.truth()
    assert (found.gains, found.slots) == (True, len(weights))
    assert found.personal == pytest.approx(personal, rel=0.06)
    assert found.personal - found.fixed == pytest.approx(personal - fixed, rel=0.25)
    features = by_name(found)
    assert min(features[name].changes for name in ("country", "age")) > 0.05
    assert (features["hour"].spread > 0, features["hour"].changes) == (True, 0)
    assert {features[name].spread for name in features.keys() & {"noise", "browser", "colour"}} == {
        0
    }
    assert not items or min(features["kind"].spread, features["price"].spread) > 0


@each_family
@each_model
@pytest.mark.parametrize("options", [{}, {"prior_variance": 1}, {"threshold": 0.05}], ids=str)
def test_noise_gains_nothing(sqlite, family, arms, items, weights, options):
    """One feature does move the rewards, but for all arms alike."""
    Shop(1, arms, items=items, family=family, personal=0).serve(sqlite, 6000, weights, **options)
    found = estimates(sqlite)
    assert not found.gains
    assert {each.name for each in found.features if each.spread} - {"price"} == {"hour"}


@pytest.mark.parametrize("items", [None, {0: [0], 1: [1]}], ids=["own", "items"])
def test_spreads_and_gains_in_any_units(sqlite, clock, items):
    def observe(rng, arm):
        (number, common, pair, idle), flag = rng.normal(size=4), rng.random() < 0.5
        mean = (-1) ** arm * (2 * flag - 1) + 0.5 * common + 0.25 * pair
        context = [flag, 1e6 + 1e3 * common, number]
        return context, [[50 + 20 * pair, idle]], 3 + mean + rng.normal()

    served = worker(sqlite, clock, linear(features=3, pair_features=2, items=items))
    teach(served, clock, 8000, observe)
    found = estimates(sqlite)
    spreads = {each.name: each.spread for each in found.features if each.kind != "item"}
    truth = {"x0": 1, "x1": 0.5, "x2": 0, "pair0": 0.25, "pair1": 0}
    assert spreads == pytest.approx(truth, abs=0.05)
    assert (found.personal, found.fixed) == pytest.approx((4, 3), abs=0.06)
    flag = max(found.features, key=lambda each: each.changes or 0)
    assert (flag.changes, flag.gain) == pytest.approx((0.5, 1), abs=0.06)


@each_family
def test_noise_gains_nothing_with_more_weights_than_rewards(sqlite, clock, family):
    served = worker(sqlite, clock, sc.ContextualThompson(20, features=100, family=family))
    teach(served, clock, 800, lambda rng, arm: (rng.normal(size=100), None, rng.random() < 0.3))
    found = estimates(sqlite)
    assert (found.gains, found.features[0].spread, found.unlisted) == (False, 0, 88)


def test_features_that_say_the_same_both_count(sqlite, clock):
    def observe(rng, arm):
        side = rng.integers(2)
        return dict.fromkeys("ab", "xy"[side]), None, (side == arm) + rng.normal()

    features = sc.Features.from_sample({"a": ["x", "y"], "b": ["x", "y"]})
    teach(worker(sqlite, clock, linear(features=features)), clock, 4000, observe)
    found = estimates(sqlite)
    assert found.personal - found.fixed == pytest.approx(0.5, abs=0.07)


def test_removed_items_and_a_half_life_do_not_distort_the_contexts(sqlite, clock):
    policy = linear(20, items={arm: [arm % 2] for arm in range(20)})
    served = worker(sqlite, clock, policy, half_life=4 * WINDOW)
    for _ in range(3):
        teach(served, clock, 3000, opposites)
    served.remove_arms(range(4, 20))
    served.sync()
    found = estimates(sqlite)
    assert found.personal - found.fixed == pytest.approx(np.sqrt(2 / np.pi), rel=0.1)


@shared_stores
def test_the_page_keeps_names_as_text_and_shows_no_category(store, clock, page):
    name = "<script>{{ 7*7 }}\u202e"

    def observe(rng, arm):
        side = rng.integers(2)
        return {name: f"secret{side}"}, None, 1 + (side == arm) + rng.normal()

    features = sc.Features.from_sample({name: ["secret0", "secret1"]})
    teach(worker(store, clock, linear(features=features)), clock, 1000, observe)
    text = page(url=store)
    assert re.search(r"The model estimates that its best arm .* a gain of <b>\+\d\d%", text)
    assert "&lt;script&gt;{{ 7*7 }}\\u202e" in text
    assert not re.search("<script|secret|\u202e", text)


@pytest.mark.parametrize(
    ("policy", "reward"),
    [
        (linear(1), 1.5),
        (linear(), 0),
        (linear(), 7),
        (linear(items={0: [1], 1: [1]}), -1),
        (sc.ContextualThompson(2, features=2), 0),
        (sc.ContextualThompson(2, features=2), 1),
        (sc.LinUCB(2, features=2, items={0: [0], 1: [1]}), 0),
    ],
)
@pytest.mark.parametrize("varies", [False, True])
def test_rewards_that_never_vary_show_no_gain(sqlite, clock, page, policy, reward, varies):
    served = worker(sqlite, clock, policy)
    teach(served, clock, 300, lambda rng, arm: (varies * rng.normal(size=2), None, reward))
    assert "shows no gain" in page()


def test_items_without_a_context(sqlite, clock, page):
    served = worker(sqlite, clock, linear(20, 0, items={arm: {"size": arm} for arm in range(20)}))
    teach(served, clock, 2000, lambda rng, arm: ([], None, arm / 10 + rng.normal()))
    assert by_name(estimates(sqlite))["size"].spread == pytest.approx(np.arange(20).std() / 10, 0.1)
    assert "shows no gain" in page()


def test_only_the_busiest_segments_are_estimated_unless_named(sqlite, clock, page):
    served = worker(sqlite, clock, linear())
    for number in range(12):
        teach(served, clock, 200 + number, opposites, f"s{number}")
    teach(served, clock, 5, opposites, "new")
    served.decide("open", context=[0, 0])
    served.sync()
    text = page()
    assert (text.count("What personalising gains"), text.count("name it with --segment")) == (10, 3)
    assert "What personalising gains" in page("--segment", "s0")
    assert "learned too little" in page("--segment", "new")


def test_a_large_catalogue_takes_little_memory(sqlite, clock):
    size = 20_000
    served = worker(sqlite, clock, linear(size, items={arm: [arm % 2] for arm in range(size)}))
    teach(served, clock, size, opposites)
    tracemalloc.start()
    found, peak = estimates(sqlite), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found.arms, found.gains, peak < 300e6) == (1000, True, True)


@pytest.mark.parametrize("arm", [0, 1])
def test_a_damaged_model_is_named_and_the_rest_is_reported(sqlite, clock, page, arm):
    teach(worker(sqlite, clock, linear()), clock, 300, opposites)
    with closing(store_at(sqlite, "default")) as opened:
        opened.transact(lambda store: store.put(rows.MODELS, f"{key_of(''):x}:{arm}", b"damaged"))
    assert "could not be read whole" in page()


def test_a_contextual_router_has_no_such_model(sqlite, clock, page):
    Fleet(sqlite, clock, router(TASKS), size=1).serve(200)
    assert "personalising" not in page()
