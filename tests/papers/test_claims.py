"""The papers' claims, and that the test of each can go either way."""

import dataclasses
from functools import cache
from itertools import combinations

import numpy as np
import pytest

import satcore as sc
from satcore._papers._catalogue import EXPERIMENTS
from satcore._papers._claims import Value, flat, growing, linear, lower, similar

CLAIMS = [(name, i) for name, each in EXPERIMENTS.items() for i in range(len(each.claims))]


@cache
def outcomes(name):
    """The slower experiments get fewer runs."""
    quick = name in ("michel-1", "rouyer-1", "rouyer-2")
    return EXPERIMENTS[name].run(100 if quick else 12, 0, False)


def swaps(races):
    entries = [(race, policy) for race, results in races.items() for policy in results]
    for (race, policy), (other_race, other) in combinations(entries, 2):
        swapped = {name: dict(results) for name, results in races.items()}
        swapped[race][policy] = races[other_race][other]
        swapped[other_race][other] = races[race][policy]
        yield swapped


@pytest.mark.parametrize(("name", "number"), CLAIMS)
def test_a_claim_holds_and_fails_when_policies_are_swapped(name, number):
    claim = EXPERIMENTS[name].claims[number]
    holds = claim.test(outcomes(name)).holds
    assert holds == (name != "rouyer-2")
    if holds:
        assert not all(claim.test(swapped).holds for swapped in swaps(outcomes(name)))


@pytest.mark.parametrize("claim", EXPERIMENTS["rouyer-2"].claims, ids=lambda claim: claim.text)
def test_rouyers_second_figure_would_hold_if_sat_ucb_never_learned(claim):
    experiment = dataclasses.replace(EXPERIMENTS["rouyer-2"], horizon=20_000)
    races = {
        name: dataclasses.replace(
            race, policies={**race.policies, "SatUCB": sc.EpsilonGreedy(8, epsilon=1)}
        )
        for name, race in experiment.races.items()
    }
    assert claim.test(dataclasses.replace(experiment, races=races).run(4, 0, False)).holds


def made_up(**curves):
    steps = np.arange(1, 201) * 500
    noise = np.array([[0.0], [1.0], [2.0]])
    results = {name: curve(steps) + noise for name, curve in curves.items()}
    return {"race": {name: sc.Result(steps, *[runs] * 4) for name, runs in results.items()}}


@pytest.mark.parametrize(
    ("curve", "verdicts"),
    [
        (np.ones_like, [True, False, False]),
        (np.log, [False, True, False]),
        (abs, [False, True, True]),
    ],
)
def test_growth(curve, verdicts):
    value, races = Value("race", "it", "regret"), made_up(it=curve)
    assert [test(value)(races).holds for test in (flat, growing, linear)] == verdicts


def test_a_difference_must_exceed_two_standard_errors():
    races = made_up(a=np.log, b=np.log, c=lambda steps: 2 * np.log(steps))
    races["race"]["b"].regret[:] += [[2], [-1], [0.5]]
    a, b, c = (Value("race", name, "regret") for name in "abc")
    assert lower(a, c)(races) == (True, "Regret: a 12.5 ± 0.6 against c 24.0 ± 0.6")
    assert not lower(a, b)(races).holds
    assert not lower(a, c, b)(races).holds
    assert (similar(a, b)(races).holds, similar(a, c)(races).holds) == (True, False)
