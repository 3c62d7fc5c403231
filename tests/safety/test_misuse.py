"""Python allows much that compiled code does not expect. None of it may crash."""

import inspect
import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

import satcore as sc
import support_mdp
from satcore import _state, logs, mdp
from satcore.bandits._policy import rules
from satcore.serving import Experiments, Recommender
from support import STORED, run_python

ENV, MODEL = sc.BernoulliBandit([0.2, 0.8]), mdp.river_swim()
MADE_BY = {
    **{
        rule: (2, 0.5)[: len(inspect.signature(rule).parameters.keys() & {"arms", "threshold"})]
        for rule in rules().values()
    },
    **{
        rule: (3, 2, 0.5)[: 2 + ("threshold" in inspect.signature(rule).parameters)]
        for rule in support_mdp.RULES.values()
    },
    sc.IndexPolicy: (2, max),
    sc.Cheapest: ({0: 1, 1: 2}, 0.5),
    sc.ContextualCheapest: ({0: 1, 1: 2}, 0.5),
    sc.ContextualSatThompson: (2, 0.5),
    sc.ContextualThompson: (2,),
    sc.LinUCB: (2,),
    sc.Features: (1,),
    sc.ContextualBandit: ([[0]], [[0.5]]),
    sc.BernoulliBandit: ([0.5],),
    sc.DriftingBandit: ([[0.5]], [0]),
    sc.GaussianBandit: ([0.5],),
    sc.CategoricalBandit: ([0, 1], [[1, 1]]),
    sc.Evaluator: (ENV, 5, 2),
    sc.MDPEvaluator: (MODEL, 5, 2, 0.5),
    mdp.TabularMDP: (np.ones((1, 1, 1)), [[0.5]]),
    mdp.DeterministicMDP: ([[0]], [[0.5]]),
    Recommender: (sc.UCB1(2),),
    Experiments: (sc.WithinBest(0.1),),
}
every_class = pytest.mark.parametrize("cls", MADE_BY, ids=lambda cls: cls.__name__)
ARGUMENTS = (
    (),
    (0,),
    (0, 0),
    (0, 0, 0, 0),
    ([0],),
    ([0], 0),
    ([0], 0, 0),
    ([0], [0]),
    (0, {"cost": 1}),
    ([0], 0, {"cost": 1}),
    ({0: 3},),
    ([[0]], [0], [0]),
    ({"a": sc.UCB1(2)},),
    ("t", ["a", "b"]),
    ("t",),
)
ORDINARY = (TypeError, ValueError, KeyError, AttributeError)


def initialise(instance, cls):
    options = {"window": 1} if cls in (Recommender, Experiments) else {}
    options |= {"features": 1} if issubclass(cls, sc.ContextualPolicy) else {}
    cls.__init__(instance, *MADE_BY[cls], **options)
    return instance


def use_everything(instance):
    """Gives the public members that answered."""
    answered = set()
    for name in (
        name for name in dir(instance) if name[0] != "_" and name not in ("save", "close")
    ):
        for arguments in ARGUMENTS:
            with suppress(*ORDINARY):
                member = getattr(instance, name)
                if callable(member):
                    member(*arguments)
                answered.add(name)
    return answered


@every_class
def test_an_object_made_by_new_alone(cls):
    blank = cls.__new__(cls)
    assert not use_everything(blank) & {
        "select",
        "update",
        "decide",
        "pull",
        "step",
        "run",
        "status",
    }
    for use in (
        lambda: sc.Evaluator(ENV, 5, 2).run({"a": blank}),
        lambda: sc.MDPEvaluator(blank, 5, 2, 0.5).run({"a": blank}),
        lambda: sc.MDPEvaluator(MODEL, 5, 2, 0.5).run({"a": blank}),
        lambda: sc.Evaluator(blank),
        lambda: sc.Evaluator(sc.ContextualBandit([[0]], [[0, 1]]), 5, 2).run({"a": blank}),
        lambda: sc.LinUCB(2, features=blank),
        lambda: mdp.solve(blank),
        lambda: Recommender(blank, window=1),
    ):
        with pytest.raises(ORDINARY):
            use()


@every_class
def test_init_twice_in_a_subclass(cls):
    subclass = type("Mine", (cls,), {})
    expected = use_everything(initialise(cls.__new__(cls), cls))
    instance = initialise(subclass.__new__(subclass), cls)
    with suppress(ValueError):
        initialise(instance, cls)
    assert use_everything(instance) == expected


def strided(array):
    return np.repeat(array, 2, axis=-1)[..., ::2]


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def swapped(array):
    return array.astype(array.dtype.newbyteorder())


