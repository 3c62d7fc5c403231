import pickle

import numpy as np
import pytest
from scipy import stats

import satcore as sc
from support import assert_drawn_from


def pulls(env, arm, size=5000):
    return [env.pull(arm) for _ in range(size)]


def test_bernoulli():
    env = sc.BernoulliBandit([0, 0.3, 1], seed=0)
    for arm, mean in enumerate([0, 0.3, 1]):
        assert_drawn_from(pulls(env, arm), {1.0: mean, 0.0: 1 - mean})


def test_gaussian():
    env = sc.GaussianBandit([-2, 5], std=[1, 3], seed=0)
    assert stats.kstest(pulls(env, 0), stats.norm(-2, 1).cdf).pvalue > 1e-4
    assert stats.kstest(pulls(env, 1), stats.norm(5, 3).cdf).pvalue > 1e-4


def test_categorical():
    env = sc.CategoricalBandit([1, 2, 3, 9], [[0, 3, 0, 1], [5, 2, 3, 0]], seed=0)
    assert env.means.tolist() == [3.75, 1.8]
    assert_drawn_from(pulls(env, 0), {2: 0.75, 9: 0.25})
    assert_drawn_from(pulls(env, 1), {1: 0.5, 2: 0.2, 3: 0.3})


def test_an_environment_owns_its_means_and_its_stream():
    means = np.array([0.5, 0.5])
    env = sc.BernoulliBandit(means, seed=1)
    means[0] = env.means[1] = 0
    twin = pickle.loads(pickle.dumps(env))
    assert env.means.tolist() == [0.5, 0.5]
    assert (
        pulls(env, 0, 50) == pulls(twin, 0, 50) == pulls(sc.BernoulliBandit([0.5], seed=1), 0, 50)
    )


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sc.BernoulliBandit([0.5, 1.5]), ValueError, r"means\[1\] must lie in \[0, 1\]"),
        (lambda: sc.BernoulliBandit([]), ValueError, "non-empty"),
        (lambda: sc.BernoulliBandit(["0.5"]), TypeError, "array of numbers"),
        (lambda: sc.GaussianBandit([np.nan]), ValueError, r"means\[0\] must be a finite"),
        (lambda: sc.GaussianBandit([0], std=-1), ValueError, "std must lie"),
        (lambda: sc.GaussianBandit([0], std=[1, 1]), ValueError, "1 means but 2"),
        (lambda: sc.CategoricalBandit([1, 2], [[1, 1], [0, 0]]), ValueError, "row 1 .* all 0"),
        (lambda: sc.CategoricalBandit([1, 2], [[1, 1], [1]]), ValueError, "same length"),
        (lambda: sc.CategoricalBandit([1], [[1, 1]]), ValueError, "1 values"),
        (lambda: sc.BernoulliBandit([0.5]).pull(1), KeyError, "unknown arm 1"),
        (lambda: sc.BernoulliBandit([0.5]).pull(-1), KeyError, "unknown arm -1"),
        (lambda: sc.BernoulliBandit([0.5]).pull("a"), TypeError, "positions"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
