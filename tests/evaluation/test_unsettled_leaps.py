"""The leaps of rules that never settle, against the stepwise loop and against exact chances."""

import numpy as np
import pytest
from scipy import stats
from support_leaps import compare, play_runs, pulls_of

import satcore as sc
from support import Variant, assert_answers_ctrl_c

HORIZON, RUNS, OUT_OF_REACH = 10_000, 250, 0.995
UNWATCHED = {"detect_changes": False}
BY_INDEX = [
    Variant("UCB1", {"scale": 0.1}),
    Variant("UCB1", {"scale": 0.1, "confidence": "asymptotic"}),
    Variant("KLUCB", {}),
    Variant("EpsilonGreedy", {}),
    Variant("EpsilonGreedy", {"epsilon": 0.001}),
    Variant("SatUCB", {"scale": 0.1}),
    Variant("SatUCB", {"family": "bernoulli"}),
    Variant("SatUCBPlus", {"scale": 0.1}),
    Variant("SatUCBPlus", {"family": "bernoulli"}),
    Variant("SatUCL", {"scale": 0.1}),
    Variant("UncertainUCB", {"scale": 0.1}),
    Variant("SatGittins", {}),
    Variant("SatGittins", UNWATCHED),
]
BY_DRAWS = [
    Variant("Thompson", {}),
    Variant("Thompson", {"family": "gaussian", "scale": 0.3}),
    Variant("SatThompson", {}),
    Variant("SatThompson", {"family": "gaussian", "scale": 0.3}),
    Variant("SatThompson", {"family": "revenue"}),
]
every_rule = pytest.mark.parametrize("variant", BY_INDEX + BY_DRAWS, ids=str)