def unaligned(array):
    return np.frombuffer(b" " + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def answers(form):
    arms, rates = form(np.array([2, 0, 1])), form(np.array([0.2, 0.5, 0.9]))
    table, moves = form(np.array([[0.1, 0.9], [0.6, 0.4]])), form(np.array([[0, 1], [1, 0]]))
    policy = sc.SatUCB(arms, 0.5, seed=arms)
    policy.update_many(arms, rates)
    policy.update_totals(arms, rates, rates)
    yield policy.slate(2, among=arms), policy.means.tolist()
    for env in (sc.BernoulliBandit(rates), sc.GaussianBandit(rates, rates)):
        evaluator = sc.Evaluator(env, 50, 2, seed=0, checkpoints=form(np.array([5, 50])))
        yield evaluator.run({"a": policy})["a"].regret.tolist()
    linear = sc.LinUCB(2, features=sc.Features.from_sample(table), pair_features=2, seed=0)
    linear.update(table[0], 0, 1, pair=table[1])
    linear.update_many(table, moves[0], table[0], pairs=table)
    yield linear.predict(table[1], pairs=table)
    evaluator = sc.Evaluator(sc.ContextualBandit(table, table), 50, 2, seed=0)
    yield evaluator.run({"a": sc.LinUCB(2, features=2)})["a"].regret.tolist()
    evaluator = sc.Evaluator(sc.ContextualBandit(table, table, costs=table), 20, 2, seed=0)
    router = sc.ContextualCheapest({0: 1, 1: 2}, 0.5, features=2)
    router.update_many(table, moves[0], table[0])
    yield evaluator.run({"a": router})["a"].cost.tolist()
    yield sc.CategoricalBandit(table[0], table).means.tolist()
    for method in ("karp", "howard"):
        yield sc.max_mean_cycle(form(np.arange(3)), arms, rates, method=method).mean
    transitions = form(np.array([[[0.5, 0.5], [1, 0]], [[0, 1], [0.3, 0.7]]]))
    for model in (mdp.TabularMDP(transitions, table), mdp.DeterministicMDP(moves, table)):
        yield mdp.solve(model).gain.tolist(), mdp.gain(model, moves[0]).tolist()
    log = logs.Log(
        arms=(0, 1, 2),
        arm_indices=form(np.arange(60, dtype=np.int32) % 3),
        rewards=form(np.arange(60) / 60),
    )
    yield logs.replay(log, policy).value
    with Recommender(policy, window=1, seed=0) as recommender:
        recommender.warm_start(logs.Totals((0, 1, 2), form(np.ones(3)), rates), key="a")
        recommender.sync()
        yield recommender.decide(among=arms).arm, recommender.totals().sums.tolist()


@pytest.mark.parametrize("form", [strided, read_only, swapped, unaligned, np.asfortranarray])
def test_odd_arrays_give_the_same_answers(form):
    assert list(answers(form)) == list(answers(np.array))


def test_arrays_that_a_cluster_delivers_unaligned():
    class Shifting(ThreadPoolExecutor):
        def submit(self, *call):
            buffers = []
            message = pickle.dumps(call, 5, buffer_callback=buffers.append)
            assert buffers
            shifted = [memoryview(b" " + bytes(each.raw()))[1:] for each in buffers]
            return super().submit(*pickle.loads(message, buffers=shifted))

    def regrets(executor):
        for evaluator, world, player in [
            (sc.Evaluator, sc.BernoulliBandit([0.2, 0.9]), sc.UCB1(2)),
            (sc.Evaluator, sc.ContextualBandit([[0], [1]], np.eye(2)), sc.LinUCB(2, features=1)),
            (sc.MDPEvaluator, mdp.river_swim(), mdp.UCRL2(6, 2)),
        ]:
            results = evaluator(world, 50, 2, seed=0, executor=executor).run({"a": player})
            yield results["a"].regret.tolist()

    with Shifting(1) as executor:
        assert list(regrets(executor)) == list(regrets(None))


def test_a_clock_and_an_iterable_that_change_their_recommender():
    meddling = []

    def clock():
        while meddling:
            meddling.pop()()
        return 0.0

    def shrink(arms):
        recommender.set_arms(arms)
        recommender.sync()

    def among():
        yield from (0, 99)
        shrink(range(50))

    recommender = Recommender(sc.SatThompson(100, 0.5), window=1, clock=clock)
    assert recommender.decide(among=among()).arm == 0
    meddling.append(lambda: shrink([3]))
    assert [each.arm for each in recommender.slate(5)] == [3]


def test_a_finaliser_that_uses_its_policy():
    class Label(str):
        def __del__(self):
            seen.append(policy.select())

    seen, policy = [], sc.UCB1([Label("a"), "b"])
    policy.remove_arm("a")
    assert seen == ["b"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, and needs RLIMIT_AS")
@pytest.mark.parametrize(
    ("rule", "claim"),
    [
        ("SatUCB", {"arms": 10**9}),
        ("SatUCB", {"options": {"threshold": 0.5, "arms": 10**9}}),
        ("PSRL", {"options": {"n_states": 10**5, "n_actions": 10**3}}),
        ("SatCycle", {"options": {"n_states": 4, "n_actions": 10**8, "threshold": 0.5}}),
    ],
)
def test_an_absurd_size_is_refused_under_a_memory_cap(rule, claim, tmp_path):
    saved = json.loads((STORED / f"v1/{rule}.json").read_text())
    _state.write(tmp_path / "absurd.json", saved["kind"], saved["body"] | claim)
    code = f"""
        import resource, satcore, satcore.mdp
        pages = int(open("/proc/self/statm").read().split()[0])
        resource.setrlimit(resource.RLIMIT_AS, [pages * resource.getpagesize() + 2**26] * 2)
        try:
            satcore{".mdp" * (saved["kind"] == "learner")}.load({str(tmp_path / "absurd.json")!r})
        except satcore.StateError as error:
            print(type(error.__cause__).__name__)
    """
    assert run_python(code) in ("TypeError\n", "ValueError\n")
