"""Runs every cell of "What combines" in docs/policies.md."""

import inspect
import re
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest

import satcore as sc
from satcore import logs
from satcore.serving import Experiments
from support_combinations import (
    ARMS,
    SIDES,
    Bare,
    Live,
    embedding,
    make,
    races,
    recommender,
    reloaded,
    served,
    uniform_log,
)
from support_serving import Clock

RATES = {"a": 0.1, "b": 0.9}
REFUSALS = TypeError, ValueError


def cells():
    page = (Path(__file__).parents[1] / "docs" / "policies.md").read_text(encoding="utf-8")
    table = re.search(r"## What combines\n[^|]*((?:\|.*\n)+)", page)[1].replace("`", "")
    (_, *names), _, *rows = (line[1:-1].split("|") for line in table.splitlines())
    return [
        (row.strip(), name.strip(), cell.strip())
        for row, *own in rows
        for name, cell in zip(names, own, strict=True)
    ]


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


def saving(name, folder):
    if not hasattr(policy := trained(name), "save"):
        return False
    copy = reloaded(policy, folder)
    first, second = (share_of_b(Bare(each), clicks(), 100) for each in (policy, copy))
    return first == second > 0.65 and list(policy.counts) == list(copy.counts)


def serving(name):
    playing = player(name) if name == "Experiments" else served(make(name))
    return share_of_b(playing, clicks()) > 0.65


@cache
def log_of_clicks():
    rng = np.random.default_rng(2)
    arms = rng.choice(ARMS, 2000)
    return uniform_log({"x": rng.choice([-1.0, 1.0], 2000)}, arms, list(map(clicks(), arms)))


def rehearsing(name):
    """An Experiments is what serves, so no Recommender is put around it."""
    return races(make(name) if name == "Experiments" else recommender(make(name)))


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
    "Rehearsal": rehearsing,
    "logs.replay": lambda name: logs.replay(log_of_clicks(), make(name)).value > 0.6,
    "logs.estimate": estimating,
}
# These cells raise no error of their own: a method is absent, or a new category stays "other".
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
        instead = cell.removeprefix("no: ").replace('"', "'")
        with pytest.raises(REFUSALS, match=rf"\b{re.escape(instead)}"):
            check()


@pytest.mark.parametrize("name", dict.fromkeys(name for _, name, _ in cells()))
def test_a_typo_gets_the_usual_error(name):
    with pytest.raises(TypeError, match=rf"^{name}.* unexpected keyword argument 'valeus'"):
        make(name, valeus={})
    kind = Experiments if name == "Experiments" else getattr(sc, name)
    assert "threshold" in inspect.signature(kind).parameters
