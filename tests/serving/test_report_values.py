"""What `satcore report` and `status` say of values, revenue, vectors and changes."""

import json
import re

import numpy as np
import pytest

import satcore as sc
from support_carousel import Shop, estimates
from support_serving import WINDOW, worker

each_model = pytest.mark.parametrize(
    ("arms", "items", "weights"),
    [(8, False, [1]), (40, True, [1, 0.6])],
    ids=["own", "items"],
)
each_unit = pytest.mark.parametrize("unit", [{"values": True}, {"family": "revenue"}], ids=str)


@pytest.fixture
def page(sqlite, satcore, tmp_path):
    def write():
        assert satcore("report", sqlite, "--out", tmp_path / "it.html")[::2] == (0, "")
        text = (tmp_path / "it.html").read_text(encoding="utf-8")
        assert not re.search(r"\b(nan|inf)\b|\de[-+]\d", text)
        return text

    return write


def by_name(found):
    return {each.name: each for each in found.features}


def require_the_truth(found, shop):
    personal, fixed = shop.truth()
    assert found.gains
    assert found.personal == pytest.approx(personal, rel=0.05)
    # A small gain is known only to within a few per cent of the mean.
    assert found.personal - found.fixed == pytest.approx(
        personal - fixed, rel=0.25, abs=0.03 * fixed
    )


def teach(served, clock, rounds, reward):
    """Show the arms in turn, in contexts with one number. `reward` takes the round and the arm."""
    for number in range(rounds):
        for arm in served.arms * 100:
            served.reward(served.decide(context=[0.0], among=[arm]).ticket, reward(number, arm))
        clock.time += 2 * WINDOW
        served.sync()


@each_unit
@each_model
def test_the_gain_is_in_money(sqlite, unit, arms, items, weights):
    shop = Shop(0, arms, items=items, **unit).serve(sqlite, 20_000, weights)
    require_the_truth(found := estimates(sqlite), shop)
    features = by_name(found)
    assert min(features[name].changes for name in ("country", "age")) > 0.02
    assert {features[name].spread for name in features.keys() & {"noise", "browser", "basket"}} == {
        0
    }


@pytest.mark.parametrize(
    ("seed", "options"),
    [(1, {}), (102, {"common": 1.0}), (104, {})],
    ids=["dear arms in good contexts", "a strong common effect", "an effect that does not show"],
)
def test_the_means_are_not_too_low(sqlite, seed, options):
    shop = Shop(seed, 8, items=False, family="revenue", **options).serve(sqlite, 20_000)
    found, (personal, fixed) = estimates(sqlite), shop.truth()
    assert 0.93 < found.personal / personal < 1.03
    assert 0.93 < found.fixed / fixed < 1.12  # It has whatever gain does not show.


@each_unit
def test_noise_gains_no_money(sqlite, unit):
    Shop(1, 8, items=False, personal=0, common=0, **unit).serve(sqlite, 6000)
    found = estimates(sqlite)
    assert not found.gains
    assert not any(each.spread for each in found.features)


def test_a_feature_that_moves_only_the_size_of_a_sale(sqlite):
    shop = Shop(0, 4, items=False, family="revenue", personal=0, common=0, sizes=1)
    shop.sizes = 12 + 2 * (shop.sizes - shop.prices)
    shop.scores[:] = 1.5
    shop.serve(sqlite, 10_000)
    require_the_truth(found := estimates(sqlite), shop)
    assert [each.name for each in found.features if each.spread] == ["basket"]
    assert found.features[0].spread == pytest.approx(shop.means().mean() * 10 / 3**0.5, rel=0.15)


@pytest.mark.parametrize("sales", [0, 3, 30])
def test_revenue_from_few_sales_and_arms_without_any(sqlite, clock, page, sales):
    left = iter(np.random.default_rng(0).permutation([20.0] * sales + [0.0] * (100 - sales)))
    policy = sc.ContextualSatThompson(3, 1.0, features=1, family="revenue")
    with worker(sqlite, clock, policy) as served:
        teach(served, clock, 1, lambda _, arm: 0 if arm else next(left))
    assert estimates(sqlite).personal == pytest.approx(sales / 5, rel=0.5)
    assert "shows no gain" in page()


def test_a_vector_is_one_feature(sqlite):
    shop = Shop(0, 8, items=False, vector=True).serve(sqlite, 20_000)
    require_the_truth(found := estimates(sqlite), shop)
    features = by_name(found)
    assert (features["taste"].changes > 0.1, features["junk"].spread) == (True, 0)


def test_a_category_that_came_later_belongs_to_its_feature(sqlite, clock):
    """Its column lies after those of the next feature."""
    sample, rng = {"land": ["de", "de"], "noise": [-1.0, 1.0]}, np.random.default_rng(0)
    policy = sc.ContextualThompson(2, features=sc.Features.from_sample(sample), family="gaussian")
    with worker(sqlite, clock, policy) as served:
        for size in (60, 60, 4000):
            for land, arm in rng.integers(2, size=(size, 2)).tolist():
                context = {"land": ("de", "fr")[land], "noise": rng.normal()}
                ticket = served.decide(context=context, among=[arm]).ticket
                served.reward(ticket, (land == arm) + 0.3 * rng.normal())
            clock.time += 2 * WINDOW
            served.sync()
        assert served.learned_policy().features.categories["land"] == ("de", "fr")
    found = estimates(sqlite)
    assert (found.personal, found.fixed) == pytest.approx((1, 0.5), abs=0.05)
    assert [each.name for each in found.features if each.spread] == ["land"]


def test_a_threshold_with_values_is_no_rate(sqlite, clock, satcore, page):
    rng = np.random.default_rng(0)
    policy = sc.ContextualSatThompson(["b", "a"], 4.0, features=1, values={"b": 50, "a": 2})
    with worker(sqlite, clock, policy) as served:
        teach(served, clock, 5, lambda _, arm: rng.random() < {"a": 0.5, "b": 0.1}[arm])
        served.set_values({"b": 100})
        served.sync()
    assert estimates(sqlite).fixed == pytest.approx(10, rel=0.2)
    text, out = page(), satcore("status", sqlite)[1]
    for each in (text, out):
        assert "at threshold 4 for the mean reward times the value" in each
        assert "Mean times value" in each
        assert "below threshold" not in each
        assert re.search(r"Mean reward times value served [456]\.\d+ \(", each)
    assert ("400%" in text, 'class="line level"' in text) == (False, False)
    (found,) = json.loads(satcore("status", sqlite, "--json")[1])["segments"]
    values = {arm["arm"]: value for arm, value in zip(found["arms"], found["values"], strict=True)}
    assert (values, found["leader"]) == ({"a": 2, "b": 100}, "b")


@pytest.mark.parametrize(
    ("family", "figure"), [("bernoulli", "mean"), ("revenue", "chance of a sale")]
)
def test_a_change_of_all_the_arms(sqlite, clock, satcore, page, family, figure):
    rng = np.random.default_rng(0)
    policy = sc.ContextualSatThompson(10, 0.3, features=1, family=family)
    with worker(sqlite, clock, policy) as served:
        teach(served, clock, 8, lambda number, _: rng.random() < (0.4 if number < 6 else 0.2))
        assert served.status().last_change.arm is None
    for text in (page(), satcore("status", sqlite)[1]):
        assert f"the {figure} of all the arms together went from 0." in text
