"""Runs every cell of "What combines" in docs/choosing.md, and crosses the contextual features."""

import re
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import satcore as sc
from satcore import logs
from satcore.serving import Experiments, Recommender
from support_serving import WINDOW, Clock

ARMS, RATES = ["a", "b"], {"a": 0.1, "b": 0.9}
PLAIN = sc.Features.from_sample({"x": [-1.0, 1.0]})
SIDES = [{"x": -1.0}, {"x": 1.0}]
REFUSALS = TypeError, ValueError


def cells():
    page = (Path(__file__).parents[1] / "docs" / "choosing.md").read_text(encoding="utf-8")
    table = re.search(r"## What combines\n[^|]*((?:\|.*\n)+)", page)[1].replace("`", "")
    (_, *names), _, *rows = (line[1:-1].split("|") for line in table.splitlines())
    return [
        (row.strip(), name.strip(), cell.strip())
        for row, *own in rows
        for name, cell in zip(names, own, strict=True)
    ]


def make(name, threshold=0.7, features=PLAIN, **options):
    """Make what a column names. The arm "b" is the dearer one."""
    if name == "Experiments":
        return Experiments(threshold, window=WINDOW, secret="key", seed=0, **options)
    if name.startswith("Contextual"):
        options["features"] = features
    arms = {"a": 1.0, "b": 2.0} if name.endswith("Cheapest") else ARMS
    return getattr(sc, name)(arms, threshold, seed=0, **options)


class Bare:
    """Plays a policy of either kind."""

    def __init__(self, policy):
        self.subject = policy

    def step(self, context, pay, metrics=None, pairs=None):
        policy = self.subject
        first = [context] if isinstance(policy, sc.ContextualPolicy) else []
        arm = policy.select(*first, **({} if pairs is None else {"pairs": pairs}))
        pair = {} if pairs is None else {"pair": pairs[policy.arms.index(arm)]}
        policy.update(*first, arm, pay(arm), **pair)
        if metrics:
            policy.record(*first, arm, metrics(arm))
        return arm

    def last_change(self):
        subject = self.subject
        is_contextual = isinstance(subject, sc.ContextualPolicy)
        return (subject if is_contextual else subject.status()).last_change


class Live:
    """Plays a Recommender or a test, and closes the windows at every 50th step."""

    def __init__(self, subject, clock, has_context=False):
        self.subject, self.clock, self.has_context, self.steps = subject, clock, has_context, 0
        self.key = "test" if isinstance(subject, Experiments) else ""

    def step(self, context, pay, metrics=None, pairs=None):
        request = {"context": context, "pairs": pairs} if self.has_context else {}
        request |= {} if pairs is None else {"among": ARMS}
        decision = self.subject.decide(self.key, **request)
        self.subject.reward(decision.ticket, pay(decision.arm))
        if metrics:
            self.subject.record(decision.ticket, metrics(decision.arm))
        self.steps += 1
        if self.steps % 50 == 0:
            self.clock.time += 2 * WINDOW
            self.subject.sync()
        return decision.arm

    def last_change(self):
        return self.subject.status(self.key).last_change


def recommender(policy, **options):
    usual = {"window": 1, "sync_every": 2, "missing": "zero", "secret": "key", "seed": 0}
    return Recommender(policy, **usual | options)


def served(policy):
    clock = Clock()
    return Live(
        recommender(policy, clock=clock, window=WINDOW, sync_every=None),
        clock,
        isinstance(policy, sc.ContextualPolicy),
    )


def player(name, threshold=0.7, **options):
    if name != "Experiments":
        return Bare(make(name, threshold, **options))
    tests = make(name, threshold, clock=(clock := Clock()), sync_every=None, **options)
    tests.open("test", ARMS)
    return Live(tests, clock)


def clicks(rates=RATES, size=1.0):
    rng = np.random.default_rng(0)
    return lambda arm: size * (rng.random() < rates[arm])