# The arms are nearly tied. The first is the worst, but it has had the best luck so far.
MEANS = np.array([0.895, 0.899, 0.9, 0.901])
ENVIRONMENTS = {
    "bernoulli": sc.BernoulliBandit(MEANS),
    "categorical": sc.CategoricalBandit([0, 0.5, 1], [[0.95 - m, 0.1, m - 0.05] for m in MEANS]),
    "drifting": sc.DriftingBandit([MEANS, MEANS[::-1]], [0, HORIZON // 2]),
    "gaussian": sc.GaussianBandit(MEANS, 0.1),
}


def started(variant, counts, sums, threshold=OUT_OF_REACH):
    policy = variant.policy(len(counts), threshold)
    policy.update_totals(range(len(counts)), counts, sums, nonzero=sums, squares=sums)
    return policy


def lucky_start(variant):
    return started(variant, [5000, 5000, 5000, 5000], [4580, 4490, 4495, 4500])


def assert_alike(policy, env, **options):
    p_value, share = compare(policy, env, HORIZON, RUNS, **options)
    assert p_value > 1e-4
    assert share > 0.1


@every_rule
def test_leaps_are_the_stepwise_loop_in_distribution(variant):
    assert_alike(lucky_start(variant), ENVIRONMENTS["bernoulli"])


@pytest.mark.parametrize("variant", [BY_INDEX[0], *BY_DRAWS[:3]], ids=str)
@pytest.mark.parametrize(("kind", "delay"), [("categorical", 0), ("drifting", 20)])
def test_so_they_are_on_other_arms_and_with_a_delay(variant, kind, delay):
    assert_alike(lucky_start(variant), ENVIRONMENTS[kind], delay=delay)


@pytest.mark.parametrize("sizes", [2, 40])
def test_so_they_are_on_sales_of_several_sizes(sizes):
    values = np.append(0, np.linspace(0.5, 1.5, sizes))
    env = sc.CategoricalBandit(values, [[1 - m, *[m / sizes] * sizes] for m in MEANS / 10])
    assert_alike(started(BY_DRAWS[4], [5000] * 4, [500, 440, 445, 450]), env)


@pytest.mark.parametrize("variant", [BY_INDEX[0], BY_DRAWS[1], BY_DRAWS[3]], ids=str)
def test_so_they_are_on_gaussian_arms(variant):
    assert_alike(lucky_start(variant), ENVIRONMENTS["gaussian"])


@pytest.mark.parametrize("variant", [*BY_INDEX[5:9], BY_INDEX[11], BY_DRAWS[2]], ids=str)
def test_so_they_are_while_the_leader_crosses_the_threshold(variant):
    policy = started(variant, [5000, 1000, 1000], [4500, 850, 858], 0.902)
    assert_alike(policy, sc.BernoulliBandit([0.902, 0.89, 0.9]))


@pytest.mark.parametrize(
    ("variant", "stretch"),
    [(BY_INDEX[0], 30), (BY_INDEX[2], 30), (BY_DRAWS[0], 3), (BY_DRAWS[2], 3)],
    ids=str,
)
def test_a_leap_that_is_too_long_fails_that_test(variant, stretch):
    p_value, _ = compare(lucky_start(variant), ENVIRONMENTS["bernoulli"], HORIZON, RUNS, stretch)
    assert p_value < 1e-6


@pytest.mark.parametrize("variant", [v for v in BY_INDEX if v.name != "EpsilonGreedy"], ids=str)
@pytest.mark.parametrize(("means", "delay"), [([0, 0, 0], 0), ([0, 1, 0], 0), ([1, 0, 0], 5)])
def test_with_certain_rewards_each_choice_is_that_of_the_stepwise_loop(variant, means, delay):
    policy = started(variant, [400_000, 20_000, 3000], [300_000, 13_000, 1900])
    options = {"seed": 0, "checkpoints": 2000, "delay": delay}
    (leaping,), (stepping,) = (
        play_runs(policy, sc.BernoulliBandit(means), 200_000, 1, stretch, **options)
        for stretch in (1, 0)
    )
    assert leaping.leapt > 10
    np.testing.assert_equal(leaping.outcome(), stepping.outcome())


# Each has a rule, and its arms' counts and sums. The first arm leads.
BELIEFS = {
    "few rewards": (Variant("Thompson", {}), [3000, 10, 3, 40, 900], [1800, 3, 0, 17, 520]),
    "high rates": (Variant("Thompson", {}), [3000, 1, 3, 40, 200], [2900, 0, 2, 34, 188]),
    "near ties": (Variant("Thompson", {}), [10**6] * 4, [40_000, 39_700, 39_650, 39_500]),
    "a tighter rival": (Variant("Thompson", {}), [2000, 10**6, 200], [100, 42_000, 2]),
    "a shape below 1": (Variant("Thompson", {"prior": (0.3, 1.2)}), [30_000, 40], [1200, 0]),
    "gaussian": (Variant("Thompson", {"family": "gaussian"}), [3000, 20, 9000], [1500, 2, 4200]),
    "revenue": (Variant("Thompson", {"family": "revenue"}), [30_000, 300, 4000], [1200, 9, 150]),
}


def has_exact_chances(variant, counts, sums, stretch=1, keeps_back=True):
    """A delay that keeps every reward back leaves the beliefs as they are."""
    policy, steps = started(variant, counts, sums), 1_500_000 if keeps_back else 300_000
    env = sc.BernoulliBandit(np.divide(sums, counts))
    (run,) = play_runs(policy, env, steps, 1, stretch, delay=keeps_back * (steps - 1))
    low, high = stats.binom.interval(1 - 1e-5, steps, list(policy.probabilities().values()))
    assert run.leapt >= steps
    return np.all((low <= run.outcome()[-1]) & (run.outcome()[-1] <= high))


@pytest.mark.parametrize("case", BELIEFS)
def test_each_arm_is_played_with_the_chance_that_its_draw_is_the_largest(case):
    assert has_exact_chances(*BELIEFS[case])


@pytest.mark.parametrize("variant", BY_DRAWS, ids=str)
def test_so_it_is_while_rewards_arrive_that_are_too_few_to_matter(variant):
    sums = 2 * 10**9 - np.array([0, 6, 8, 10]) * 10**4
    assert has_exact_chances(variant, [5 * 10**10] * 4, sums, keeps_back=False)


def test_leaps_that_are_3_percent_too_long_fail_that_test():
    assert not has_exact_chances(*BELIEFS["near ties"], stretch=1.03)


@pytest.mark.parametrize("name", ["Thompson", "SatThompson"])
def test_no_duel_is_lost_when_its_bounds_are_made_anew(name):
    """The rewards have no noise, so the pulls vary so little that a few lost ones show."""
    policy = Variant(name, {"family": "gaussian"}).policy(2, 9.0)
    env = sc.GaussianBandit([0.25, 0], 0)
    leaping, stepping = (pulls_of(play_runs(policy, env, 20_000, 200, s))[:, 1] for s in (1, 0))
    assert stats.ttest_ind(leaping, stepping).pvalue > 1e-3


def test_exploring_steps_come_evenly_although_phases_cut_the_leaps():
    policy = started(Variant("EpsilonGreedy", {"epsilon": 0.02}), [10**4] * 2, [10**4, 0])
    env = sc.DriftingBandit([[1, 0]] * 60, np.arange(60) * 100)
    runs = play_runs(policy, env, 6000, 100, 1, checkpoints=600)
    explored = np.diff(sum(run.outcome()[0] for run in runs), prepend=0)
    assert min(run.leapt for run in runs) > 2000
    assert stats.chisquare(explored.reshape(60, 10).sum(axis=0)).pvalue > 1e-3


@pytest.mark.parametrize("name", ["SatThompson", "SatGittins"])
@pytest.mark.parametrize(("before", "after"), [(0.08, 0.04), (0.5, 0.4), (0.95, 0.88)])
def test_a_fall_below_an_unreached_threshold_is_found_as_by_the_stepwise_loop(name, before, after):
    """The first arm's past is so long that only an alarm can unseat it."""
    second = (before + after) / 2
    policy = started(Variant(name, {}), [10**7] * 2, [10**7 * before, 10**7 * second])
    env = sc.BernoulliBandit([after, second])
    leaping, stepping = (play_runs(policy, env, 4000, RUNS, stretch) for stretch in (1, 0))
    times = pulls_of(leaping)[:, 0], pulls_of(stepping)[:, 0]
    assert 100 < np.median(times[1]) < 4000
    assert np.median([run.leapt for run in leaping]) > np.median(times[0]) / 2
    assert stats.ks_2samp(*times, method="asymp").pvalue > 1e-3


@pytest.mark.parametrize("name", ["SatThompson", "SatGittins"])
def test_an_alarm_within_a_row_of_zeros_comes_at_its_own_step(name):
    policy = started(Variant(name, {}), [10**8, 10**8], [2 * 10**6, 1.9 * 10**6], 0.5)
    leaping, stepping = (
        play_runs(policy, sc.BernoulliBandit([0, 1]), 1300, 1, stretch) for stretch in (1, 0)
    )
    assert leaping[0].leapt >= pulls_of(leaping)[0, 0] == pulls_of(stepping)[0, 0] > 1000


@every_rule
@pytest.mark.parametrize("delay", [0, 7, 10_000])
def test_a_run_depends_neither_on_the_checkpoints_nor_on_the_horizon(variant, delay):
    def regret_at_end(horizon, checkpoints):
        options = {"seed": 0, "checkpoints": checkpoints, "delay": delay}
        evaluator = sc.Evaluator(ENVIRONMENTS["bernoulli"], horizon, 3, **options)
        result = evaluator.run({"it": lucky_start(variant)})["it"]
        return result.regret[:, result.steps == 10_000].tolist()

    assert regret_at_end(10_000, 1) == regret_at_end(10_000, 10_000) == regret_at_end(20_000, 2)


@pytest.mark.parametrize(
    "variant",
    [
        *(Variant(name, {}) for name in ("UCB1", "KLUCB", "Thompson", "EpsilonGreedy", "SatUCB")),
        *(Variant(name, {"family": "bernoulli"}) for name in ("SatUCB", "SatUCBPlus")),
        Variant("SatThompson", UNWATCHED),
    ],
    ids=str,
)
def test_the_longest_horizon_is_reached_with_exact_counts(variant):
    evaluator = sc.Evaluator(sc.BernoulliBandit([0.1, 0.9]), 10**15, 2, 1, seed=0)
    result = evaluator.run({"it": variant.policy(2, 1)})["it"]
    assert result.pulls.sum(axis=1).tolist() == [10**15] * 2
    assert result.pulls[:, 0].max() < 1000


@pytest.mark.parametrize(
    ("policy", "means"),
    [("SatThompson(2, 0.9)", [0.5, 0.1]), ("Thompson(2)", [0.5, 0.5]), ("KLUCB(2)", [0.9, 0.9])],
)
def test_ctrl_c_stops_a_run_that_leaps(policy, means):
    assert_answers_ctrl_c(
        f"evaluator = sc.Evaluator(sc.BernoulliBandit({means}), 10**15, 40, seed=0)",
        f"evaluator.run({{'it': sc.{policy}}})",
    )
