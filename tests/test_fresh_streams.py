"""Each copy of an unseeded policy has a stream of its own, and a seeded one's resumes exactly."""

import copy
import pickle

import numpy as np
import pytest

import satcore as sc
from satcore import contextual, logs, mdp
from support import every_rule

KINDS = {
    "plain": (lambda **seed: sc.SatThompson(10, 0.02, **seed), sc.load, lambda p: p.select()),
    "contextual": (
        lambda **seed: sc.ContextualSatThompson(10, 0.9, features=1, **seed),
        contextual.load,
        lambda p: p.select([0.5]),
    ),
    "learner": (lambda **seed: mdp.SatPSRL(2, 10, 0.5, **seed), mdp.load, lambda p: p.select(0)),
}


@pytest.mark.parametrize(("make", "load", "choose"), KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("way", ["file", "pickle", "copy", "deepcopy"])
def test_copies_choose_alike_only_if_seeded(make, load, choose, way, tmp_path):
    def first_choices(policy):
        policy.save(tmp_path / "saved.json")
        pickled = pickle.dumps(policy)
        another = {
            "file": lambda: load(tmp_path / "saved.json"),
            "pickle": lambda: pickle.loads(pickled),
            "copy": lambda: copy.copy(policy),
            "deepcopy": lambda: copy.deepcopy(policy),
        }[way]
        return {choose(another()) for _ in range(30)}

    assert len(first_choices(make())) > 3
    assert first_choices(seeded := make(seed=1)) == {choose(seeded)}


@every_rule
def test_no_rule_saves_its_next_choice(variant):
    pickled = pickle.dumps(variant.policy(50, seed=None))
    assert len({pickle.loads(pickled).select() for _ in range(10)}) > 1


def test_copies_of_an_unseeded_environment_draw_apart():
    model = mdp.TabularMDP([[[1.0]]], [[0.5]])
    assert {copy.deepcopy(model).step(0, 0)[0] for _ in range(40)} == {0, 1}


class Own(sc.Thompson):
    def select(self):
        return super().select()


def test_an_evaluators_seed_governs_unseeded_templates():
    races = [
        (sc.Evaluator, sc.BernoulliBandit([0.2, 0.5]), {"a": sc.Thompson(2), "b": Own(2)}),
        (
            sc.Evaluator,
            sc.ContextualBandit([[0.0], [1.0]], [[0.2, 0.5], [0.5, 0.2]]),
            {"a": sc.ContextualThompson(2, features=1), "b": Own(2)},
        ),
        (sc.MDPEvaluator, mdp.river_swim(), {"a": mdp.PSRL(6, 2)}),
    ]
    for evaluator, world, players in races:
        first, again = (evaluator(world, 100, 2, seed=0).run(players) for _ in "ab")
        for name in players:
            assert first[name].regret.tolist() == again[name].regret.tolist()


@pytest.mark.parametrize("has_context", [False, True])
def test_a_replay_follows_its_policys_seed_and_an_estimate_draws_nothing(has_context):
    rng = np.random.default_rng(0)
    log = logs.Log(
        arms=(0, 1),
        arm_indices=rng.integers(2, size=600, dtype=np.int32),
        rewards=rng.integers(2, size=600).astype(float),
        propensities=np.full(600, 0.5),
        features={"x0": rng.normal(size=600)},
    )
    rule, options = (sc.ContextualThompson, {"features": 1}) if has_context else (sc.Thompson, {})
    seeded, unseeded = rule(2, seed=0, **options), rule(2, **options)
    assert len({logs.replay(log, seeded).matched_rows.tobytes() for _ in "ab"}) == 1
    assert logs.estimate(log, unseeded) == logs.estimate(log, unseeded)