def share_of_b(playing, pay, steps=600, **more):
    """Play, and give the share of the arm "b" in the second half."""
    arms = [playing.step(SIDES[step % 2], pay, **more) for step in range(steps)]
    return np.mean(np.array(arms[steps // 2 :]) == "b")


def finds_b(name, threshold=0.7, pay=None, **options):
    return share_of_b(player(name, threshold, **options), pay or clicks()) > 0.65


def trained(name):
    if name == "Experiments":
        return make(name)
    share_of_b(playing := player(name), clicks(), 300)
    return playing.subject


def gaussian(name):
    rng = np.random.default_rng(0)
    return finds_b(name, -2.0, lambda arm: rng.normal(10 * RATES[arm] - 10), family="gaussian")


def revenue(name):
    """The arm "b" sells less often, but earns more."""
    sells = clicks({"a": 0.8, "b": 0.5})
    return finds_b(name, 9.0, lambda arm: sells(arm) * {"a": 2, "b": 20}[arm], family="revenue")


def values(name):
    return finds_b(name, 0.9, clicks({"a": 0.8, "b": 0.5}), values={"a": 0.2, "b": 2})


def changes(name):
    playing = player(name)
    share_of_b(playing, clicks(), 1000)
    before = playing.last_change()
    share_of_b(playing, clicks({"a": 0.1, "b": 0.05}), 1000)
    return before is None and playing.last_change().after < playing.last_change().before


def limits(name):
    """The arm "a" would do, but it is always slow."""
    playing = player(name, limits={"slow": sc.AtMost(0.2)})
    pay = clicks({"a": 0.95, "b": 0.8})
    return share_of_b(playing, pay, 1000, metrics=lambda arm: {"slow": arm == "a"}) > 0.65


def items(name):
    """A new arm that is like the good one starts ahead of a new one that is like the bad."""
    playing = player(name, items={"a": {"size": 0}, "b": {"size": 1}})
    share_of_b(playing, clicks())
    for arm, size in (("c", 0), ("d", 1)):
        playing.subject.add_arm(arm, {"size": size})
    predicted = playing.subject.predict(SIDES[0])
    return predicted["d"].mean > predicted["c"].mean + 0.1


def follows(playing, request):
    """Tell whether it learns to play the arm that a request hints at, which `request` makes."""
    rng, hits = np.random.default_rng(0), []
    for side in rng.integers(2, size=1500).tolist():
        context, pairs = request(side)
        pay = partial(lambda good, arm: float(rng.random() < 0.1 + 0.8 * (arm == good)), ARMS[side])
        hits.append(playing.step(context, pay, pairs=pairs) == ARMS[side])
    return np.mean(hits[750:]) > 0.75


def pair_features(name):
    playing = player(name, pair_features=1)
    return follows(playing, lambda side: (SIDES[0], [[1.0 - side], [float(side)]]))


def with_features(name, features):
    """Give even a policy without a context the features, which it must refuse."""
    if name.startswith("Contextual"):
        return player(name, 0.85, features=features)
    arguments = (0.7,) if name == "Experiments" else ({"a": 1.0, "b": 2.0}, 0.7)
    return (Experiments if name == "Experiments" else getattr(sc, name))(
        *arguments, features=features
    )


def categories(name):
    playing = with_features(name, sc.Features.from_sample({"land": ["de"]}))
    learns = follows(playing, lambda side: ({"land": ("fr", "it")[side]}, None))
    return learns and len(playing.subject.features.categories["land"]) == 3


def embedding(side, rng):
    return np.linspace(1, 2, 40) * (2 * side - 1) + 0.1 * rng.normal(size=40)


def vectors(name):
    rng = np.random.default_rng(1)
    features = sc.Features.from_sample([{"e": embedding(i % 2, rng)} for i in range(100)])
    return follows(with_features(name, features), lambda side: ({"e": embedding(side, rng)}, None))


def select_many(name):
    if not hasattr(policy := trained(name), "select_many"):
        return False
    if isinstance(policy, sc.ContextualPolicy):
        return list(policy.select_many(SIDES * 50).arms).count("b") > 65
    return policy.select_many(100).count("b") > 65


def reloaded(policy, folder):
    policy.save(folder / "policy.json")
    load = sc.contextual.load if isinstance(policy, sc.ContextualPolicy) else sc.load
    return load(folder / "policy.json")


def saving(name, folder):
    if not hasattr(policy := trained(name), "save"):
        return False
    copy = reloaded(policy, folder)
    first, second = (share_of_b(Bare(each), clicks(), 100) for each in (policy, copy))
    return first == second > 0.65 and list(policy.counts) == list(copy.counts)


def serving(name):
    playing = player(name) if name == "Experiments" else served(make(name))
    return share_of_b(playing, clicks()) > 0.65


def race(entrant, env):
    evaluator = sc.Evaluator(env, 1000, 1, seed=0, workers=1, traffic=sc.Traffic(20))
    return evaluator.run({"it": entrant})["it"]


def races(entrant):
    return race(entrant, sc.ContextualBandit(SIDES, [[0.1, 0.9]] * 2)).pulls[0, 1] > 650


def uniform_log(columns, arms, rewards):
    frame = pd.DataFrame({**columns, "arm": arms, "reward": rewards, "propensity": 0.5})
    return logs.read(frame, features=list(columns))


@cache
def log_of_clicks():
    rng = np.random.default_rng(2)
    arms = rng.choice(ARMS, 2000)
    return uniform_log({"x": rng.choice([-1.0, 1.0], 2000)}, arms, list(map(clicks(), arms)))


def estimating(name):
    found = logs.estimate(log_of_clicks(), policy := trained(name)).value
    is_contextual = isinstance(policy, sc.ContextualPolicy)
    share = np.mean([policy.probabilities(*[side] * is_contextual)["b"] for side in SIDES])
    return found == pytest.approx(0.1 + 0.8 * share, abs=0.03)


# Each row's check tells whether the feature does its job, unless it is refused.
CHECKS = {
    'family="bernoulli"': partial(finds_b, family="bernoulli"),
    'family="gaussian"': gaussian,
    'family="revenue"': revenue,
    "values": values,
    "WithinBest": lambda name: finds_b(name, sc.WithinBest(0.1)),
    "AboveControl": lambda name: finds_b(name, sc.AboveControl(0.5, "a")),
    "Change detection": changes,
    "lower_is_better": lambda name: finds_b(
        name, 0.3, clicks({"a": 0.9, "b": 0.1}), lower_is_better=True
    ),
    "limits": limits,
    "items": items,
    "pair_features": pair_features,
    "Categories that grow": categories,
    "Vector features": vectors,
    "select_many": select_many,
    "save": saving,
    "Serving": serving,
    "The Evaluator": lambda name: races(make(name)),
    "Rehearsal": lambda name: races(recommender(make(name))),
    "logs.replay": lambda name: logs.replay(log_of_clicks(), make(name)).value > 0.6,
    "logs.estimate": estimating,
}
# A "no" is an option or a method that is absent, unless it has one of these messages.
MESSAGES = {
    'family="gaussian"': "family",
    "AboveControl": "WithinBest",
    "The Evaluator": "must be an instance such as",
    "Rehearsal": "policy",
    "logs.replay": "must be a satcore policy",
    "logs.estimate": "must be a mapping, a policy or an array",
}
ABSENT = {
    ("select_many", "Experiments"),
    ("save", "Experiments"),
    ("Categories that grow", "ContextualCheapest"),
}


def test_the_table_has_a_row_for_each_check():
    assert list(dict.fromkeys(row for row, _, _ in cells())) == list(CHECKS)


@pytest.mark.parametrize(("row", "name", "cell"), cells())
def test_a_cell(row, name, cell, tmp_path):
    check = partial(CHECKS[row], name, *[tmp_path] * (row == "save"))
    if cell == "yes":
        assert check()
        return
    assert re.fullmatch(r"no: \w.*", cell)
    if (row, name) in ABSENT:
        assert not check()
    else:
        with pytest.raises(REFUSALS, match=MESSAGES.get(row, "unexpected keyword argument")):
            check()


class Case:
    """A world with two sides. Each has its own best arm, which the context or the pairs reveal.

    With values or revenue, the arm "a" has the more clicks on both sides, but "b" earns more on its
    own. `means` are those of the rewards, by side and arm, and `earned` are those times any values.
    """

    def __init__(self, unit, kind, form):
        self.unit, self.form, self.rng = unit, form, np.random.default_rng(0)
        is_priced = unit in ("values", "revenue")
        self.rates = np.array([[0.9, 0.02], [0.7, 0.6]] if is_priced else [[0.9, 0.1], [0.1, 0.9]])
        self.prices = np.array([2.0, 10.0] if is_priced else [1.0, 1.0])
        self.earned = self.rates * self.prices
        self.means = self.earned if unit == "revenue" else self.rates
        options = {"family": unit}
        if unit == "values":
            options = {"values": dict(zip(ARMS, self.prices.tolist(), strict=True))}
        if form == "items":
            options["items"] = {"a": {"kind": "toy"}, "b": {"kind": "tool"}}
        threshold = {
            "fixed": 1.7 if is_priced else 0.7,
            "best": sc.WithinBest(0.05),
            "control": sc.AboveControl(0.1, "a"),
        }[kind]
        sample = [self.context(i % 2) for i in range(100)] if form != "grows" else {"x": ["de"]}
        features, pairs = sc.Features.from_sample(sample), int(form == "pairs")
        self.policy = make(
            "ContextualSatThompson", threshold, features, pair_features=pairs, **options
        )

    def context(self, side):
        if self.form == "vectors":
            return {"x": embedding(side, self.rng)}
        return (
            {"x": ("fr", "it")[side]}
            if self.form == "grows"
            else SIDES[side * (self.form != "pairs")]
        )

    def pairs(self, side):
        return (
            np.log(self.rates[side] / (1 - self.rates[side]))[:, None]
            if self.form == "pairs"
            else None
        )

    def reward(self, side, arm):
        place = ARMS.index(arm)
        if self.unit == "gaussian":
            return self.rng.normal(self.means[side, place], 0.3)
        size = self.prices[place] if self.unit == "revenue" else 1.0
        return size * (self.rng.random() < self.rates[side, place])

    def play(self, playing, steps=800):
        """Give the share of the best arms in the second half."""
        hits = [
            playing.step(self.context(side), partial(self.reward, side), pairs=self.pairs(side))
            == ARMS[side]
            for side in self.rng.integers(2, size=steps).tolist()
        ]
        return np.mean(hits[steps // 2 :])

    def env(self):
        """Its costs are what each pull earns. No environment pays sales, so revenue is exact."""
        noise = {"gaussian": 0.3, "revenue": 0}.get(self.unit)
        contexts = [self.context(i % 2) for i in range(100)]
        means, earned = (np.tile(each, (50, 1)) for each in (self.means, self.earned))
        return sc.ContextualBandit(contexts, means, noise=noise, costs=earned)

    def log(self):
        sides, arms = self.rng.integers(2, size=2000).tolist(), self.rng.choice(ARMS, 2000)
        contexts = [np.asarray(self.context(side)["x"]).tolist() for side in sides]
        return uniform_log({"x": contexts}, arms, list(map(self.reward, sides, arms)))

    def is_near_the_best(self, earned):
        """Tell whether that is well above what the best fixed arm earns."""
        best, fixed = self.earned.max(axis=1).mean(), self.earned.mean(axis=0).max()
        return (best + fixed) / 2 < earned < 1.1 * best


@cache
def log_of(unit, form):
    return Case(unit, "fixed", form).log()


UNITS, KINDS = ["bernoulli", "gaussian", "values", "revenue"], ["fixed", "best", "control"]
each_case = pytest.mark.parametrize(
    ("unit", "kind", "form"), list(product(UNITS, KINDS, ["items", "pairs", "vectors", "grows"]))
)


@each_case
def test_bare_and_saved(unit, kind, form, tmp_path):
    case = Case(unit, kind, form)
    assert case.play(Bare(case.policy)) > 0.85
    copy = reloaded(case.policy, tmp_path)
    for side in (0, 1):
        request = {"context": case.context(side), "pairs": case.pairs(side)}
        assert copy.probabilities(**request) == case.policy.probabilities(**request)
    contexts = [case.context(i % 2) for i in range(200)]
    if form == "pairs":
        with pytest.raises(TypeError, match="call select for each row"):
            copy.select_many(contexts)
    else:
        assert np.mean(np.array(copy.select_many(contexts).arms) == ARMS * 100) > 0.85


@each_case
def test_served(unit, kind, form):
    case = Case(unit, kind, form)
    assert case.play(served(case.policy)) > 0.85


@each_case
@pytest.mark.parametrize("wrap", [lambda policy: policy, recommender], ids=["raced", "rehearsed"])
def test_in_an_evaluator(unit, kind, form, wrap):
    case = Case(unit, kind, form)
    if form == "pairs":
        with pytest.raises(ValueError, match=r"pair features.*loop of your own"):
            race(wrap(case.policy), case.env())
    else:
        assert case.is_near_the_best(race(wrap(case.policy), case.env()).cost[0, -1])


@each_case
def test_replayed_and_estimated(unit, kind, form):
    case = Case(unit, kind, form)
    log = log_of(unit, form)
    if form == "pairs":
        for judge in (logs.replay, logs.estimate):
            with pytest.raises(ValueError, match="an array of each row's probability"):
                judge(log, case.policy)
        return
    found = logs.replay(log, case.policy)
    assert case.is_near_the_best(found.earned if unit == "values" else found.value)
    case.play(Bare(case.policy), 400)
    estimate = logs.estimate(log, case.policy, "dr", values=case.policy.values)
    assert case.is_near_the_best(estimate.value)


def test_values_are_never_left_out_in_silence():
    case = Case("values", "fixed", "items")
    for entrant in (case.policy, recommender(case.policy)):
        with pytest.warns(UserWarning, match=r"costs=means \* values"):
            race(entrant, sc.ContextualBandit(SIDES, case.means))
    with pytest.warns(logs.LogWarning, match="values=policy.values"):
        logs.estimate(case.log(), case.policy)
    with pytest.raises(ValueError, match="plays 'b', whose value is missing"):
        logs.estimate(case.log(), case.policy, values={"a": 1})
    found = logs.estimate(case.log(), {"b": 1}, values={"b": 10})
    assert found.interval[0] < case.earned[:, 1].mean() < found.interval[1]


def test_the_other_exceptions():
    with pytest.raises(ValueError, match="learns the values from the amounts"):
        make("ContextualSatThompson", family="revenue", values={"a": 1, "b": 2})
    limited = make("SatThompson", limits={"slow": sc.AtMost(0.2)})
    for judge in (races, partial(logs.replay, log_of_clicks())):
        with pytest.raises(ValueError, match="calls record"):
            judge(limited)
    harmful = make("SatThompson", lower_is_better=True)
    for entrant in (harmful, recommender(harmful)):
        with pytest.raises(ValueError, match="1 - x"):
            races(entrant)


def test_a_subclass_replays_vectors():
    class Own(sc.ContextualSatThompson):
        def select(self, context):
            return super().select(context)

    case = Case("bernoulli", "fixed", "vectors")
    policy = Own(ARMS, 0.7, features=case.policy.features, seed=0)
    assert case.is_near_the_best(logs.replay(case.log(), policy).value)
