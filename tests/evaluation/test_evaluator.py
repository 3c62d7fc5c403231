import copy
import multiprocessing
import pickle
import random
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import satcore as sc
from support import assert_answers_ctrl_c, every_variant

MEANS = [0.1, 0.5, 0.6, 0.7, 0.9]
ENV = sc.BernoulliBandit(MEANS)
FIELDS = ("steps", "regret", "satisficing_regret", "sufficient_regret", "pulls")


def race(policy, env=ENV, **options):
    options = {"horizon": 300, "runs": 6, "threshold": 0.6, "seed": 0, **options}
    return sc.Evaluator(env, **options).run({"it": policy})["it"]


def same(a, b):
    return all(np.array_equal(getattr(a, field), getattr(b, field)) for field in FIELDS)


class RoundRobin:
    def __init__(self, rng=None):
        self.calls = []
        self.turn = -1

    def select(self):
        self.turn += 1
        self.calls.append("select")
        return self.turn % 5

    def update(self, arm, reward):
        self.calls.append((arm, reward))


@pytest.mark.parametrize(
    ("threshold", "satisficing", "sufficient"),
    [
        (0.6, [0.5, 0.1, 0, 0, 0], [0.6, 0.2, 0.1, 0, 0]),
        (1.0, [0.9, 0.5, 0.4, 0.3, 0.1], [0.8, 0.4, 0.3, 0.2, 0]),
        (None, [0.8, 0.4, 0.3, 0.2, 0], [0.8, 0.4, 0.3, 0.2, 0]),
    ],
)
def test_the_three_regrets(threshold, satisficing, sufficient):
    result = race(RoundRobin, horizon=10, runs=1, threshold=threshold)
    assert result.steps.tolist() == list(range(1, 11))
    assert result.pulls.tolist() == [[2] * 5]
    assert result.regret[0] == pytest.approx(np.cumsum([0.8, 0.4, 0.3, 0.2, 0] * 2))
    assert result.satisficing_regret[0] == pytest.approx(np.cumsum(satisficing * 2))
    assert result.sufficient_regret[0] == pytest.approx(np.cumsum(sufficient * 2))


@pytest.mark.parametrize("delay", [0, 1, 3, 6, 10**14])
def test_a_reward_is_seen_after_its_delay(delay):
    player = RoundRobin()
    race(lambda rng: player, sc.GaussianBandit(range(5), std=0), horizon=6, runs=1, delay=delay)
    expected = []
    for step in range(6):
        expected += ["select", ((step - delay) % 5,) * 2] if step >= delay else ["select"]
    assert player.calls == expected


@every_variant
@pytest.mark.parametrize("delay", [0, 7])
def test_the_compiled_loop_plays_as_calls_from_python_do(variant, delay):
    """Hands each run's own stream to a copy, which is then driven through select and update."""
    template = variant.policy(list("abcde"), threshold=0.8)
    template.update_totals(["e", "a"], [3, 2], [0, 1])

    def through_python(rng):
        policy = copy.deepcopy(template)
        policy._replace_stream(sc._core.stream.Stream(rng.bit_generator.seed_seq, True))
        return policy

    before = pickle.dumps(template)
    assert same(race(template, delay=delay), race(through_python, delay=delay))
    assert pickle.dumps(template) == before


def test_a_run_depends_only_on_the_seed_and_its_number():
    policy = sc.Thompson(5)
    alone = race(policy, workers=1)
    assert len({tuple(row) for row in alone.pulls.tolist()}) == 6
    assert same(alone, race(policy, workers=3))
    assert not same(alone, race(policy, seed=1))
    assert np.array_equal(alone.regret[:2], race(policy, runs=2).regret)
    assert np.array_equal(alone.pulls, race(policy, checkpoints=[1]).pulls)
    crowd = sc.Evaluator(ENV, 300, 6, 0.6, seed=0).run({"ucb": sc.UCB1(5), "it": policy})
    assert same(alone, crowd["it"])
    spawn = multiprocessing.get_context("spawn")
    for executor in (ThreadPoolExecutor(1), ProcessPoolExecutor(1, spawn)):
        with executor:
            assert same(alone, race(policy, executor=executor))
            assert executor.submit(abs, -1).result() == 1


def test_a_subclass_keeps_its_own_select():
    class Stubborn(sc.UCB1):
        def select(self):
            return super().select(exclude=["e"])

    pulls = race(Stubborn(list("abcde"))).pulls
    assert pulls[:, :4].all()
    assert not pulls[:, 4].any()


@pytest.mark.parametrize("generator", [np.random.default_rng, random.Random])
def test_a_subclass_draws_other_numbers_in_each_run(generator):
    class Uniform(sc.UCB1):
        def select(self):
            return int(5 * self.rng.random())

    policy = Uniform(5)
    policy.rng = generator(0)
    assert len(np.unique(race(policy).pulls, axis=0)) == 6
    assert same(race(policy), race(policy))
    assert policy.rng.random() == generator(0).random()


def test_the_seed_reaches_an_unseeded_policy_from_a_function():
    assert same(race(lambda rng: sc.Thompson(5)), race(lambda rng: sc.Thompson(5)))


