"""Bad costs, metrics and saved sums get a clear error, and change nothing."""

import math
import pickle
import random
from decimal import Decimal

import pytest

import satcore as sc
from satcore import _state
from satcore._core.models.metric_sums import FIELDS
from support_routing import CONTEXTUAL, COSTS, PLAIN, SLOW, TASKS, any_metrics, both_kinds


@both_kinds
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"costs": {"a": -1}}, ValueError, "the cost of 'a' must lie in"),
        ({"costs": {"a": math.nan}}, ValueError, "the cost of 'a' is missing"),
        ({"costs": {"a": 1, "b": None}}, ValueError, "the cost of 'b' is missing"),
        ({"costs": {"a": "1"}}, TypeError, "must be a number"),
        ({"costs": ["a", "b"]}, TypeError, "must map each arm to its cost"),
        ({"costs": {}}, ValueError, "at least one arm"),
        ({"threshold": 90}, ValueError, "family='gaussian'"),
        ({"threshold": sc.AboveControl(0.1)}, TypeError, "a number or a WithinBest"),
        ({"budget": 0}, ValueError, "budget must be above 0"),
        ({"limits": {"slow": 0.1}}, TypeError, "must be an AtMost or AtLeast"),
        ({"limits": [sc.AtMost(0.1)]}, TypeError, "limits must map"),
        ({"limits": {"cost": sc.AtMost(0.1)}}, ValueError, "give budget"),
        ({"limits": {"reward": sc.AtLeast(0.1)}}, ValueError, "the threshold is for that"),
        ({"limits": dict.fromkeys("abcdefghi", sc.AtMost(0.1))}, ValueError, "at most 8 limits"),
    ],
)
def test_bad_options(kind, options, error, message):
    with pytest.raises(error, match=message):
        kind.policy(**options)


@pytest.mark.parametrize(
    ("level", "options", "message"),
    [
        (5, {}, r"must lie in \[0, 1\].*family='gaussian'"),
        (-1, {"family": "revenue"}, "0 or more"),
        (math.inf, {"family": "gaussian"}, "finite"),
        (0.5, {"family": "poisson"}, "family"),
        (0.5, {"missing": "skip"}, "missing"),
    ],
)
def test_bad_limits(level, options, message):
    with pytest.raises(ValueError, match=message):
        sc.AtMost(level, **options)


def test_a_plan_that_would_take_too_long():
    with pytest.raises(ValueError, match="the limit is 256"):
        sc.ContextualCheapest(COSTS, 0.5, features=257)
    with pytest.raises(ValueError, match="would take too long"):
        sc.ContextualCheapest(dict.fromkeys(range(1000), 1), 0.5, features=256)


@both_kinds
@pytest.mark.parametrize(
    ("method", "arguments", "error", "message"),
    [
        ("record", ("small", {"slow": 1, "cost": -1}), ValueError, "'cost' must lie in"),
        ("record", ("small", {"slow": 1, "cost": None}), TypeError, "must be a real number"),
        ("record", ("small", {"cost": 1, "slow": 2}), ValueError, "'slow' must lie.*family="),
        ("record", ("small", {"cost": 1, "slow": math.nan}), ValueError, "'slow' must lie"),
        ("record", ("small", {"cost": 1, "Slow": 1}), ValueError, "'Slow' is unknown.*'slow'"),
        ("record", ("small", {"reward": 1}), ValueError, "'reward' is unknown"),
        ("record", ("small", 0.4), TypeError, "must map metrics' names"),
        ("record", ("huge", {"cost": 1}), KeyError, "unknown arm"),
        ("update", ("small", 1.5), ValueError, r"must lie in \[0, 1\]"),
        ("update", ("small", math.nan), ValueError, "must be finite"),
        ("update", ("huge", None), KeyError, "unknown arm"),
        ("update_many", (["small", "large"], [None, 2]), ValueError, "row 1"),
        ("update_many", (["small", "huge"], [1, None]), KeyError, "row 1"),
        ("set_costs", ({"small": 2, "large": -1},), ValueError, "the cost of 'large'"),
        ("set_costs", ({"small": 2, "huge": 1},), KeyError, "unknown arm"),
        ("add_arm", ("huge",), ValueError, "the cost of 'huge' is missing"),
        ("add_arm", ("huge", -1), ValueError, "the cost of 'huge'"),
        ("add_arm", ("small", 7), ValueError, "repeated"),
    ],
)
def test_a_bad_call_changes_nothing(kind, method, arguments, error, message):
    policy = kind.policy(limits=SLOW)
    kind.serve(policy, 3, measure=any_metrics)
    first = {"record": kind.context, "update": kind.context}
    first["update_many"] = [TASKS[:2]] if kind.context else []
    before = pickle.dumps(policy)
    with pytest.raises(error, match=message):
        getattr(policy, method)(*first.get(method, ()), *arguments)
    assert pickle.dumps(policy) == before


