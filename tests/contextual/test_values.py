"""Values, revenue and relative thresholds, against references."""

import numpy as np
import pytest
from scipy.special import expit

import satcore as sc
from reference import contextual_rules as rules
from reference.contextual import Reference
from reference.model_scores import scores_of, with_constant
from support import assert_drawn_from
from support_contextual import ARMS, ITEMS, WIDTH, chance, every_shape, means_of, request

PRICES = dict(zip(ARMS, [3.0, 12.0, 1.0, 7.0, 20.0], strict=True))
WORTH = np.array([*PRICES.values()])
CONTEXTS = np.random.default_rng(1).normal(size=(40, WIDTH))


def taught(threshold, *, is_revenue=False, **options):
    """A policy after 400 even rows, and the number of its successes."""
    rng = np.random.default_rng(0)
    contexts, arms = rng.normal(size=(400, WIDTH)), ARMS * 80
    rewards = rng.random(400) < [*map(chance, contexts, arms)]
    if is_revenue:
        options["family"], rewards = (
            "revenue",
            rewards * np.tile(WORTH, 80) * rng.gamma(9, 1 / 9, 400),
        )
    policy = sc.ContextualSatThompson(ARMS, threshold, features=WIDTH, seed=0, **options)
    policy.update_many(contexts, arms, rewards)
    return policy, np.count_nonzero(rewards)


def scores_in(model, context):
    return scores_of(model, np.arange(5, dtype=np.int32), with_constant(np.tile(context, (5, 1))))


def ranked_scores(policy, context):
    """The scores by which the arms are ranked, and the function that makes rewards of them."""
    model = policy._snapshot()[1]
    scores = scores_in(model, context)
    if model.amounts is not None:
        count, _, squares, residual = model.amounts.common_numbers()[:4]
        sizes, deviations = scores_in(model.amounts, context)
        noise = (residual + squares / count**2) / count
        sizes = sizes.clip(min=1e-3 * np.sqrt(squares / count))
        return *rules.times_amounts(*scores, sizes, deviations * np.sqrt(noise)), np.exp
    return (*rules.times_values(*scores, WORTH), np.exp) if policy.values else (*scores, expit)


KINDS = {"clicks": {}, "values": {"values": PRICES}, "revenue": {"is_revenue": True}}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rule", ["number", "WithinBest", "AboveControl"])
def test_the_rule_follows_the_reference(kind, rule):
    level = 0.6 if kind == "clicks" else 7.0
    threshold, terms = {
        "number": (level, {}),
        "WithinBest": (sc.WithinBest(0.05), {"slack": 0.05}),
        "AboveControl": (sc.AboveControl(0.3, control="d"), {"margin": 0.3, "control": 3}),
    }[rule]
    (policy, successes), settled, drawn = taught(threshold, **KINDS[kind]), [], 0
    for context in CONTEXTS:
        means, deviations, reward_of = ranked_scores(policy, context)
        room = reward_of(means.max()) - level
        if terms:
            room = rules.room_of_leader(
                means, deviations, reward_of, successes, kind == "revenue", **terms
            )
        found = policy.probabilities(context)
        expected = rules.chances(means, deviations, room >= 0)
        assert [*found.values()] == pytest.approx(expected, abs=0.002)
        settled.append(room >= 0)
        if expected.max() < 0.9 and (drawn := drawn + 1) < 3:
            assert_drawn_from([policy.select(context) for _ in range(2000)], found)
    assert 0 < np.mean(settled) < 1


def test_a_linear_model_is_ranked_by_mean_times_value():
    options = {"family": "gaussian", "prior_variance": 1}
    policy = sc.LinUCB(ARMS, features=WIDTH, values=PRICES, detect_changes=False, **options)
    reference, rng = Reference(ARMS, WIDTH, **options), np.random.default_rng(0)
    for context in rng.normal(size=(200, WIDTH)):
        means, deviations = reference.scores(context, ARMS)
        arm = policy.select(context)
        assert arm == ARMS[((means + 2 * deviations) * WORTH).argmax()]
        reward = rng.normal(chance(context, arm))
        for each in (policy, reference):
            each.update(context, arm, reward)