def test_checkpoints():
    steps = race(sc.UCB1(5), horizon=12_345).steps
    assert (len(steps), steps[-1]) == (200, 12_345)
    assert race(sc.UCB1(5), checkpoints=3).steps.tolist() == [100, 200, 300]
    every, some = race(sc.UCB1(5), checkpoints=300), race(sc.UCB1(5), checkpoints=[77, 5, 77])
    assert np.array_equal(some.regret, every.regret[:, [4, 76]])


@pytest.mark.parametrize("horizon", [1, 7, 200, 201, 350, 1000, 12_345, 10**9, 10**15])
def test_the_default_checkpoints_have_the_early_steps_and_the_whole_horizon(horizon):
    steps = sc.Evaluator(ENV, horizon)._plan.steps
    assert (len(steps), steps[0], steps[-1]) == (min(horizon, 200), 1, horizon)
    assert {horizon * i // 100 or 1 for i in range(1, 101)} <= set(steps.tolist())
    assert (np.diff(steps) <= np.maximum(0.5 * steps[:-1], 1)).all()


def test_the_default_curve_shows_a_policy_settle_in_a_billion_steps():
    policy = sc.SatThompson(5, 0.8, detect_changes=False)
    curve = race(policy, horizon=10**9, threshold=0.8).satisficing_regret.mean(axis=0)
    assert np.count_nonzero(curve < 0.9 * curve[-1]) >= 5
    assert curve[100] == curve[-1]


def test_a_run_longer_than_one_slice_of_work():
    result = race(sc.UCB1(5), horizon=400_000, runs=1, checkpoints=1)
    assert result.pulls.sum() == 400_000
    assert result.regret[0, 0] == pytest.approx(result.pulls[0] @ (0.9 - ENV.means))


def test_progress(capsys):
    reports = []
    race(sc.UCB1(5), progress=lambda done, total: reports.append((done, total)))
    assert reports == sorted(reports)
    assert reports[-1] == (1800, 1800)
    race(sc.UCB1(5), progress=True)
    printed = capsys.readouterr()
    assert ("100%" in printed.err, printed.out) == (True, "")


class Lost(RoundRobin):
    def select(self):
        return -1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: race(sc.UCB1(4)), ValueError, "'it' has 4 arms, but the environment has 5"),
        (lambda: race(sc.UCB1), TypeError, r"such as UCB1\(20\)"),
        (lambda: race(lambda rng: 3), TypeError, "needs select and update"),
        (lambda: race(lambda: 3), TypeError, "one argument: a NumPy Generator"),
        (lambda: race(RoundRobin()), TypeError, "makes a new object"),
        (lambda: race(lambda rng, one=RoundRobin(): one), ValueError, "same object twice"),  # noqa: B008
        (lambda: race(sc.UCB1(5), executor=ThreadPoolExecutor), TypeError, "an instance of"),
        (lambda: race(Lost), KeyError, "unknown arm -1"),
        (lambda: race(lambda rng: 1 / 0), ZeroDivisionError, "while running the policy 'it'"),
        (lambda: race(sc.Thompson(1), sc.GaussianBandit([0])), ValueError, "family='gaussian'"),
        (lambda: race(sc.UCB1(5), MEANS), TypeError, "env must be"),
        (lambda: race(sc.UCB1(5), horizon=0), ValueError, "horizon must be at least 1"),
        (lambda: race(sc.UCB1(5), horizon=1e4), TypeError, "horizon must be an integer"),
        (lambda: race(sc.UCB1(5), threshold=np.nan), ValueError, "threshold must be a finite"),
        (lambda: race(sc.UCB1(5), delay=-1), ValueError, "delay must be at least 0"),
        (lambda: race(sc.UCB1(5), checkpoints=[301]), ValueError, "at most 300"),
        (lambda: race(sc.UCB1(5), workers=0), ValueError, "workers must be at least 1"),
        (lambda: race(sc.UCB1(5), runs=10**12), ValueError, r"[\d,.]+ GiB of memory"),
        (lambda: race(sc.UCB1(5), horizon=10**14, delay=10**13), ValueError, "GiB of memory"),
        (lambda: sc.Evaluator(ENV).run([sc.UCB1(5)]), TypeError, "by name"),
        (lambda: sc.Evaluator(ENV).run({}), ValueError, "no policy"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(("rule", "arms"), [("UCB1", 2), ("Thompson", 100_000)])
def test_ctrl_c_stops_a_simulation(rule, arms):
    assert_answers_ctrl_c(
        f"evaluator = sc.Evaluator(sc.BernoulliBandit([0.5] * {arms}), 10**14, 4)",
        f"evaluator.run({{'it': sc.{rule}({arms})}})",
    )


def test_an_environment_that_a_simulation_would_bypass_is_refused():
    class Doubled(sc.BernoulliBandit):
        def pull(self, arm):
            return 2 * super().pull(arm)

    class Bare(sc.Bandit):
        def __init__(self):
            pass

    with pytest.raises(TypeError, match="Doubled has its own pull"):
        sc.Evaluator(Doubled(MEANS))
    with pytest.raises(TypeError, match="Bare has no reward distributions"):
        sc.Evaluator(Bare())
    assert "Bare" in repr(Bare())


def test_an_environment_that_keeps_pull_is_simulated():
    class Standard(sc.BernoulliBandit):
        def __init__(self):
            super().__init__(MEANS)

    assert same(race(sc.UCB1(5), Standard()), race(sc.UCB1(5)))