def test_what_other_policies_do_not_take():
    with pytest.raises(TypeError, match="must be a real number"):
        sc.SatThompson(2, 0.5, limits=SLOW).update(0, None)
    with pytest.raises(ValueError, match="no limits were given"):
        sc.SatThompson(2, 0.5).record(0, {"slow": 1})
    with pytest.raises(ValueError, match="one threshold for all the traffic"):
        CONTEXTUAL.policy().select(TASKS[0], threshold=0.5)


def saved_with(policy, path, changes):
    """Writes the policy with a right checksum, and other numbers at some places of its sums."""
    policy.save(path)
    body = _state.read(path, policy._KIND)
    for row in body["metrics"]:
        for place, value in changes(len(row)).items():
            row[place] = value
    _state.write(path, policy._KIND, body)
    return path


@both_kinds
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"metrics": [[0.0], [0.0]]}, "not those of 3 arms"),
        ({"metrics": None}, "metrics"),
        ({"options": {}}, "missing|damaged"),
        ({"arms": ["a"]}, "1 arms, 3 counts"),
    ],
)
def test_nonsense_with_a_right_checksum(kind, change, message, tmp_path):
    (policy := kind.policy()).save(path := tmp_path / "policy.json")
    _state.write(path, policy._KIND, _state.read(path, policy._KIND) | change)
    with pytest.raises(sc.StateError, match=message):
        kind.load(path)


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (FIELDS.index("count"), -1, "the metrics' counts"),
        (FIELDS.index("requests"), 1e20, "the metrics' counts"),
        (FIELDS.index("sum"), 9, "the sums of 'reward' do not fit"),
        (FIELDS.index("squares"), 1e300, "metrics"),
        (-6, 3, "the changed arm"),
    ],
)
def test_impossible_sums(place, value, message, tmp_path):
    path = saved_with(PLAIN.policy(), tmp_path / "policy.json", lambda _: {place: value})
    with pytest.raises(sc.StateError, match=message):
        sc.load(path)


@both_kinds
def test_any_saved_sums_are_refused_or_work(kind, tmp_path):
    rng, policy, loaded = random.Random(0), kind.policy(budget=5), 0
    kind.serve(policy, 20)

    def changes(size):
        places = [rng.randrange(min(size, 250)), rng.randrange(size)]
        return {place: rng.choice([0, -1e-4, -1, 0.5, 1e-300, 1e15, -1e100]) for place in places}

    for _ in range(40):
        try:
            damaged = kind.load(saved_with(policy, tmp_path / "policy.json", changes))
        except sc.StateError:
            continue
        loaded += 1
        assert damaged.status().promise in ("kept", "at risk", "unreachable")
        kind.serve(damaged, 3)
        assert sum(damaged.probabilities(*kind.context).values()) == pytest.approx(1)
    assert 10 < loaded < 40


def test_a_cost_may_be_a_decimal_as_databases_give_it():
    assert sc.Cheapest({"a": Decimal("0.25"), "b": 1}, 0.5).costs == {"a": 0.25, "b": 1.0}