def test_revenue_is_predicted_as_chance_times_size():
    policy = taught(7.0, is_revenue=True)[0]
    for context in CONTEXTS[:5]:
        assert means_of(policy, context) == pytest.approx(np.exp(ranked_scores(policy, context)[0]))
    truth = [chance(np.zeros(WIDTH), arm) * PRICES[arm] for arm in ARMS]
    assert means_of(policy, np.zeros(WIDTH)) == pytest.approx(truth, rel=0.35)


def test_values_change_the_choice_and_not_what_was_learned():
    policy = taught(1.0, values=PRICES)[0]
    before = policy.predict(CONTEXTS[0])
    policy.set_values({"c": 1e4, "e": 0})
    assert policy.select(CONTEXTS[0]) == "c"
    assert policy.probabilities(CONTEXTS[0], among=["a", "e"], threshold=99) == {"a": 1, "e": 0}
    assert policy.predict(CONTEXTS[0]) == before
    policy.remove_arm("a")
    policy.add_arm("new", value=2)
    assert policy.values == {"b": 12, "c": 1e4, "d": 7, "e": 0, "new": 2}
    policy.set_values(dict.fromkeys(policy.arms, 0))
    assert sum(policy.probabilities(CONTEXTS[0]).values()) == pytest.approx(1)


def test_the_control_stays_itself_when_an_earlier_arm_goes():
    policy = taught(sc.AboveControl(0.3, control="d"))[0]
    before = [policy.probabilities(context, exclude=["a"]) for context in CONTEXTS]
    policy.remove_arm("a")
    for context, chances in zip(CONTEXTS, before, strict=True):
        assert policy.probabilities(context) == pytest.approx(chances)
    with pytest.raises(ValueError, match="control"):
        policy.remove_arm("d")


@every_shape
@pytest.mark.parametrize("kind", ["values", "revenue"])
@pytest.mark.parametrize("is_relative", [False, True])
def test_the_choices_are_the_same_in_any_currency(shape, kind, is_relative):
    def choices(unit):
        options = {"family": "revenue"}
        if kind == "values":
            options = {"values": {arm: unit * price for arm, price in PRICES.items()}}
        threshold, rng = sc.WithinBest(0.1) if is_relative else 8.0 * unit, np.random.default_rng(0)
        policy = sc.ContextualSatThompson(
            ARMS, threshold, features=WIDTH, seed=0, **shape, **options
        )
        for _ in range(300):
            context, pairs = request(rng, shape, ARMS)
            yield (arm := policy.select(context, pairs=pairs))
            pair = None if pairs is None else pairs[ARMS.index(arm)]
            size = 1 if kind == "values" else unit * PRICES[arm] * rng.gamma(4, 0.25)
            policy.update(
                context, arm, size * (rng.random() < chance(context, arm, pair)), pair=pair
            )

    assert list(choices(1)) == list(choices(1e-4)) == list(choices(17_000))


@pytest.mark.parametrize("value", [-1, None, np.nan, np.inf, "3"], ids=repr)
def test_a_bad_value_is_named_and_changes_nothing(value):
    policy = taught(7.0, values=PRICES, items=ITEMS)[0]
    before = policy._describe()
    for call in (
        lambda: policy.set_values({"a": 5, "b": value}),
        lambda: sc.LinUCB(ARMS, features=1, values={**PRICES, "b": value}),
    ):
        with pytest.raises((TypeError, ValueError), match="value of 'b'"):
            call()
    with pytest.raises((TypeError, ValueError), match="value of 'new'"):
        policy.add_arm("new", ITEMS["new"], value=value)
    with pytest.raises(KeyError, match="nobody"):
        policy.set_values({"a": 5, "nobody": 1})
    assert policy._describe() == before


def test_an_arm_that_has_not_sold_may_sell_dearer():
    policy = sc.ContextualSatThompson(["cheap", "dear"], 5.0, features=0, family="revenue")
    policy.update_many([[]] * 400, ["cheap"] * 400, [2.0, 0.0] * 200)
    policy.update_many([[]] * 2, ["dear"] * 2, [0.0] * 2)
    assert policy.probabilities([])["dear"] > 0.5


def test_a_batch_names_a_column_that_its_frame_lacks():
    features = sc.Features.from_sample({"age": [20, 30], "country": ["de", "fr"]})
    policy = sc.ContextualSatThompson(2, 0.1, features=features)
    with pytest.raises(ValueError, match="lacks the feature 'country'"):
        policy.select_many({"age": [25]})
    assert len(policy.select_many([{"age": 25}])) == 1
